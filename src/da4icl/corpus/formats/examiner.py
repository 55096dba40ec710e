"""FORWARD"""

# ruff: noqa
from da4icl.corpus.speakers import check_prompts as check_prompts
from da4icl.corpus.speakers import check_share as check_share
from da4icl.corpus.speakers import refuse_mixed as refuse_mixed
