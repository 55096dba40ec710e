"""What is predicted: one of two classes, one of many, or a number.

A target turns a method's values for a query into an answer, and knows its own metrics, strata, baseline, columns and
words, so that other code need not ask which kind it is.

*Values* always stand in the order of the labels. An *answer* is a class's code in stored scores and for a classifier.
It counts from the last label, so that of two classes the first, positive one is 1, as scikit-learn expects.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.hashing import uniform
from da4icl.retrieval import Transcript
from da4icl.settings.types import MAJORITY, MEAN, UNREADABLE

POSITIVE = 1
NEGATIVE = 0
NO_ANSWER = -1  # the model wrote no label
MOST_STRATA = 10


class Verdict(NamedTuple):
    """What a method's values for one query come to. `Score` says what each field means."""

    margin: float
    answer: int | None
    values: tuple[float, ...] = ()


class HasVerdict(Protocol):
    """A verdict, or a score, which has the same fields."""

    @property
    def margin(self) -> float: ...

    @property
    def answer(self) -> int | None: ...

    @property
    def values(self) -> Sequence[float]: ...


def in_label_order(by_answer: ArrayLike) -> NDArray[Any]:
    """An array with a number for each answer along its last axis, as a classifier gives it, in the labels' order."""
    return np.flip(by_answer, -1)


def best_answer(values: ArrayLike) -> int:
    """The answer for the class with the highest value; of equals, for the last label."""
    return int(np.flip(values).argmax())


def against_the_rest(values: ArrayLike) -> NDArray[np.float64]:
    """Along the last axis, each class's log-odds under the softmax. Unlike probabilities, they never saturate."""
    scores = np.asarray(values, float)
    rest = [np.logaddexp.reduce(np.delete(scores, number, -1), -1) for number in range(scores.shape[-1])]
    return scores - np.stack(rest, -1)


class Target:
    """What every kind of target answers."""

    is_binary: ClassVar[bool] = False
    main_metrics: ClassVar[tuple[str, ...]]  # a report begins with these, the first as its headline; each `is_compared`
    swept_metric: ClassVar[str]  # what a curve over γ or over models shows
    ranking_metric: ClassVar[str]  # how well the scores order the transcripts, whatever the answers are
    deciding_metrics: ClassVar[tuple[str, ...]]  # the first of these that any method has says which one is best
    subgroup_metrics: ClassVar[tuple[str, ...]]  # those that a report shows for each subgroup
    baseline: ClassVar[str]  # the row that answers without looking at the query
    linear_model: ClassVar[str]  # in words, what a linear method fits
    can_be_calibrated: ClassVar[bool]

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the classes. A number has none."""
        return ()

    @property
    def column(self) -> str:
        """The column of a corpus that holds the truth."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """How many numbers say all about one query: the length of `compact`."""
        return 1

    @property
    def score_columns(self) -> list[str]:
        """The columns of a table of predictions that hold a score for each class."""
        return []

    def truth_of(self, transcript: Transcript) -> str | float | None:
        """A transcript's label or value, if it is known."""
        raise NotImplementedError

    def truth(self, transcripts: Iterable[Transcript]) -> NDArray[Any]:
        """Each transcript's right answer or value, as a model is fitted to it."""
        raise NotImplementedError

    def strata(self, transcripts: Sequence[Transcript], folds: int) -> NDArray[Any]:
        """For each transcript, the group of which every fold should get a like share."""
        raise NotImplementedError

    def verdict(self, values: ArrayLike) -> Verdict:
        """What a method's values for one query come to."""
        raise NotImplementedError

    def compact(self, score: HasVerdict) -> tuple[float, ...]:
        """The fewest values that give this verdict again."""
        return (score.margin,)

    def answer_for_seed(
        self, score: HasVerdict, temperature: float, seed: int, text: str, purpose: str = "answer"
    ) -> int | None:
        """The score's own answer, or else one drawn for this seed and this query's text. A number has none."""
        return None

    def predicted(self, margin: float, answer: int | None, values: Sequence[float] = ()) -> str | float:
        """The prediction as a person reads it: a label, or the estimate."""
        raise NotImplementedError

    def cells(self, margin: float, answer: int | None, values: Sequence[float]) -> dict[str, Any]:
        """A verdict as a table of predictions shows it, by column."""
        raise NotImplementedError

    def margin_for(self, score: HasVerdict, predicted: str | float) -> float:
        """What `explain --influence` follows: the predicted class's margin over the best other one, or the estimate."""
        raise NotImplementedError


