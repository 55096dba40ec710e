"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.differences import Side, answer_changes, common_queries, is_unchanged, metric_changes
from da4icl.evaluation.sample import KEYS
