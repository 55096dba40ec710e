"""FORWARD"""

# ruff: noqa
from da4icl.measures.speech import Conventions, measured
from da4icl.measures.word_lists import measures_of
