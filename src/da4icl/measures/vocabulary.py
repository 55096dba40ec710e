"""FORWARD"""

# ruff: noqa
from da4icl.measures.word_lists import Vocabulary
