"""FORWARD"""

# ruff: noqa
from da4icl.evaluation.intervals import SHARED_TRAINING, SHARED_TRAINING_OF_ANSWERS
