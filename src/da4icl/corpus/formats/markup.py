"""FORWARD"""

# ruff: noqa
from da4icl.corpus.speech import without_events as without_events
