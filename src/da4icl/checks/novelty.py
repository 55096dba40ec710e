"""Reasons not to trust a method's answer on a new transcript: its task, its length, its speaker, or the method.

A transcript is marked as of another task, such as another picture or language, if it is less like the support set than
nearly all support transcripts are like those of the other people in it. Some transcripts of the same task are marked by
construction, so one mark is only a warning.
"""

import math
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from da4icl.corpus.overlap import Rows, find_overlap, inverse_frequency
from da4icl.corpus.record import TEXT, id_key
from da4icl.corpus.words import spaced, words_of
from da4icl.evaluation.metrics import chance_levels
from da4icl.measures.effects import FEWEST_SPEAKERS
from da4icl.methods.tfidf import salted_hashes
from da4icl.target import Target

NEIGHBOURS = 3
PERCENTILE = 5
FEWEST_PEOPLE = 6  # in a support set that can tell what is usual
RARELY = 0.01  # a corpus of the same task may get the warning this often
# These bound the time and the memory. More would not change the verdict on a corpus.
MOST_TEXTS = 500
MOST_WORDS = 2000

Floats = NDArray[np.float64]

NO_SIGNAL = "{} did no better than chance in its own study."
ONE_ANSWER = "{} gave everyone the same answer in its own study. A fitted threshold may help: set `calibrate: true`."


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
    def warning(self) -> str:
        """What is said of one marked transcript."""
        return (
            "Its words are unlike the training set's, so it may be of another task or language. Or the speech is just "
            f"unusual: {self._usual_share} transcripts of the same task get this warning too."
        )

    def chance_of(self, marked: int, people: int) -> float:
        """The chance that at least so many of these people are marked, if their task is the support set's.

        The count is beta-binomial, since they share one percentile, which is itself estimated.
        """
        from scipy.stats import betabinom  # it takes a second to import, and is seldom needed

        return float(betabinom.sf(marked - 1, people, self._rank, self.support_people + 1 - self._rank))

    def are_of_another_task(self, people: int) -> bool:
        """Whether most of the transcripts are marked, and among so many people that is no chance."""
        marked, total = sum(self.is_marked), len(self.is_marked)
        return 2 * marked > total > 1 and self.chance_of(marked * people // total, people) <= RARELY

    @property
    def finding(self) -> str:
        """What is said of a corpus or a batch that is of another task."""
        return (
            f"{sum(self.is_marked)} of {len(self.is_marked)} transcripts may be of another task or language. Their "
            f"words are unlike the training set's, as is true of {self._usual_share} from the same task."
        )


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

    def texts_by_person(self) -> Iterable[tuple[int, NDArray[np.bool_]]]:
        """For each transcript, its person's number and whether it has each word."""
        return zip(self._person, self._frequencies > 0, strict=True)

    def _likeness(self, frequencies: Floats, unknown: Floats, is_compared: NDArray[np.bool_]) -> Floats:
        """Each text's mean TF-IDF cosine to its nearest support transcripts.

        `is_compared` is (texts, support), or one row for all. The rarity of words comes from those transcripts alone.
        """
        compared = is_compared.astype(float)
        sizes = compared.sum(axis=1, keepdims=True)
        weights = inverse_frequency(compared @ (self._frequencies > 0), sizes) ** 2
        weight_of_unknown = inverse_frequency(np.zeros(1), sizes)[:, 0] ** 2
        own_squares = (frequencies**2 * weights).sum(axis=1) + unknown * weight_of_unknown
        squares = own_squares[:, None] * (weights @ (self._frequencies**2).T)
        cosines = (frequencies * weights) @ self._frequencies.T / np.sqrt(np.maximum(squares, 1e-12))
        return np.sort(cosines * compared, axis=1)[:, -NEIGHBOURS:].mean(axis=1)

    def likeness(self, texts: Sequence[str]) -> Floats:
        """Each new text's mean TF-IDF cosine to its three nearest support transcripts."""
        everyone = np.ones((1, len(self._person)), dtype=bool)
        batches = (texts[first : first + MOST_TEXTS] for first in range(0, len(texts), MOST_TEXTS))
        return np.concatenate([[], *(self._likeness(*_term_frequencies(b, self._columns), everyone) for b in batches)])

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
    warnings = []
    for name, corpus in corpora.items():
        rows = [row for row in corpus if not row.get("waits")]
        marks = support_words.marks([row["text"] for row in rows])
        if marks.are_of_another_task(people=len({row["group"] for row in rows})):
            warnings.append(
                f"{name}: {marks.finding} What a method learned, and above all its threshold, may not hold for them. "
                "If the task differs, give them a study of their own."
            )
    return warnings


def _profile_likeness(has_word: NDArray[np.bool_], other_words: int, speakers: Floats, people: int) -> float:
    """The cosine between a text's set of words and the share of people who said each, both weighted by rarity."""
    common = np.where(speakers >= FEWEST_SPEAKERS, speakers, 0)
    weights = inverse_frequency(common, people)
    profile = common / people * weights
    own_square = (weights[has_word] ** 2).sum() + other_words * inverse_frequency(np.zeros(1), people)[0] ** 2
    return float(weights[has_word] @ profile[has_word] / max(math.sqrt(own_square * (profile @ profile)), 1e-12))


class CommonWords(NamedTuple):
    """The words that several people of a support set said, as salted hashes. An export holds no transcript."""

    hashes: NDArray[np.uint64]  # of each word, sorted
    salt: NDArray[np.uint8]
    speakers: Floats  # how many people said each
    people: NDArray[np.int64]  # one number
    usual: Floats  # one number: the percentile of the support transcripts' own likeness

    @classmethod
    def of(cls, support: SupportWords) -> Self | None:
        """A support set's common words, unless it has too few people or words to tell what is usual."""
        said = np.zeros((support.people, len(support.words)))
        for person, has_word in support.texts_by_person():
            said[person, has_word] = 1
        speakers = said.sum(axis=0)
        is_common = speakers >= FEWEST_SPEAKERS
        if not support.is_enough or not is_common.any():
            return None
        own_likeness = [
            _profile_likeness(has_word, 0, speakers - said[person], support.people - 1)
            for person, has_word in support.texts_by_person()
        ]
        salt = np.frombuffer(secrets.token_bytes(16), np.uint8)
        hashes = salted_hashes(support.words, salt)[is_common]
        order = hashes.argsort()  # that of the alphabet would tell what each word begins with
        usual = np.percentile(own_likeness, PERCENTILE)
        return cls(hashes[order], salt, speakers[is_common][order], np.array(support.people), np.array(usual))

    def marks(self, texts: Sequence[str]) -> Marks:
        """Which of these texts lie below the support set's own percentile."""
        people = int(self.people)
        likeness = []
        for text in texts:
            words = set(words_of(text)[:MOST_WORDS])
            has_word = np.isin(self.hashes, salted_hashes(words, self.salt))
            likeness.append(_profile_likeness(has_word, len(words) - int(has_word.sum()), self.speakers, people))
        return Marks.of(np.array(likeness), float(self.usual), people)


def _length(text: str, splits_characters: bool = True) -> int:
    """The number of words. In a script without spaces each character is one, unless `splits_characters` is off."""
    return len(re.findall(r"\w[\w']*", spaced(text) if splits_characters else text))


def usual_words(texts: Iterable[str]) -> tuple[float, float]:
    """The range of most texts' word counts. Percentiles, so that one odd text does not excuse every other."""
    short, long = np.percentile([_length(text) for text in texts], [5, 95])
    return float(short), float(long)


def is_typed(rows: Rows) -> bool:
    """Whether all these transcripts were read from text, and none from a recording."""
    return all(row.get("read_from", TEXT) == TEXT for row in rows)


def odd_length(text: str, short: float, long: float, splits_characters: bool = True) -> tuple[str, bool] | None:
    """A sentence if a text lies far outside the usual range of word counts, and whether it is too short."""
    count = _length(text, splits_characters)
    if short / 2 <= count <= 2 * long:
        return None
    direction = "shorter" if count < short else "longer"
    words = "1 word" if count == 1 else f"{count} words"
    return (
        f"It is far {direction} than the training set: {words}, where most have {short:.0f} to {long:.0f}.",
        count < short,
    )


def known_people(support: Rows, new: Rows) -> dict[str, str]:
    """By id, a sentence for each new transcript whose speaker the support set may hold."""
    sentences = {}
    # An id such as 001-2 names a person only within one corpus, which the new transcripts may well continue.
    visits = {id_key(row["participant"]): row["id"] for row in support if row["participant"] != row["id"]}
    for row in new:
        other = visits.get(id_key(row["participant"]))
        if other and row["participant"] != row["id"]:
            sentences[row["id"]] = f"By its id it may be by the same person as {other} in the training set."
    # What says more comes later and stays: a named person, and then a copy of the text.
    for pair in sorted(find_overlap(support, new), key=lambda pair: pair.similarity or 0):
        how = "nearly the text of" if pair.reason == "text" else "by the same person as"
        sentences[pair.id] = f"It is {how} {pair.support_id} in the training set, whose label the method has seen."
    return sentences


def _gave_one_answer(predictions: pd.DataFrame, target: Target) -> bool:
    """Whether people of several classes all got one answer, going by the commonest over seeds."""
    if not target.labels or predictions["label"].nunique() < 2:
        return False
    answers = predictions.groupby("id")["predicted"].agg(lambda of_seeds: of_seeds.mode().iloc[0])
    return answers.nunique() == 1


def _found_signal(name: str, target: Target, metrics: pd.DataFrame) -> bool | None:
    """Whether a metric's interval lies above chance, as the report asks. It is None if no metric can tell."""
    own = metrics[metrics["method"] == name]
    chance = own["metric"].map(chance_levels(target))
    is_known = chance.notna() & own["mean"].notna()
    errors = metrics[metrics["metric"] == "rmse"].set_index("method")["mean"]
    if errors.get(name, 0) >= errors.get(target.baseline, math.inf):  # estimates may correlate, and still be far off
        return False
    if not is_known.any():
        return None
    # With very few queries, the interval includes chance even if all are ranked rightly.
    return bool(((own["ci_low"] > chance) | (own["mean"] == 1))[is_known].any())


def why_no_answers(name: str, target: Target, metrics: pd.DataFrame, predictions: pd.DataFrame) -> str | None:
    """The reason to withhold a method's answers, if it failed on every corpus that could judge it.

    The tables are those of its study. One corpus on which it worked is enough, since another may be of another task.
    """
    predictions = predictions[predictions["method"] == name]
    reasons = []
    for corpus, of_corpus in metrics.groupby("corpus", sort=False):
        disjoint = of_corpus[of_corpus["subset"] == "disjoint"]
        found_signal = _found_signal(name, target, disjoint if len(disjoint) else of_corpus)
        if _gave_one_answer(predictions[predictions["corpus"] == corpus], target):
            reasons.append(ONE_ANSWER)
        elif found_signal:
            return None
        elif found_signal is not None:
            reasons.append(NO_SIGNAL)
    return reasons[0].format(name) if reasons else None
