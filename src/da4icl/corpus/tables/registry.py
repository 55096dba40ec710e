"""FORWARD"""

# ruff: noqa
from da4icl.corpus.files import TABLES as TABLES
from da4icl.corpus.adapters import read_cells as read_cells
