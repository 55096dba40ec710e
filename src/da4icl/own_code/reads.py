"""FORWARD"""

# ruff: noqa
from da4icl.user_code import COMPILED_FORMATS as COMPILED_FORMATS
