"""FORWARD"""

# ruff: noqa
from da4icl.corpus.audio.recordings import SpeakerTimes
