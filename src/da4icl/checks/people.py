"""FORWARD"""

# ruff: noqa
from da4icl.corpus.overlap import Rows as Rows
from da4icl.corpus.people import apparent_visits as apparent_visits
from da4icl.corpus.people import near_copies as near_copies
from da4icl.corpus.people import repeats_across as repeats_across
from da4icl.corpus.people import repeats_within as repeats_within
from da4icl.checks.cohort import uneven_folds as uneven_folds
