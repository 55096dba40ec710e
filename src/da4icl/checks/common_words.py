"""FORWARD"""

# ruff: noqa
from da4icl.checks.novelty import CommonWords as CommonWords
