"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.differences import ALPHA, seed_tests
