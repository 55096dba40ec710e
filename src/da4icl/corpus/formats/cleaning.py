"""FORWARD"""

# ruff: noqa
from da4icl.corpus.words import PAUSE as PAUSE
from da4icl.corpus.words import normalise as normalise
