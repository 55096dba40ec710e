"""FORWARD"""

# ruff: noqa
from da4icl.corpus.files import TRANSCRIPTS as TRANSCRIPTS
from da4icl.corpus.files import clean_id as clean_id
from da4icl.corpus.plain import read_plain as read_plain
