"""FORWARD"""

# ruff: noqa
from da4icl.corpus.audio.segments import SEGMENTS, is_segment_file
