"""FORWARD"""

# ruff: noqa
from da4icl.transcription.transcribing import TranscriptionCache as TranscriptionMemo