@dataclass(frozen=True)
class Classes(Target):
    """One of several classes. `Classes(names)` is a `TwoClasses` or a `ManyClasses`."""

    names: Sequence[str]

    main_metrics = ("balanced_accuracy", "auroc")
    swept_metric = "accuracy"
    ranking_metric = "auroc"
    deciding_metrics = ("auroc", "balanced_accuracy")
    subgroup_metrics = ("accuracy", "balanced_accuracy")
    baseline = MAJORITY
    linear_model = "class-weighted logistic regression"
    can_be_calibrated = True

    def __new__(cls, names: Sequence[str] = ()) -> Classes:
        if cls is not Classes:
            return super().__new__(cls)
        return super().__new__(TwoClasses if len(names) == 2 else ManyClasses)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.names)

    @property
    def column(self) -> str:
        return "label"

    @property
    def answers(self) -> range:
        """The answer for each class, in the order of the labels."""
        return range(len(self.names) - 1, -1, -1)

    def truth_of(self, transcript: Transcript) -> str | None:
        return transcript.label

    def truth(self, transcripts: Iterable[Transcript]) -> NDArray[np.int_]:
        answers = dict(zip(self.names, self.answers, strict=True))
        return np.array([answers[str(transcript.label)] for transcript in transcripts], int)

    def strata(self, transcripts: Sequence[Transcript], folds: int) -> NDArray[Any]:
        return np.array([transcript.label for transcript in transcripts], object)

    def class_values(self, score: HasVerdict) -> tuple[float, ...]:
        """A value for each class, in the order of the labels."""
        raise NotImplementedError

    def favoured(self, margin: float, values: Sequence[float] = ()) -> int:
        """The answer with the best score."""
        raise NotImplementedError

    def drawn(self, score: HasVerdict, temperature: float, draw: float) -> int:
        """An answer from the softmax of the classes' values. `draw` is uniform in [0, 1)."""
        raise NotImplementedError

    def of_votes(self, shares: Sequence[float]) -> Verdict:
        """The verdict of an ensemble, given each class's share of its votes."""
        raise NotImplementedError

    def answer_for_seed(
        self, score: HasVerdict, temperature: float, seed: int, text: str, purpose: str = "answer"
    ) -> int:
        if score.answer is not None:
            return score.answer
        if temperature == 0:
            return self.favoured(score.margin, score.values)
        return self.drawn(score, temperature, uniform(seed, purpose, text))

    def predicted(self, margin: float, answer: int | None, values: Sequence[float] = ()) -> str:
        """The answer's label. Where there is no answer, the favoured one stands in."""
        if answer == NO_ANSWER:
            return UNREADABLE
        return self.names[self.answers.index(self.favoured(margin, values) if answer is None else answer)]

    def cells(self, margin: float, answer: int | None, values: Sequence[float]) -> dict[str, Any]:
        scores = dict(zip(self.score_columns, values, strict=True))
        return {"predicted": self.predicted(margin, answer, values), "margin": margin} | scores

    def margin_for(self, score: HasVerdict, predicted: str | float) -> float:
        others = list(self.class_values(score))
        return others.pop(self.names.index(str(predicted))) - max(others)


