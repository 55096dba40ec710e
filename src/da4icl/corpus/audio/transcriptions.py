"""FORWARD"""

# ruff: noqa
from da4icl.transcription.records import Transcription
