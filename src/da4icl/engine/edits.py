"""FORWARD"""

# ruff: noqa
from da4icl.engine.passes import user_edit as own_edit
