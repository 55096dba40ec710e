"""What only programs written against the first release use. They reach it as `corpus.turns`, through `compat.py`."""

from da4icl.corpus.formats.grammar import speaker_key, turns_of
from da4icl.corpus.formats.turns import lines_of, participants
from da4icl.corpus.problems import Findings

PREFIXED = "INV:\n"  # an empty turn; it marks a text whose prefixes are speakers, whatever their names


def prefix(name: str) -> str:
    """The label that opens a turn of this speaker."""
    return f"{speaker_key(name).upper()[:30]}: "


def participant_turns(text: str, place: str, speaker: str | None, findings: Findings) -> str:
    """The participant's turns in a text, a line each, not yet cleaned."""
    turns = participants(turns_of(lines_of(text), place, speaker), place, speaker, findings)
    return "\n".join(turn.words for turn in turns)
