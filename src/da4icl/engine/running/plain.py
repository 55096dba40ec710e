"""FORWARD"""

# ruff: noqa
from da4icl.engine.forward import plain_margin as plain_margin
