"""FORWARD"""

# ruff: noqa
