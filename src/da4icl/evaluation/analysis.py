"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.design import Analysis
