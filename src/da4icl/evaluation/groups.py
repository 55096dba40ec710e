"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.covariates import one_row_each
