"""FORWARD"""

# ruff: noqa
from da4icl.report.pages import model_card as model_card
