"""FORWARD"""

# ruff: noqa
from da4icl.engine.passes import own_edit as own_edit
