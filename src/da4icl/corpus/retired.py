"""What only programs written against earlier releases use. They reach it by its old paths, through `compat.py`."""

from da4icl.corpus.formats.grammar import speaker_key, turns_of
from da4icl.corpus.formats.plain import speech_in_text
from da4icl.corpus.formats.turns import lines_of, participants
from da4icl.corpus.problems import Findings
from da4icl.settings import Reading

PREFIXED = "INV:\n"  # an empty turn; it marks a text whose prefixes are speakers, whatever their names


def prefix(name: str) -> str:
    """The label that opens a turn of this speaker."""
    return f"{speaker_key(name).upper()[:30]}: "


def participant_turns(text: str, place: str, speaker: str | None, findings: Findings) -> str:
    """The participant's turns in a text, a line each, not yet cleaned."""
    turns = participants(turns_of(lines_of(text), place, speaker), place, speaker, findings)
    return "\n".join(turn.words for turn in turns)


def participant_text(text: str, place: str, reading: Reading, findings: Findings) -> str:
    """The participant's speech in a text that has no file of its own, as one clean text."""
    return speech_in_text(text, place, reading, findings).text
