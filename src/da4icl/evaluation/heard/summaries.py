"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.effects import class_columns
