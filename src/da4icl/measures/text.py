"""The measures of any text. To add one, write its function and give it a line in `TEXT_MEASURES`."""

import re
from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from da4icl.corpus.words import is_character
from da4icl.delivery import Delivery
from da4icl.measures.measure import Measure, Spoken

WINDOW = 50  # words, of the moving-average type-token ratio
LONGEST_REPEAT = 8  # words
UNINTELLIGIBLE = "xxx"

# Three dots are a pause, and a full stop before a letter or digit lies within a word or number.
SENTENCE_END = re.compile(r"(?<!\.)\.(?![.\w])|[?!。？！؟।]")
_FILLER = re.compile(r"u+h+[mn]*|[eé]+h+m*|ä+h+m*|euh|a+h+[mn]*|ã+h*n?|h+m+|mm+|umm+|嗯|呃")
_ENGLISH_FILLER = re.compile(r"u+m|err?m?")  # in Portuguese, German and Dutch these are common words


def _is_filler(word: str, spoken: Spoken) -> bool:
    return bool(_FILLER.fullmatch(word) or (spoken.is_english and _ENGLISH_FILLER.fullmatch(word)))


def _repeat_at(words: list[str], place: int) -> int:
    """The length of the shortest run of words from this place on that also ends just before it, or 0."""
    before = words[max(place - LONGEST_REPEAT, 0) : place]
    if words[place] not in before:
        return 0
    return next((n for n in range(1, len(before) + 1) if words[place : place + n] == before[-n:]), 0)


def _repeats(spoken: Spoken) -> Iterator[int]:
    """The length of each run of words that repeats the run just before it. A filler between the two does not count."""
    for sentence in spoken.sentences:
        words = [word for word in sentence if not _is_filler(word, spoken)]
        place = 1
        while place < len(words):
            length = _repeat_at(words, place)
            if length and UNINTELLIGIBLE not in words[place : place + length]:
                yield length
            place += length or 1


def words(spoken: Spoken) -> float:
    return len(spoken.words)


def words_per_sentence(spoken: Spoken) -> float | None:
    if not spoken.sentences or not SENTENCE_END.search(spoken.text):
        return None
    return len(spoken.words) / len(spoken.sentences)


def mattr(spoken: Spoken) -> float | None:
    windows = [spoken.words[start : start + WINDOW] for start in range(len(spoken.words) - WINDOW + 1)]
    return fmean(len(set(window)) for window in windows) / WINDOW if windows else None


def word_length(spoken: Spoken) -> float | None:
    if 2 * sum(map(is_character, spoken.words)) >= len(spoken.words):  # such a script does not show where words end
        return None
    return fmean(map(len, spoken.words))


def repeated_words(spoken: Spoken) -> float | None:
    return spoken.per_100_words(sum(length == 1 for length in _repeats(spoken)))


def repeated_phrases(spoken: Spoken) -> float | None:
    return spoken.per_100_words(sum(length > 1 for length in _repeats(spoken)))


def fillers(spoken: Spoken) -> float | None:
    said = [*spoken.words, *spoken.delivery.dropped_words]
    by_spelling = Counter(word for word in said if _is_filler(word, spoken))
    by_mark = Counter(spoken.delivery.marked_fillers)
    return spoken.per_100_words((by_spelling | by_mark).total())


def count_unintelligible(words: tuple[str, ...], delivery: Delivery) -> int:
    """How often a transcriber marked speech as unintelligible."""
    return (*words, *delivery.dropped_words).count(UNINTELLIGIBLE) + delivery.unintelligible


def unintelligible(spoken: Spoken) -> float | None:
    if not spoken.knows_unintelligible:
        return None
    return spoken.per_100_words(count_unintelligible(spoken.words, spoken.delivery))


def pauses(spoken: Spoken) -> float | None:
    return spoken.per_100_words(spoken.delivery.pauses) if spoken.knows_pauses else None


TEXT_MEASURES = (
    Measure("words", "Words", "The number of words, fillers included.", words, decimals=0),
    Measure("words_per_sentence", "Words a sentence", "The mean number of words in a sentence.", words_per_sentence),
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
