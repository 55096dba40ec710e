"""FORWARD"""

# ruff: noqa
from da4icl.measures.effects import FEWEST_SPEAKERS, strongest_words, word_rates
