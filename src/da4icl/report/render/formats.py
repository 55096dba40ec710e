"""FORWARD"""

# ruff: noqa
from da4icl.report.table import as_text as as_text
from da4icl.report.table import frame_as_csv as frame_as_csv
