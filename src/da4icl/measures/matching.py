"""Finds the entries of a word list in a transcript. An entry is a word or a phrase, and may end in `*`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from da4icl.corpus.words import words_of

ANY_ENDING = "*"


class _Entry(NamedTuple):
    words: tuple[str, ...]
    has_any_ending: bool

    @classmethod
    def of(cls, entry: str) -> "_Entry":
        *first_words, last_word = words_of(entry)
        if entry.endswith(f"'{ANY_ENDING}"):  # as in she'*, where the apostrophe belongs to the beginning
            last_word += "'"
        return cls((*first_words, last_word), entry.endswith(ANY_ENDING))

    def stands_at(self, sentence: tuple[str, ...], place: int) -> bool:
        said = sentence[place : place + len(self.words)]
        if not self.has_any_ending or len(said) < len(self.words):
            return said == self.words
        return said[:-1] == self.words[:-1] and said[-1].startswith(self.words[-1])


class Matcher:
    """Counts where any of these entries stands. They are in the form of a cleaned text."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._by_initial: dict[str, list[_Entry]] = defaultdict(list)
        for entry in sorted(map(_Entry.of, entries), key=lambda entry: -len(entry.words)):
            self._by_initial[entry.words[0][0]].append(entry)

    def _longest_at(self, sentence: tuple[str, ...], place: int) -> int:
        candidates = self._by_initial.get(sentence[place][0], ())
        return next((len(entry.words) for entry in candidates if entry.stands_at(sentence, place)), 0)

    def count(self, sentences: Sequence[tuple[str, ...]]) -> int:
        """The number of matches. The longest entry wins, no word counts twice, and no phrase spans two sentences."""
        matches = 0
        for sentence in sentences:
            place = 0
            while place < len(sentence):
                length = self._longest_at(sentence, place)
                if length:
                    matches += 1
                place += length or 1
        return matches
