"""FORWARD"""

# ruff: noqa
from da4icl.corpus.folders import input_checksums as input_checksums
