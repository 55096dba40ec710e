"""A file for each method, and for what they share. `registry.py` has their names in the config.

`Method`, `OnModel`, `InContext` and `Anchored` are the bases of a user's own method.
"""

from da4icl.methods.anchored import Anchored
from da4icl.methods.base import Method, OnModel
from da4icl.methods.in_context import InContext
from da4icl.methods.task import Scored

__all__ = ["Anchored", "InContext", "Method", "OnModel", "Scored"]