class TwoClasses(Classes):
    """A positive class, which is the first, and a negative one. One margin says all."""

    is_binary = True

    def verdict(self, values: ArrayLike) -> Verdict:
        """`values` has a number for each class, or only the first one's margin."""
        numbers = np.ravel(values).astype(float).tolist()
        if len(numbers) not in (1, 2):
            raise ValueError(f"{len(numbers)} values for 2 classes")
        margin = numbers[0] - sum(numbers[1:])
        return Verdict(margin, self.favoured(margin))

    def class_values(self, score: HasVerdict) -> tuple[float, ...]:
        return score.margin, 0.0

    def favoured(self, margin: float, values: Sequence[float] = ()) -> int:
        return POSITIVE if margin > 0 else NEGATIVE

    def drawn(self, score: HasVerdict, temperature: float, draw: float) -> int:
        sigmoid = (1 + math.tanh(score.margin / temperature / 2)) / 2  # in a form that cannot overflow
        return POSITIVE if draw < sigmoid else NEGATIVE

    def of_votes(self, shares: Sequence[float]) -> Verdict:
        return self.verdict(shares[0] - 0.5 if any(shares) else 0.0)


class ManyClasses(Classes):
    """Three classes or more, with a value for each."""

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def score_columns(self) -> list[str]:
        return [f"score_{name}" for name in self.names]

    def verdict(self, values: ArrayLike) -> Verdict:
        numbers = np.ravel(values).astype(float).tolist()
        if len(numbers) != len(self.names):
            raise ValueError(f"{len(numbers)} values for {len(self.names)} classes")
        second, best = sorted(numbers)[-2:]
        return Verdict(best - second, best_answer(numbers), tuple(numbers))

    def compact(self, score: HasVerdict) -> tuple[float, ...]:
        return tuple(score.values)

    def class_values(self, score: HasVerdict) -> tuple[float, ...]:
        return tuple(score.values)

    def favoured(self, margin: float, values: Sequence[float] = ()) -> int:
        return best_answer(values)

    def drawn(self, score: HasVerdict, temperature: float, draw: float) -> int:
        running = np.exp((np.array(score.values) - max(score.values)) / temperature).cumsum()
        return self.answers[int(np.searchsorted(running / running[-1], draw, "right"))]

    def of_votes(self, shares: Sequence[float]) -> Verdict:
        return self.verdict(shares)


@dataclass(frozen=True)
class Quantity(Target):
    """A number, such as the MMSE. `name` is its column."""

    name: str

    main_metrics = ("rmse", "mae", "r")
    swept_metric = "rmse"
    ranking_metric = "r"
    deciding_metrics = ("rmse",)
    subgroup_metrics = ("rmse", "mae")
    baseline = MEAN
    linear_model = "ridge regression"
    can_be_calibrated = False  # an estimate has no threshold or probability to fit

    @property
    def column(self) -> str:
        return self.name

    def truth_of(self, transcript: Transcript) -> float | None:
        return transcript.value

    def truth(self, transcripts: Iterable[Transcript]) -> NDArray[np.float64]:
        return np.array([transcript.value for transcript in transcripts], float)

    def strata(self, transcripts: Sequence[Transcript], folds: int) -> NDArray[np.int_]:
        """Bands of equal size, each large enough to give every fold one."""
        ranks = np.argsort(np.argsort(self.truth(transcripts), kind="stable"))
        return ranks * min(len(ranks) // folds, MOST_STRATA) // len(ranks)

    def verdict(self, values: ArrayLike) -> Verdict:
        return Verdict(float(np.asarray(values).item()), None)

    def predicted(self, margin: float, answer: int | None, values: Sequence[float] = ()) -> float:
        return margin

    def cells(self, margin: float, answer: int | None, values: Sequence[float]) -> dict[str, Any]:
        return {"predicted": margin, "margin": math.nan}

    def margin_for(self, score: HasVerdict, predicted: str | float) -> float:
        return score.margin


def target_of(labels: Sequence[str], quantity: str | None) -> Target:
    """A study's target: the number that `quantity` names, or else one of the labels."""
    return Quantity(quantity) if quantity else Classes(labels)
