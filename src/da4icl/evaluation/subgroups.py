"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.covariates import MISSING, OTHER, bands, categories
