"""What a measure is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from da4icl.delivery import Delivery


@dataclass(frozen=True)
class Spoken:
    """One transcript, as a measure sees it."""

    text: str
    words: tuple[str, ...]
    sentences: tuple[tuple[str, ...], ...]  # the words of each; a text without end marks has one
    delivery: Delivery
    is_english: bool
    # A transcript without a mark shows that there was nothing to mark only if its transcribers use that mark.
    knows_pauses: bool
    knows_unintelligible: bool
    knows_silences: bool

    @cached_property
    def lines(self) -> str:
        """A line for each sentence, with a space before each word and no punctuation."""
        return "\n".join(f" {' '.join(sentence)}" for sentence in self.sentences)

    def per_100_words(self, count: int) -> float | None:
        """A count as a rate."""
        return 100 * count / len(self.words) if self.words else None


class Measure(NamedTuple):
    """A column of measures.csv."""

    name: str
    title: str  # for a reader
    definition: str  # in one line
    value: Callable[[Spoken], float | None]  # None where the transcript cannot give it
    decimals: int = 1  # that are worth showing
    is_time: bool = False
    needs_words: bool = True
