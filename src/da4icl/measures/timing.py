"""FORWARD"""

# ruff: noqa
from da4icl.measures.speech import TIME_MEASURES
