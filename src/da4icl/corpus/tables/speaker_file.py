"""FORWARD"""

# ruff: noqa
from da4icl.corpus.table import read_speakers as read_speakers
