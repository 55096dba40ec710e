"""All of a study's measures, and their values for a set of transcripts."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.corpus.words import words_of
from da4icl.delivery import Delivery, silences_in
from da4icl.errors import some
from da4icl.measures import english
from da4icl.measures.matching import Matcher
from da4icl.measures.measure import Measure, Spoken
from da4icl.measures.text import SENTENCE_END, TEXT_MEASURES, count_unintelligible
from da4icl.measures.timing import TIME_MEASURES
from da4icl.measures.vocabulary import UNIT_RATE, UNITS, Vocabulary
from da4icl.retrieval import Transcript

MOST_TRANSCRIPTS = 2**14  # whose words and values are kept in memory, since every fold asks for them again

_BUILT_IN_LISTS = {
    "pronouns": ("Pronouns", "Personal and possessive pronouns, per 100 words."),
    "vague_words": ("Vague words", "Words such as “thing” and “stuff”, per 100 words."),
}


def _list_rate(matcher: Matcher, needs_english: bool, spoken: Spoken) -> float | None:
    if needs_english and not spoken.is_english:
        return None
    return spoken.per_100_words(matcher.count(spoken))


def _units_mentioned(units: Sequence[Matcher], needs_english: bool, spoken: Spoken) -> int | None:
    if needs_english and not spoken.is_english:
        return None
    return sum(unit.count(spoken) > 0 for unit in units)


def _unit_rate(units: Sequence[Matcher], needs_english: bool, spoken: Spoken) -> float | None:
    mentioned = _units_mentioned(units, needs_english, spoken)
    return None if mentioned is None else spoken.per_100_words(mentioned)


def _list_measures(vocabulary: Vocabulary) -> Iterator[Measure]:
    for name, entries in english.WORD_LISTS.items():
        yield Measure(name, *_BUILT_IN_LISTS[name], partial(_list_rate, Matcher(entries), True))
    for name, entries in vocabulary.word_lists.items():
        definition = f"Your list ({some(entries, 4)}), per 100 words."
        yield Measure(name, name, definition, partial(_list_rate, Matcher(entries), False))


def _unit_measures(vocabulary: Vocabulary) -> Iterator[Measure]:
    chosen = vocabulary.content_units
    if not chosen:
        return
    is_built_in = isinstance(chosen, str)
    units = list(map(Matcher, (english.CONTENT_UNITS[chosen] if isinstance(chosen, str) else chosen).values()))
    definition = f"How many of the {len(units)} things that a full description has are mentioned."
    yield Measure(UNITS, "Content units", definition, partial(_units_mentioned, units, is_built_in), decimals=0)
    definition = "The content units that are mentioned, per 100 words."
    yield Measure(UNIT_RATE, "Content units per 100 words", definition, partial(_unit_rate, units, is_built_in))


@lru_cache(maxsize=32)
def _measures(vocabulary_json: str) -> tuple[Measure, ...]:
    """Equal lists give the very same measures, by which `_values` knows them again."""
    vocabulary = Vocabulary.model_validate_json(vocabulary_json)
    return (*TEXT_MEASURES, *_list_measures(vocabulary), *_unit_measures(vocabulary), *TIME_MEASURES)


def measures_of(vocabulary: Vocabulary) -> dict[str, Measure]:
    """A study's measures by name, in the order of measures.csv. A user's list replaces a built-in one of its name."""
    return {measure.name: measure for measure in _measures(vocabulary.vocabulary.model_dump_json())}


@lru_cache(maxsize=MOST_TRANSCRIPTS)
def _sentences(text: str) -> tuple[tuple[str, ...], ...]:
    sentences = (tuple(map(sys.intern, words_of(sentence))) for sentence in SENTENCE_END.split(text))
    return tuple(filter(None, sentences))


def words_in(transcript: Transcript) -> tuple[str, ...]:
    """A transcript's words, in order."""
    return tuple(chain(*_sentences(transcript.text)))


class Conventions(NamedTuple):
    """What a corpus shows of how it was transcribed, which one transcript may be too short or too fluent to show."""

    is_english: bool
    marks_pauses: bool
    marks_unintelligible: bool
    times_silences: bool  # some transcribers let each utterance begin where the last one ended

    @classmethod
    def of(cls, corpus: Sequence[Transcript]) -> "Conventions":
        """The conventions that these transcripts show."""
        typed = [transcript.delivery for transcript in corpus if not transcript.delivery.is_detected]
        return cls(
            is_english=english.is_mostly_english(list(map(words_in, corpus))),
            marks_pauses=any(delivery.pauses for delivery in typed),
            marks_unintelligible=any(count_unintelligible(words_in(t), t.delivery) for t in corpus),
            times_silences=any(silences_in(delivery.turns) for delivery in typed),
        )


@lru_cache(maxsize=MOST_TRANSCRIPTS)
def _values(
    text: str, delivery: Delivery, conventions: Conventions, measures: tuple[Measure, ...]
) -> tuple[float | None, ...]:
    words = tuple(chain(*_sentences(text)))
    spoken = Spoken(
        text,
        words,
        _sentences(text),
        delivery,
        is_english=english.is_english(words, conventions.is_english),
        knows_pauses=delivery.is_detected or conventions.marks_pauses,
        knows_unintelligible=conventions.marks_unintelligible and not delivery.is_recognised,
        knows_silences=delivery.is_detected or conventions.times_silences,
    )
    return tuple(measure.value(spoken) for measure in measures)


def measured(
    transcripts: Sequence[Transcript], measures: Iterable[Measure], conventions: Conventions
) -> NDArray[np.float64]:
    """The values, (transcripts, measures), with NaN for what cannot be known."""
    measures = tuple(measures)
    values = np.array([_values(t.text, t.delivery, conventions, measures) for t in transcripts], float)
    # Without the last bits of the arithmetic, equal values tie.
    return values.reshape(len(transcripts), len(measures)).round(10)
