"""FORWARD"""

# ruff: noqa
from da4icl.report.table import Table as Table
from da4icl.report.wording import BLANK as BLANK
from da4icl.report.wording import p_value as p_value
