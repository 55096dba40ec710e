"""The measures of a transcript's text and of its times.

To add one, write a function of `Speech` and give it a line in `TEXT_MEASURES` or `TIME_MEASURES`.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.corpus.words import is_character, words_of
from da4icl.delivery import SHORTEST_PAUSE, Delivery, pauses_in, silences_in
from da4icl.retrieval import Transcript

CACHED_TRANSCRIPTS = 2**14  # every fold asks for their words and values again
WINDOW = 50  # words, of the moving-average type-token ratio
LONGEST_REPEAT = 8  # words
UNINTELLIGIBLE = "xxx"

# Three dots are a pause, and a full stop before a letter or digit lies within a word or number.
SENTENCE_END = re.compile(r"(?<!\.)\.(?![.\w])|[?!。？！؟।]")
_FILLER = re.compile(r"u+h+[mn]*|[eé]+h+m*|ä+h+m*|euh|a+h+[mn]*|ã+h*n?|h+m+|mm+|umm+|嗯|呃")
_ENGLISH_FILLER = re.compile(r"u+m|err?m?")  # in Portuguese, German and Dutch these are common words

# Common in English, and in no other language that is likely to be met: not a, an, as, in, is, no, of, on, to or was.
_ENGLISH_MARKERS = frozenset(
    "the and it it's that that's this there there's she she's he's his they they're you with what not don't have out "
    "up but from are were some very would about them its i'm".split()
)
# Shares of those words. English has about 15 to 30%, and a language that borrows one or two has under 1%.
_SURELY_ENGLISH = 0.1
_LIKELY_ENGLISH = 0.05
_SURELY_NOT_ENGLISH = 0.015
ENOUGH_WORDS = 30  # from which a text can show another language than its corpus's


@lru_cache(maxsize=CACHED_TRANSCRIPTS)
def _sentences(text: str) -> tuple[tuple[str, ...], ...]:
    sentences = (tuple(map(sys.intern, words_of(sentence))) for sentence in SENTENCE_END.split(text))
    return tuple(filter(None, sentences))


def words_in(transcript: Transcript) -> tuple[str, ...]:
    """A transcript's words, in order."""
    return tuple(chain(*_sentences(transcript.text)))


def _english_share(words: Sequence[str]) -> float:
    return sum(map(_ENGLISH_MARKERS.__contains__, words)) / max(len(words), 1)


def _count_unintelligible(words: tuple[str, ...], delivery: Delivery) -> int:
    return (*words, *delivery.dropped_words).count(UNINTELLIGIBLE) + delivery.unintelligible


class Conventions(NamedTuple):
    """What a corpus shows of how it was transcribed, which one transcript may be too short or too fluent to show.

    A transcript without a mark shows that there was nothing to mark only if its transcribers use that mark.
    """

    is_english: bool  # at least half of its words stand in texts that seem English
    marks_pauses: bool
    marks_unintelligible: bool
    times_silences: bool  # some transcribers let each utterance begin where the last one ended

    @classmethod
    def of(cls, corpus: Sequence[Transcript]) -> "Conventions":
        """The conventions that these transcripts show."""
        texts = list(map(words_in, corpus))
        english_words = sum(len(words) for words in texts if _english_share(words) >= _LIKELY_ENGLISH)
        typed = [transcript.delivery for transcript in corpus if not transcript.delivery.is_detected]
        return cls(
            is_english=2 * english_words >= sum(map(len, texts)),
            marks_pauses=any(delivery.pauses for delivery in typed),
            marks_unintelligible=any(_count_unintelligible(words_in(t), t.delivery) for t in corpus),
            times_silences=any(silences_in(delivery.turns) for delivery in typed),
        )


