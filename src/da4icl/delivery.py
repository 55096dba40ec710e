"""How a transcript was spoken, as far as its cleaned text no longer shows."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

Spans = tuple[tuple[float, float], ...]  # starts and ends, in seconds

# The voice detector trims up to a quarter of a second from a silence, and those of a second must be found.
SHORTEST_PAUSE = 0.75  # seconds


@dataclass(frozen=True)
class Delivery:
    """What a reader notes beside the text. The defaults are those of a text with no marks and no times."""

    pauses: int = 0  # that a transcriber marked, or that the voice detector found
    unintelligible: int = 0  # remarks such as [inaudible]; CHAT's xxx stays in the text
    marked_fillers: tuple[str, ...] = ()  # what a transcriber marked as a filler, as in &-like; it stays in the text
    dropped_words: tuple[str, ...] = ()  # the single words that `drop_phrases` took out of the text
    # When the participant speaks. Between the spans of one turn no one does; between turns, someone else may.
    turns: tuple[Spans, ...] = ()
    untimed_words: int = 0  # the words of the text that lie in no span
    is_detected: bool = False  # the pauses and turns come from the sound, and not from a transcriber
    is_recognised: bool = False  # the words are a recogniser's, which never marks one as unintelligible

    @property
    def awaits_times(self) -> bool:
        """Whether this is a recording that the voice detector has yet to hear, as before a first run."""
        return self.is_recognised and not self.is_detected

    def as_json(self) -> str:
        """The form in which a table of transcripts stores it."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, stored: str | None) -> "Delivery":
        """The inverse of `as_json`. A table from an earlier release has none stored."""
        fields = json.loads(stored or "{}")
        return cls(**{name: _with_tuples(value) for name, value in fields.items()})


def silences_in(turns: Iterable[Spans]) -> list[float]:
    """The seconds of each silence between the spans of a turn, which are in order and may overlap."""
    silences = []
    for turn in turns:
        spoken_until = turn[0][0]
        for start, end in turn:
            if start > spoken_until:
                silences.append(round(start - spoken_until, 6))
            spoken_until = max(spoken_until, end)
    return silences


def pauses_in(turns: Iterable[Spans]) -> list[float]:
    """The seconds of each silence within a turn that is long enough to be a pause."""
    return [seconds for seconds in silences_in(turns) if seconds >= SHORTEST_PAUSE]


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
