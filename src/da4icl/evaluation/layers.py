"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.tables import layer_table
