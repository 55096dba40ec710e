"""FORWARD"""

# ruff: noqa
from da4icl.transcription.transcribing import transcribe_records
