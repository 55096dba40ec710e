"""FORWARD"""

# ruff: noqa
from da4icl.checks.novelty import Marks as Marks
from da4icl.corpus.overlap import Rows as Rows
from da4icl.checks.novelty import SupportWords as SupportWords
from da4icl.checks.novelty import corpus_warnings as corpus_warnings
