"""FORWARD"""

# ruff: noqa
from da4icl.corpus.rows import Measurements as Measurements
from da4icl.corpus.rows import as_category as as_category
from da4icl.corpus.rows import measurements as measurements
from da4icl.corpus.rows import with_further_columns as with_further_columns
