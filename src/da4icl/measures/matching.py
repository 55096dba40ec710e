"""Finds the entries of a word list in a transcript. An entry is a word or a phrase, and may end in `*`."""

import re
from collections.abc import Iterable

from da4icl.corpus.words import words_of
from da4icl.measures.measure import Spoken

ANY_ENDING = "*"


def _pattern(entry: str) -> str:
    pattern = re.escape(" ".join(words_of(entry)))
    if entry.endswith(f"'{ANY_ENDING}"):  # as in she'*, where the apostrophe belongs to the beginning
        pattern += "'"
    return pattern + r"\S*" if entry.endswith(ANY_ENDING) else pattern


class Matcher:
    """Counts where any of these entries stands. They are in the form of a cleaned text."""

    def __init__(self, entries: Iterable[str]) -> None:
        longest_first = sorted(entries, key=lambda entry: -len(words_of(entry)))
        self._any_entry = re.compile(rf" (?:{'|'.join(map(_pattern, longest_first))})(?!\S)")

    def count(self, spoken: Spoken) -> int:
        """The number of matches. The longest entry wins, no word counts twice, and no phrase spans two sentences."""
        return len(self._any_entry.findall(spoken.lines))