@dataclass(frozen=True)
class Speech:
    """One transcript, as a measure sees it."""

    text: str
    delivery: Delivery
    conventions: Conventions

    @cached_property
    def sentences(self) -> tuple[tuple[str, ...], ...]:
        """The words of each sentence. A text without end marks has one."""
        return _sentences(self.text)

    @cached_property
    def words(self) -> tuple[str, ...]:
        return tuple(chain(*self.sentences))

    @cached_property
    def lines(self) -> str:
        """A line for each sentence, with a space before each word and no punctuation."""
        return "\n".join(f" {' '.join(sentence)}" for sentence in self.sentences)

    @cached_property
    def is_english(self) -> bool:
        """A text is in its corpus's language, unless it clearly shows otherwise."""
        if len(self.words) < ENOUGH_WORDS:
            return self.conventions.is_english
        return _english_share(self.words) >= (_SURELY_NOT_ENGLISH if self.conventions.is_english else _SURELY_ENGLISH)

    @property
    def shows_silences(self) -> bool:
        return self.delivery.is_detected or self.conventions.times_silences

    def per_100_words(self, count: int) -> float | None:
        """A count as a rate."""
        return 100 * count / len(self.words) if self.words else None


class Measure(NamedTuple):
    """A column of measures.csv."""

    name: str
    title: str  # for a reader
    definition: str  # in one line
    value: Callable[[Speech], float | None]  # None where the transcript cannot give it
    decimals: int = 1  # that are worth showing
    needs_words: bool = True


@lru_cache(maxsize=CACHED_TRANSCRIPTS)
def _values(
    text: str, delivery: Delivery, conventions: Conventions, measures: tuple[Measure, ...]
) -> tuple[float | None, ...]:
    speech = Speech(text, delivery, conventions)
    return tuple(measure.value(speech) for measure in measures)


def measured(
    transcripts: Sequence[Transcript], measures: Iterable[Measure], conventions: Conventions
) -> NDArray[np.float64]:
    """The values, (transcripts, measures), with NaN for what cannot be known."""
    measures = tuple(measures)
    values = np.array([_values(t.text, t.delivery, conventions, measures) for t in transcripts], float)
    # Without the last bits of the arithmetic, equal values tie.
    return values.reshape(len(transcripts), len(measures)).round(10)


# Measures of the text


def _is_filler(word: str, speech: Speech) -> bool:
    return bool(_FILLER.fullmatch(word) or (speech.is_english and _ENGLISH_FILLER.fullmatch(word)))


def _repeat_at(words: list[str], place: int) -> int:
    """The length of the shortest run of words from this place on that also ends just before it, or 0."""
    before = words[max(place - LONGEST_REPEAT, 0) : place]
    if words[place] not in before:
        return 0
    return next((n for n in range(1, len(before) + 1) if words[place : place + n] == before[-n:]), 0)


def _repeats(speech: Speech) -> Iterator[int]:
    """The length of each run of words that repeats the run just before it. A filler between the two does not count."""
    for sentence in speech.sentences:
        words = [word for word in sentence if not _is_filler(word, speech)]
        place = 1
        while place < len(words):
            length = _repeat_at(words, place)
            if length and UNINTELLIGIBLE not in words[place : place + length]:
                yield length
            place += length or 1


def words(speech: Speech) -> float:
    return len(speech.words)


def words_per_sentence(speech: Speech) -> float | None:
    if not speech.sentences or not SENTENCE_END.search(speech.text):
        return None
    return len(speech.words) / len(speech.sentences)


def mattr(speech: Speech) -> float | None:
    windows = [speech.words[start : start + WINDOW] for start in range(len(speech.words) - WINDOW + 1)]
    return fmean(len(set(window)) for window in windows) / WINDOW if windows else None


def word_length(speech: Speech) -> float | None:
    if 2 * sum(map(is_character, speech.words)) >= len(speech.words):  # such a script does not show where words end
        return None
    return fmean(map(len, speech.words))


def repeated_words(speech: Speech) -> float | None:
    """In Chinese, where each character is a word, a word with a doubled character counts too."""
    return speech.per_100_words(sum(length == 1 for length in _repeats(speech)))


def repeated_phrases(speech: Speech) -> float | None:
    return speech.per_100_words(sum(length > 1 for length in _repeats(speech)))


