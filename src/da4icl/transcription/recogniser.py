"""FORWARD"""

# ruff: noqa
from da4icl.transcription.transcribing import Recogniser, check_recogniser
