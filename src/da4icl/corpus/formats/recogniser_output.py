"""FORWARD"""

# ruff: noqa
from da4icl.corpus.plain import is_other_csv as is_other_csv
