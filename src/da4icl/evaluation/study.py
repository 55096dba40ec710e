"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.sample import KEYS
from da4icl.evaluation.tables import evaluate, study_tables
