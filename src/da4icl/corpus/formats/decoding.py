"""FORWARD"""

# ruff: noqa
from da4icl.corpus.files import read_text as read_text
