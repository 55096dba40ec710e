"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.design import Splitting, assign_folds
