"""Whether transcripts answer another task than the support set, such as another picture or language, by their words.

A transcript is marked if it is less like the support set than nearly all support transcripts are like those of the
other people in it. Some transcripts of the same task are marked by construction, so one mark is only a doubt.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from da4icl.corpus.words import words_of

NEIGHBOURS = 3
PERCENTILE = 5
FEWEST_PEOPLE = 6  # in a support set that can tell what is usual
RARELY = 0.01  # a corpus of the same task may get the warning this often
# These bound the time and the memory. More would not change the verdict on a corpus.
MOST_TEXTS = 500
MOST_WORDS = 2000

Rows = Sequence[Mapping[str, Any]]  # of transcripts.parquet
Floats = NDArray[np.float64]


class Marks(NamedTuple):
    """Which of some transcripts are unlike a support set."""

    is_marked: list[bool]
    support_people: int
    is_foreign: Sequence[bool] = ()  # under half as alike as the percentile, as a text in another language is

    @classmethod
    def of(cls, likeness: Floats, usual: float, support_people: int) -> Self:
        """The marks of texts with this likeness, given the percentile of the support set's own."""
        # Rounding must not decide between equal values.
        return cls((likeness < usual - 1e-9).tolist(), support_people, (likeness < usual / 2).tolist())

    @property
    def _rank(self) -> float:
        """The place of the percentile among the support set's people, from 1 for the least typical."""
        return 1 + PERCENTILE / 100 * (self.support_people - 1)

    @property
    def _usual_share(self) -> str:
        """How many transcripts of the same task are marked. It is over the percentile in a small support set."""
        return f"about 1 in {round((self.support_people + 1) / self._rank)}"

    @property
    def doubt(self) -> str:
        """What is said of one marked transcript."""
        return (
            "Its words are unlike the support set's, so it may be of another task or language. Or the speech is just "
            f"unusual: {self._usual_share} transcripts of the same task get this warning too."
        )

    def chance_of(self, marked: int, people: int) -> float:
        """The chance that at least so many of these people are marked, if their task is the support set's.

        The count is beta-binomial, since they share one percentile, which is itself estimated.
        """
        below, above = self._rank, self.support_people + 1 - self._rank
        chance = 0.0
        for count in range(marked, people + 1):
            ways = -math.log(people + 1) - _log_beta(count + 1, people - count + 1)
            chance += math.exp(ways + _log_beta(count + below, people - count + above) - _log_beta(below, above))
        return chance

    def are_of_another_task(self, people: int) -> bool:
        """Whether most of the transcripts are marked, and among so many people that is no chance."""
        marked, total = sum(self.is_marked), len(self.is_marked)
        return 2 * marked > total > 1 and self.chance_of(marked * people // total, people) <= RARELY

    @property
    def finding(self) -> str:
        """What is said of a corpus or a batch that is of another task."""
        return (
            f"{sum(self.is_marked)} of {len(self.is_marked)} transcripts may be of another task or language. Their "
            f"words are unlike the support set's, as is true of {self._usual_share} from the same task."
        )


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def idf(texts_with: Floats, texts: Floats | int) -> Floats:
    """The weight of each word for its rarity. One that no text has weighs the most."""
    return 1 + np.log((1 + texts) / (1 + texts_with))


def _term_frequencies(texts: Sequence[str], columns: Mapping[str, int]) -> tuple[Floats, Floats]:
    """Each text's damped count of each known word, as (texts, words); and the sum of the squares of its others."""
    known = np.zeros((len(texts), len(columns)))
    unknown = np.zeros(len(texts))
    for row, text in enumerate(texts):
        for word, count in Counter(words_of(text)[:MOST_WORDS]).items():
            if word in columns:
                known[row, columns[word]] = 1 + math.log(count)
            else:
                unknown[row] += (1 + math.log(count)) ** 2
    return known, unknown


class SupportWords:
    """The words of a support set. A person is a `group`: their visits, and near-copies of those."""

    def __init__(self, support: Rows) -> None:
        chosen = np.random.default_rng(0).permutation(len(support))[:MOST_TEXTS]
        texts = [support[number]["text"] for number in chosen]
        self.words = sorted({word for text in texts for word in words_of(text)[:MOST_WORDS]})
        self._columns = {word: column for column, word in enumerate(self.words)}
        self._frequencies, _ = _term_frequencies(texts, self._columns)
        names, self._person = np.unique([support[number]["group"] for number in chosen], return_inverse=True)
        self.people = len(names)

    @property
    def is_enough(self) -> bool:
        """Whether the support set has enough people to tell what is usual."""
        return self.people >= FEWEST_PEOPLE

    def said(self) -> Floats:
        """Whether each person said each word, as (people, words)."""
        said = np.zeros((self.people, len(self.words)))
        for person, frequencies in zip(self._person, self._frequencies, strict=True):
            said[person, frequencies > 0] = 1
        return said

    def texts_by_person(self) -> Iterable[tuple[int, NDArray[np.bool_]]]:
        """For each transcript, its person's number and whether it has each word."""
        return zip(self._person, self._frequencies > 0, strict=True)

    def _likeness(self, frequencies: Floats, unknown: Floats, is_compared: NDArray[np.bool_]) -> Floats:
        """Each text's mean TF-IDF cosine to its nearest support transcripts.

        `is_compared` is (texts, support), or one row for all. The rarity of words comes from those transcripts alone.
        """
        compared = is_compared.astype(float)
        sizes = compared.sum(axis=1, keepdims=True)
        weights = idf(compared @ (self._frequencies > 0), sizes) ** 2
        own_squares = (frequencies**2 * weights).sum(axis=1) + unknown * idf(np.zeros(1), sizes)[:, 0] ** 2
        squares = own_squares[:, None] * (weights @ (self._frequencies**2).T)
        cosines = (frequencies * weights) @ self._frequencies.T / np.sqrt(np.maximum(squares, 1e-12))
        return np.sort(cosines * compared, axis=1)[:, -NEIGHBOURS:].mean(axis=1)

    def likeness(self, texts: Sequence[str]) -> Floats:
        """Each new text's mean TF-IDF cosine to its three nearest support transcripts."""
        everyone = np.ones((1, len(self._person)), dtype=bool)
        blocks = (texts[first : first + MOST_TEXTS] for first in range(0, len(texts), MOST_TEXTS))
        return np.concatenate([[], *(self._likeness(*_term_frequencies(b, self._columns), everyone) for b in blocks)])

    def own_likeness(self) -> Floats:
        """The same for each support transcript, as if its person were new."""
        is_stranger = self._person[:, None] != self._person
        return self._likeness(self._frequencies, np.zeros(len(self._person)), is_stranger)

    def marks(self, texts: Sequence[str]) -> Marks:
        """Which of these texts lie below the support set's own percentile."""
        usual = float(np.percentile(self.own_likeness(), PERCENTILE))
        return Marks.of(self.likeness(texts), usual, self.people)


def corpus_warnings(support: Rows, corpora: Mapping[str, Rows]) -> list[str]:
    """A warning for each corpus that seems to be of another task. Recordings without words yet are passed over."""
    if not corpora:
        return []
    support_words = SupportWords([row for row in support if not row.get("waits")])
    if not support_words.is_enough:
        return []
    warnings: list[str] = []
    for name, corpus in corpora.items():
        rows = [row for row in corpus if not row.get("waits")]
        marks = support_words.marks([row["text"] for row in rows])
        if marks.are_of_another_task(people=len({row["group"] for row in rows})):
            warning = (
                f"{name}: {marks.finding} What a method learned, and above all its threshold, may not hold for them. "
                "If the task differs, give them a study of their own."
            )
            warnings.append(warning)
    return warnings
