"""How a new transcript differs from the support set, in ways that make its score doubtful."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from da4icl.corpus.overlap import Entry, find_overlap
from da4icl.corpus.record import TEXT
from da4icl.corpus.transcription_style import EXAMINER
from da4icl.corpus.words import spaced
from da4icl.settings import label_key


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


def plain_doubts(text: str, short: float, long: float, splits_characters: bool = True) -> Iterator[str]:
    """The doubts about a text that need only the usual range of word counts, which is all that an export holds."""
    count = len(words_of(text, splits_characters))
    if not short / 2 <= count <= 2 * long:
        direction = "shorter" if count < short else "longer"
        words = "1 word" if count == 1 else f"{count} words"
        yield f"It is far {direction} than the support set: {words}, where most have {short:.0f} to {long:.0f}."
    if EXAMINER.search(text):
        yield "It seems to hold the examiner's words. Mark speakers with prefixes (INV:, PAR:)."


def _doubts_about_people(support: Sequence[Entry], new: Sequence[Entry]) -> dict[str, str]:
    """By id, a sentence for each new transcript whose speaker the support set may hold."""
    sentences = {}
    # An id such as 001-2 names a person only within one corpus, which the new transcripts may well continue.
    visits = {label_key(entry.participant): entry.id for entry in support if entry.participant != entry.id}
    for entry in new:
        other = visits.get(label_key(entry.participant))
        if other and entry.participant != entry.id:
            sentences[entry.id] = f"By its id it may be by the same person as {other} in the support set."
    # What says more comes later and stays: a named person, and then a copy of the text.
    for pair in sorted(find_overlap(support, new), key=lambda pair: pair.similarity or 0):
        how = "nearly the text of" if pair.reason == "text" else "by the same person as"
        sentences[pair.id] = f"It is {how} {pair.support_id} in the support set, whose label the method has seen."
    return sentences


def doubts(support: Sequence[Entry], new: Sequence[Entry]) -> dict[str, list[str]]:
    """By id, the sentences that say why each new transcript's score is doubtful."""
    short, long = usual_words(entry.text for entry in support)
    sentences = {entry.id: list(plain_doubts(entry.text, short, long)) for entry in new}
    for id_, sentence in _doubts_about_people(support, new).items():
        sentences[id_].append(sentence)
    return sentences
