"""FORWARD"""

# ruff: noqa
from da4icl.engine import forward as forward
