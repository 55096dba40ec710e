"""FORWARD"""

# ruff: noqa
from da4icl.engine.runner import Runner as Runner
