"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.metrics import Flags, Reals