def fillers(speech: Speech) -> float | None:
    said = [*speech.words, *speech.delivery.dropped_words]
    by_spelling = Counter(word for word in said if _is_filler(word, speech))
    by_mark = Counter(speech.delivery.marked_fillers)
    return speech.per_100_words((by_spelling | by_mark).total())


def unintelligible(speech: Speech) -> float | None:
    if speech.delivery.is_recognised or not speech.conventions.marks_unintelligible:
        return None
    return speech.per_100_words(_count_unintelligible(speech.words, speech.delivery))


def pauses(speech: Speech) -> float | None:
    is_known = speech.delivery.is_detected or speech.conventions.marks_pauses
    return speech.per_100_words(speech.delivery.pauses) if is_known else None


TEXT_MEASURES = (
    Measure("words", "Number of words", "The number of words, fillers included.", words, decimals=0),
    Measure("words_per_sentence", "Words per sentence", "The mean number of words in a sentence.", words_per_sentence),
    Measure(
        "mattr",
        "Variety of words",
        f"The mean share of different words in {WINDOW} words in a row (moving-average type-token ratio).",
        mattr,
        decimals=2,
    ),
    Measure("word_length", "Word length", "The mean number of characters in a word.", word_length, decimals=2),
    Measure("repeated_words", "Repeated words", "Words said again at once, per 100 words.", repeated_words),
    Measure(
        "repeated_phrases",
        "Repeated phrases",
        f"Runs of 2 to {LONGEST_REPEAT} words said again at once, per 100 words.",
        repeated_phrases,
    ),
    Measure("fillers", "Fillers", "Sounds such as “uh”, per 100 words.", fillers),
    Measure(
        "unintelligible",
        "Unintelligible words",
        "Stretches that the transcriber could not make out, per 100 words.",
        unintelligible,
    ),
    Measure("pauses", "Pauses", "Pauses that were marked, or found in the recording, per 100 words.", pauses),
)


# Measures of a recording, or of CHAT's time marks. Only the time within the participant's own turns counts.


def seconds(speech: Speech) -> float | None:
    lengths = [max(end for _, end in turn) - min(start for start, _ in turn) for turn in speech.delivery.turns]
    return sum(lengths) or None


def words_per_minute(speech: Speech) -> float | None:
    delivery = speech.delivery
    timed_words = len(speech.words) + len(delivery.dropped_words) - delivery.untimed_words
    total = seconds(speech)
    return 60 * timed_words / total if total and timed_words > 0 else None


def pauses_per_minute(speech: Speech) -> float | None:
    total = seconds(speech)
    return 60 * len(pauses_in(speech.delivery.turns)) / total if total and speech.shows_silences else None


def median_pause(speech: Speech) -> float | None:
    pauses = pauses_in(speech.delivery.turns)
    return median(pauses) if pauses else None


def silence_share(speech: Speech) -> float | None:
    total = seconds(speech)
    return sum(silences_in(speech.delivery.turns)) / total if total and speech.shows_silences else None


TIME_MEASURES = (
    Measure(
        "seconds",
        "Seconds",
        "The length of the participant's turns, with the silences within them.",
        seconds,
        decimals=0,
        needs_words=False,
    ),
    Measure(
        "words_per_minute",
        "Words per minute",
        "Words in a minute of the participant's turns.",
        words_per_minute,
        decimals=0,
    ),
    Measure(
        "pauses_per_minute",
        "Pauses per minute",
        f"Silences of {SHORTEST_PAUSE} seconds or more in a minute of the participant's turns.",
        pauses_per_minute,
        needs_words=False,
    ),
    Measure(
        "median_pause",
        "Median pause",
        f"The median length in seconds of the silences of {SHORTEST_PAUSE} seconds or more.",
        median_pause,
        decimals=2,
        needs_words=False,
    ),
    Measure(
        "silence_share",
        "Share of silence",
        "The share of the participant's turns that is silent.",
        silence_share,
        decimals=2,
        needs_words=False,
    ),
)
