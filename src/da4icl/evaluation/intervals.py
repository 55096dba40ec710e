"""Each metric's estimate with its interval, over participants and for the mean over seeds.

Each interval starts from the variance that such a metric has with this many people, which is never 0, even where every
answer is right. Those that are not of a proportion raise it to the jackknife's where that is larger. All then allow for
cross-validation. benchmarks/coverage.py measures how often the intervals hold the truth.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.evaluation.metrics import Answers, Flags, Metric, Reals, metric_named, metric_values, metrics_by_seed
from da4icl.target import Quantity

Interval = tuple[float, float]  # its low and its high end
UNKNOWN = (math.nan, math.nan)
Z = 1.959963984540054  # the normal distribution's 97.5th percentile

# Under cross-validation each person is scored by a model that learned from most of the others, and they by one that
# learned from that person. A chance likeness of two people so counts twice, which can double a metric's variance.
SHARED_TRAINING = 2.0
# An answer keeps only the sign of its score, and with it 2/π of that covariance.
SHARED_TRAINING_OF_ANSWERS = 1 + 2 / math.pi
# Much of an error is the truth's own spread, which no training moves. This factor is from simulation.
SHARED_TRAINING_OF_ERRORS = 1.5

MOST_LEFT_OUT = 1000  # more people than this are left out in this many groups, so that the cost stays linear
# Weightings are taken in batches: of about this many weights, but of no fewer weightings than this.
WEIGHTS_AT_ONCE = 100_000
WEIGHTINGS_AT_ONCE = 100
SHARED_MISSES = 8  # visits taken to be missed together with another of their person's, before any is seen
MOST_NEEDED = 10**7


@dataclass(frozen=True)
class Estimate:
    """One metric of one method, with all that its interval rests on."""

    metric: Metric
    by_seed: Reals
    influences: Reals  # how far the value moves without each person, scaled so that the squares add up to its variance
    answers: Answers
    person: NDArray[np.int_]  # each transcript's
    likeness: float  # of a person's visits, from 0 if each is as good as a new person to 1 if they all say the same

    @cached_property
    def value(self) -> float:
        """The mean over seeds."""
        return round(float(self.by_seed.mean()), 12)

    @cached_property
    def variance(self) -> float:
        """The jackknife's variance, over participants. It is 0 where no one's absence changes the value."""
        return float(self.influences @ self.influences)

    def interval(self, z: float = Z) -> Interval:
        """The interval that reaches this many standard errors to each side."""
        if math.isnan(self.value):
            return UNKNOWN
        low, high = INTERVALS.get(self.metric.name, _of_any_metric)(self, z)
        least, most = self.metric.range
        return max(low, least), min(high, most)

    def inflation(self, factor: float) -> float:
        """The factor if the answers were cross-validated, or else 1."""
        return 1.0 if self.answers.folds is None else factor

    def people(self, weights: NDArray[Any] | None = None) -> float:
        """How many people with one transcript each a mean with these weights is worth (Kish's effective size)."""
        weights = np.ones(len(self.person)) if weights is None else weights.astype(float)
        by_person = np.bincount(self.person, weights)
        squares = self.likeness * (by_person @ by_person) + (1 - self.likeness) * (weights @ weights)
        return float(weights.sum() ** 2 / (squares or 1))

    @property
    def classes(self) -> list[Flags]:
        """For each class, the transcripts that are of it."""
        return [self.answers.truth == label for label in np.unique(self.answers.truth)]


# The jackknife


def _influences(values: Reals) -> Reals:
    """The jackknife's deviations. A value that needs the very person who was left out tells nothing."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return np.zeros(len(values))
    deviations = np.where(is_known, values - values[is_known].mean(), 0).round(12)
    return deviations * math.sqrt(1 - 1 / len(values))


def _likeness(answers: Answers, person: NDArray[np.int_]) -> float:
    """The correlation of the misses between a person's visits. With few misses to go by, it stays near 1."""
    if issubclass(answers.kind, Quantity):
        errors = answers.predicted.mean(1) - answers.truth
        misses = errors / (errors.std() or 1)
    else:
        misses = 1 - answers.is_right.mean(1)
    misses -= misses.mean()
    visits = np.bincount(person)
    squares = np.bincount(person, misses**2)
    products = np.square(np.bincount(person, misses)) - squares  # of each visit with each other one
    return max(float(products.sum() + SHARED_MISSES) / float(squares @ (visits - 1) + SHARED_MISSES), 0.0)


def estimates_of(answers: Answers, participants: ArrayLike) -> dict[str, Estimate]:
    """Each metric that the answers have, by name. The jackknife leaves out each participant's transcripts in turn."""
    people, person = np.unique(participants, return_inverse=True)
    groups = np.arange(min(len(people), MOST_LEFT_OUT))
    at_once = max(WEIGHTINGS_AT_ONCE, WEIGHTS_AT_ONCE // len(person))
    batches = []
    for first in range(0, len(groups), at_once):
        is_kept = person % len(groups) != groups[first : first + at_once, None]
        with np.errstate(invalid="ignore", divide="ignore"):  # without its only person, a sample has no metric
            batches.append(metric_values(replace(answers, weightings=is_kept.astype(float))))
    likeness = _likeness(answers, person)
    estimates = {}
    for name, by_seed in metrics_by_seed(answers).items():
        influences = _influences(np.concatenate([batch[name] for batch in batches]))
        estimates[name] = Estimate(metric_named(name), by_seed, influences, answers, person, likeness)
    return estimates


# The interval of each kind of metric


def _score_interval(value: float, variance_at: Callable[[float], float], z: float) -> Interval:
    """The true values between 0 and 1 from which the estimate lies within z of their own standard errors."""
    from scipy.optimize import brentq

    def excess(truth: float) -> float:
        return (truth - value) ** 2 - z**2 * variance_at(truth)

    def bound(near: float, far: float) -> float:
        if not 0 < near < 1 or excess(far) <= 0:
            return far
        return value if excess(near) >= 0 else float(brentq(excess, near, far))

    return bound(value - 1e-9, 0.0), bound(value + 1e-9, 1.0)


def wilson(share: float, n: float, z: float = Z) -> Interval:
    """Wilson's interval for a share of `n` trials."""
    if n == 0:
        return 0.0, 1.0
    centre = share + z**2 / (2 * n)
    spread = z * math.sqrt(max(share * (1 - share), 0) / n + z**2 / (4 * n**2))
    shrinkage = 1 + z**2 / n
    return max((centre - spread) / shrinkage, 0.0), min((centre + spread) / shrinkage, 1.0)


def _as_a_share(estimate: Estimate, people: float, variance: float, z: float) -> Interval:
    """Wilson's interval for this many people, or for as few as would give this variance."""
    if variance > 0:
        people = min(people, estimate.value * (1 - estimate.value) / variance)
    return wilson(estimate.value, people / estimate.inflation(SHARED_TRAINING_OF_ANSWERS), z)


def _of_a_share(estimate: Estimate, z: float, of_class: bool | None = None) -> Interval:
    """Wilson's interval for a proportion."""
    among = None if of_class is None else estimate.answers.truth == of_class
    return _as_a_share(estimate, estimate.people(among), 0.0, z)


def _of_precision(estimate: Estimate, z: float) -> Interval:
    """Wilson's interval for a proportion of the positive answers."""
    return _as_a_share(estimate, estimate.people() * float(estimate.answers.predicted.mean()), 0.0, z)


def _balanced_people(estimate: Estimate) -> float:
    """How many people a mean over classes is worth. With one transcript each, it is K² / Σ(1/nₖ)."""
    return estimate.people(np.sum([members / members.sum() for members in estimate.classes], 0))


def _of_balanced_accuracy(estimate: Estimate, z: float) -> Interval:
    """Wilson's interval for K² / Σ(1/nₖ) people in K classes, or for fewer if the errors fall on a small class."""
    classes = estimate.classes
    variance = 0.0
    for members in classes:
        recall = estimate.answers.is_right[members].mean()
        variance += recall * (1 - recall) / estimate.people(members) / len(classes) ** 2
    return _as_a_share(estimate, _balanced_people(estimate), variance, z)


def _of_macro_f1(estimate: Estimate, z: float) -> Interval:
    """As for balanced accuracy, with the jackknife's variance."""
    return _as_a_share(estimate, _balanced_people(estimate), estimate.variance, z)


def _of_f1(estimate: Estimate, z: float) -> Interval:
    """Wilson's interval for J = tp / (tp + fp + fn), transformed by F1 = 2J / (1 + J)."""
    either = (estimate.answers.predicted | estimate.answers.truth[:, None]).mean(1)
    people = either.sum() * estimate.people(either > 0) / (either > 0).sum()
    share = estimate.value / (2 - estimate.value)
    low, high = wilson(share, people / estimate.inflation(SHARED_TRAINING_OF_ANSWERS), z)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _of_auroc(estimate: Estimate, z: float) -> Interval:
    """Newcombe's score interval for an AUROC (Statistics in Medicine 25, 2006), on Hanley and McNeil's variance."""
    sizes = [(estimate.people(members), estimate.people(~members)) for members in estimate.classes]
    # The mean over K classes, each against the rest, rests on K − 1 free scores.
    weight = 1 / (len(sizes) * (len(sizes) - 1))

    def usual_variance(area: float) -> float:
        shape = (1 - area) / (2 - area) + area / (1 + area)
        return weight * area * (1 - area) * sum((1 + ((m + n) / 2 - 1) * shape) / (m * n) for m, n in sizes)

    excess = max(1.0, estimate.variance / (usual_variance(estimate.value) or math.inf))

    def variance_at(area: float) -> float:
        # Chance likenesses steer a model that has no signal, and count for ever less beside a strong one.
        shared_training = 1 + (SHARED_TRAINING - 1) * 4 * area * (1 - area)
        return usual_variance(area) * excess * estimate.inflation(shared_training)

    return _score_interval(estimate.value, variance_at, z)


def _of_brier(estimate: Estimate, z: float) -> Interval:
    """A score interval for a mean loss, which allows for a few confident answers that have not yet been seen."""
    people = estimate.people()

    def variance_at(loss: float) -> float:
        if loss < estimate.value:
            return estimate.variance * loss / estimate.value + (estimate.value - loss) * loss / people
        return estimate.variance + (loss - estimate.value) * (1 - loss) / people

    factor = estimate.inflation(SHARED_TRAINING)
    return _score_interval(estimate.value, lambda loss: factor * variance_at(loss), z)


def as_students(z: float, freedom: float) -> float:
    """The t that cuts off as much as z does, since a variance with these degrees of freedom is itself uncertain."""
    from scipy.special import stdtrit

    return float(-stdtrit(freedom, NormalDist().cdf(-z)))


def _of_an_error(estimate: Estimate, z: float, power: int) -> Interval:
    """The chi-square interval for a mean error, with the upper end as if there were one more error like the largest.

    `power` is 1 for MAE and 2 for RMSE. A skewed score has rare large errors, which a small cohort is apt to lack. The
    upper end allows for that as in Fay and Feuer's interval (Statistics in Medicine 16, 1997).
    """
    from scipy.special import chdtri

    def end(mean: float, variance: float, tail: float) -> float:
        freedom = 2 * mean**2 / variance / estimate.inflation(SHARED_TRAINING_OF_ERRORS)
        return float(mean * chdtri(freedom, tail) / freedom) ** (1 / power)

    people = estimate.people()
    if people <= 1 or estimate.value == 0:
        return UNKNOWN
    mean = estimate.value**power
    usual_spread = {1: math.pi / 2 - 1, 2: 2.0}[power]  # the variance of a normal error's power, over its squared mean
    variance = max(usual_spread / people, estimate.variance * (power / estimate.value) ** 2) * mean**2
    largest = (np.abs(estimate.answers.errors) ** power).mean(1).max() / people
    tail = NormalDist().cdf(-z)
    return end(mean, variance, 1 - tail), end(mean + largest, variance + largest**2, tail)


def _of_a_correlation(estimate: Estimate, z: float) -> Interval:
    """Fisher's interval, which is symmetric in the inverse hyperbolic tangent of r."""
    people = estimate.people()
    if people <= 3:
        return -1.0, 1.0
    r = min(max(estimate.value, -1 + 1e-9), 1 - 1e-9)
    variance = max(1 / (people - 3), estimate.variance / (1 - r**2) ** 2) * estimate.inflation(SHARED_TRAINING)
    reach = z * math.sqrt(variance)
    low, high = math.tanh(math.atanh(r) - reach), math.tanh(math.atanh(r) + reach)
    return min(low, estimate.value), max(high, estimate.value)


def _of_any_metric(estimate: Estimate, z: float) -> Interval:
    """Student's interval on the jackknife's variance. Where that is 0, which proves no certainty, there is none."""
    people = estimate.people()
    if people <= 1 or estimate.variance == 0:
        return UNKNOWN
    reach = as_students(z, people - 1) * math.sqrt(estimate.variance * estimate.inflation(SHARED_TRAINING))
    return estimate.value - reach, estimate.value + reach


# By the metric's name. One that is not here gets `_of_any_metric`.
INTERVALS: dict[str, Callable[[Estimate, float], Interval]] = {
    "accuracy": _of_a_share,
    "precision": _of_precision,
    "recall": partial(_of_a_share, of_class=True),
    "sensitivity": partial(_of_a_share, of_class=True),
    "specificity": partial(_of_a_share, of_class=False),
    "f1": _of_f1,
    "balanced_accuracy": _of_balanced_accuracy,
    "macro_f1": _of_macro_f1,
    "auroc": _of_auroc,
    "auroc_within_folds": _of_auroc,
    "brier": _of_brier,
    "rmse": partial(_of_an_error, power=2),
    "mae": partial(_of_an_error, power=1),
    "r": _of_a_correlation,
}


# How many people a narrower interval would take


def people_needed(share: float, interval: Interval, people: int, half_width: float) -> int:
    """How many people like these would narrow a share's interval to ± `half_width`, if the share stayed as it is.

    The interval tells how many plain trials these people are worth, with their classes, visits and folds.
    """
    far = max(interval, key=lambda end: abs(end - share))
    trials_a_person = Z**2 * far * (1 - far) / (share - far) ** 2 / people

    def is_enough(count: int) -> bool:
        low, high = wilson(share, count * trials_a_person)
        return high - low <= 2 * half_width

    return bisect_left(range(MOST_NEEDED), True, key=is_enough)


def people_needed_for_error(interval: Interval, people: int, part: float) -> int:
    """About how many people like these would narrow an RMSE's interval to ± this part of its value."""
    low, high = interval
    return math.ceil(people * (math.log(high / low) / 2 / part) ** 2)
