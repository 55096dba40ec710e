"""FORWARD"""

# ruff: noqa
from da4icl.corpus.speakers import at as at
from da4icl.corpus.speakers import is_role as is_role
from da4icl.corpus.speakers import participant_keys as participant_keys
from da4icl.corpus.speakers import speaker_key as speaker_key
