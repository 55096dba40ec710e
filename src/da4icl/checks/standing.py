"""FORWARD"""

# ruff: noqa
from da4icl.checks.novelty import why_no_answers as why_no_answers
