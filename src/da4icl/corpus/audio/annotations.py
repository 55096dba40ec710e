"""FORWARD"""

# ruff: noqa
from da4icl.corpus.audio.segments import has_speaker_labels, speaker_labels_beside
