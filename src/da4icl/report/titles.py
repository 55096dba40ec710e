"""FORWARD"""

# ruff: noqa
from da4icl.report.about_methods import Titles as Titles
