"""How a new transcript differs from the support set, in ways that make its score doubtful."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from da4icl.corpus.overlap import Entry, find_overlap
from da4icl.corpus.record import TEXT
from da4icl.corpus.speech import EXAMINER
from da4icl.corpus.words import spaced
from da4icl.settings import label_key

STRANGE_WORDS = 0.25  # how far the share of unseen words may lie above that of nearly all support transcripts


def words_of(text: str, splits_characters: bool = True) -> list[str]:
    return re.findall(r"\w[\w']*", spaced(text) if splits_characters else text)


def usual_words(texts: Iterable[str]) -> tuple[float, float]:
    """Percentiles, so that one odd support transcript does not excuse every other."""
    short, long = np.percentile([len(words_of(text)) for text in texts], [5, 95])
    return float(short), float(long)


def is_typed(rows: Iterable[Mapping[str, Any]]) -> bool:
    return all(row.get("read_from", TEXT) == TEXT for row in rows)


def plain_doubts(text: str, short: float, long: float, splits_characters: bool = True) -> Iterator[str]:
    """Those that need no support transcript."""
    if not short / 2 <= (count := len(words_of(text, splits_characters))) <= 2 * long:
        yield (
            f"It is far {'shorter' if count < short else 'longer'} than the support set: {count} "
            f"word{'s' * (count != 1)}, where most have {short:.0f} to {long:.0f}."
        )
    if EXAMINER.search(text):
        yield "It seems to hold the examiner's words. Mark speakers with prefixes (INV:, PAR:)."


class _Usual:
    def __init__(self, support: Sequence[Entry]) -> None:
        texts = [words_of(entry.text) for entry in support]
        self.short, self.long = usual_words(entry.text for entry in support)
        self.used_by = Counter(word for words in texts for word in set(words))
        self.unseen = np.percentile([self._unseen(words, by_itself=1) for words in texts], 95)

    def _unseen(self, words: Sequence[str], by_itself: int = 0) -> float:
        return sum(self.used_by[word] == by_itself for word in words) / max(len(words), 1)

    def doubts(self, text: str) -> Iterator[str]:
        yield from plain_doubts(text, self.short, self.long)
        if (unseen := self._unseen(words_of(text))) > self.unseen + STRANGE_WORDS:
            yield f"{unseen:.0%} of its words are in no support transcript. It may be of another task or language."


def doubts(support: Sequence[Entry], new: Sequence[Entry]) -> dict[str, list[str]]:
    """Sentences for each new transcript, by id."""
    usual = _Usual(support)
    found = {entry.id: list(usual.doubts(entry.text)) for entry in new}
    # One sentence a transcript; a copy says more than another visit.
    overlapping = {pair.id: pair for pair in sorted(find_overlap(support, new), key=lambda pair: pair.similarity or 0)}
    for pair in overlapping.values():
        how = "nearly the text of" if pair.reason == "text" else "by the same person as"
        found[pair.id].append(f"It is {how} {pair.support_id} in the support set, whose label the method has seen.")
    # An id such as 001-2 names a person only within one corpus, which the new transcripts may well continue.
    visited = {label_key(e.participant): e.id for e in support if e.participant != e.id}
    for entry in new:
        if (
            entry.id not in overlapping
            and entry.participant != entry.id
            and (other := visited.get(label_key(entry.participant)))
        ):
            found[entry.id].append(f"By its id it may be by the same person as {other} in the support set.")
    return found
