"""FORWARD"""

# ruff: noqa
from da4icl.engine.model_info import describe as describe
