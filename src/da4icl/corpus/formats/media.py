"""FORWARD"""

# ruff: noqa
from da4icl.corpus.files import MEDIA_FORMATS as FORMATS
from da4icl.corpus.files import MEDIA as MEDIA
