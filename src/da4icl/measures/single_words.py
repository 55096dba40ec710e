"""The rates of single words. Only those that several people said are used, so that none points to one person."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from da4icl.measures.effects import People, Reals, contrasts_of, people_of
from da4icl.measures.table import words_in
from da4icl.retrieval import Transcript
from da4icl.target import Target

FEWEST_SPEAKERS = 5
RATES_AT_ONCE = 2_000_000


def common_words(transcripts: Sequence[Transcript], people: People) -> dict[str, int]:
    """The words that enough of the transcripts' people said, in the order of the alphabet, and how many said each."""
    speakers: Counter[str] = Counter()
    for visits in people.visits:
        speakers.update({word for place in visits for word in words_in(transcripts[place])})
    return {word: speakers[word] for word in sorted(speakers) if speakers[word] >= FEWEST_SPEAKERS}


def word_rates(transcripts: Sequence[Transcript], words: Sequence[str]) -> Reals:
    """How often each transcript has each word, per 100 words: (transcripts, words)."""
    columns = {word: column for column, word in enumerate(words)}
    rates = np.zeros((len(transcripts), len(words)))
    for row, transcript in enumerate(transcripts):
        said = words_in(transcript)
        for word, count in Counter(said).items():
            if word in columns:
                rates[row, columns[word]] = 100 * count / len(said)
    return rates


def rates_in_batches(transcripts: Sequence[Transcript], people: People, words: Sequence[str]) -> Iterator[Reals]:
    """Each person's mean rates, (people, some words), in the words' order. A large corpus's would not fit at once."""
    size = max(RATES_AT_ONCE // len(transcripts), 1)
    for first in range(0, len(words), size):
        yield people.means(word_rates(transcripts, words[first : first + size]))


def strongest_words(transcripts: Sequence[Transcript], target: Target, count: int) -> list[str]:
    """The common words whose effects lie farthest from chance in these labelled transcripts. Ties go by spelling."""
    people = people_of(target, transcripts)
    words = list(common_words(transcripts, people))
    contrasts = contrasts_of(target, people)
    if not words or not contrasts:
        return []
    batches = []
    for rates in rates_in_batches(transcripts, people, words):
        batches.append(np.max([np.abs(contrast.effects(rates) - contrast.chance) for contrast in contrasts], 0))
    distances = np.concatenate(batches).round(10)
    return [words[place] for place in np.argsort(-distances, kind="stable")[:count]]
