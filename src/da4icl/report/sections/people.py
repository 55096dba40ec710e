"""FORWARD"""

# ruff: noqa
from da4icl.report.cohort import people_table as people_table
from da4icl.report.cohort import word_counts as word_counts
