"""FORWARD"""

# ruff: noqa
from da4icl.corpus.record import Row as Row
from da4icl.corpus.table import Table as Table
from da4icl.corpus.adapters import read_table as read_table
