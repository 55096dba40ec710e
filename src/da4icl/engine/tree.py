"""FORWARD"""

# ruff: noqa
from da4icl.engine.passes import MASKED_TOKENS as MASKED_TOKENS
from da4icl.engine.passes import Step as Step
from da4icl.engine.passes import size_of as size_of
from da4icl.engine.passes import walk as walk
