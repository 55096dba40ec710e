"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.effects import effect_tables as heard_tables
