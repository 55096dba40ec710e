"""FORWARD"""

# ruff: noqa
from da4icl.report.about_methods import paper_rows as methods_by_role
