"""FORWARD"""

# ruff: noqa
from da4icl.corpus.columns import column_numbers as column_numbers
