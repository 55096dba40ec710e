"""How a new transcript differs from the support set, in ways that make its score doubtful."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from da4icl.corpus.overlap import Entry, find_overlap
from da4icl.corpus.record import TEXT, id_key
from da4icl.corpus.words import spaced


def words_of(text: str, splits_characters: bool = True) -> list[str]:
    """The words of a text. In a script without spaces each character is one, unless `splits_characters` is off."""
    return re.findall(r"\w[\w']*", spaced(text) if splits_characters else text)


def usual_words(texts: Iterable[str]) -> tuple[float, float]:
    """The range of most texts' word counts. Percentiles, so that one odd text does not excuse every other."""
    short, long = np.percentile([len(words_of(text)) for text in texts], [5, 95])
    return float(short), float(long)


def is_typed(rows: Iterable[Mapping[str, Any]]) -> bool:
    """Whether all these transcripts were read from text, and none from a recording."""
    return all(row.get("read_from", TEXT) == TEXT for row in rows)


def odd_length(text: str, short: float, long: float, splits_characters: bool = True) -> tuple[str, bool] | None:
    """A sentence if a text lies far outside the usual range of word counts, and whether it is too short."""
    count = len(words_of(text, splits_characters))
    if short / 2 <= count <= 2 * long:
        return None
    direction = "shorter" if count < short else "longer"
    words = "1 word" if count == 1 else f"{count} words"
    return (
        f"It is far {direction} than the support set: {words}, where most have {short:.0f} to {long:.0f}.",
        count < short,
    )


def known_people(support: Sequence[Entry], new: Sequence[Entry]) -> dict[str, str]:
    """By id, a sentence for each new transcript whose speaker the support set may hold."""
    sentences = {}
    # An id such as 001-2 names a person only within one corpus, which the new transcripts may well continue.
    visits = {id_key(entry.participant): entry.id for entry in support if entry.participant != entry.id}
    for entry in new:
        other = visits.get(id_key(entry.participant))
        if other and entry.participant != entry.id:
            sentences[entry.id] = f"By its id it may be by the same person as {other} in the support set."
    # What says more comes later and stays: a named person, and then a copy of the text.
    for pair in sorted(find_overlap(support, new), key=lambda pair: pair.similarity or 0):
        how = "nearly the text of" if pair.reason == "text" else "by the same person as"
        sentences[pair.id] = f"It is {how} {pair.support_id} in the support set, whose label the method has seen."
    return sentences
