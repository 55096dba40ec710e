"""FORWARD"""

# ruff: noqa
from da4icl.corpus.words import filler_warnings as filler_warnings
from da4icl.corpus.words import fillers_per_100_words as fillers_per_100_words
