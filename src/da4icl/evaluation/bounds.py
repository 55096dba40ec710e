"""How far a metric's true value may lie from its estimate: a function for each kind of metric.

All follow one rule. Start from the variance that such a metric has with this many people, which is never 0, even where
every answer is right. Raise it to the jackknife's where that is larger. Then allow for cross-validation.
docs/statistics.md has the reasons, and benchmarks/coverage.py measures the result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.evaluation.weighted import Flags, Weighted

Interval = tuple[float, float]  # its low and its high end
UNKNOWN = (math.nan, math.nan)

# Under cross-validation each person is scored by a model that learned from most of the others, and they by one that
# learned from that person. A chance likeness of two people so counts twice, which can double a metric's variance.
SHARED_TRAINING = 2.0
# An answer keeps only the sign of its score, and with it 2/π of that covariance.
SHARED_TRAINING_OF_ANSWERS = 1 + 2 / math.pi
# Much of an error is the truth's own spread, which no training moves. This factor is from simulation.
SHARED_TRAINING_OF_ERRORS = 1.5


@dataclass(frozen=True)
class Estimate:
    """One metric of one method, with all that its interval rests on."""

    value: float
    variance: float  # the jackknife's, over participants; 0 where leaving no one out changes the value
    answers: Weighted
    person: NDArray[np.int_]  # each transcript's
    likeness: float  # of a person's visits, from 0 if each is as good as a new person to 1 if they all say the same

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


# From an estimate to its interval, which reaches this many standard errors to each side: 1.96 for 95%.
Bounds = Callable[[Estimate, float], Interval]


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


def wilson_at(share: float, n: float, z: float) -> Interval:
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
    return wilson_at(estimate.value, people / estimate.inflation(SHARED_TRAINING_OF_ANSWERS), z)


class Trials(NamedTuple):
    """What a plain share is a share of."""

    among: Flags  # the transcripts that count for it
    size: float


def of_a_share(trials_of: Callable[[Weighted], Trials]) -> Bounds:
    """Wilson's interval for a plain share of these trials."""

    def bounds(estimate: Estimate, z: float) -> Interval:
        among, size = trials_of(estimate.answers)
        return _as_a_share(estimate, size * estimate.people(among) / among.sum(), 0.0, z)

    return bounds


def _balanced_people(estimate: Estimate) -> float:
    """How many people a mean over classes is worth. With one transcript each, it is K² / Σ(1/nₖ)."""
    return estimate.people(np.sum([members / members.sum() for members in estimate.classes], 0))


def freedom_over_classes(estimate: Estimate) -> float:
    """The degrees of freedom of a variance to which each class adds as much as one over its number of people.

    This is Welch and Satterthwaite's formula, which gives little more than a rare class has alone. It takes the
    classes' sizes and not their own variances, since a few people who agree by chance would then count for nothing.
    """
    sizes = [len(np.unique(estimate.person[members])) for members in estimate.classes]
    if min(sizes) < 2:
        return 0.0
    return sum(1 / size for size in sizes) ** 2 / sum(1 / size**2 / (size - 1) for size in sizes)


def of_balanced_accuracy(estimate: Estimate, z: float) -> Interval:
    """Wilson's interval, with fewer people where the errors fall on a small class. With equal classes, accuracy's."""
    classes = estimate.classes
    variance = 0.0
    for members in classes:
        recall = estimate.answers.right[members].mean()
        variance += recall * (1 - recall) / estimate.people(members) / len(classes) ** 2
    return _as_a_share(estimate, _balanced_people(estimate), variance, z)


def of_macro_f1(estimate: Estimate, z: float) -> Interval:
    """As for balanced accuracy, with the jackknife's variance."""
    return _as_a_share(estimate, _balanced_people(estimate), estimate.variance, z)


def of_f1(estimate: Estimate, z: float) -> Interval:
    """F1 is 2J / (1 + J), where J is a plain share: of those who are positive or are called so, those who are both."""
    either = (estimate.answers.said | estimate.answers.truth[:, None]).mean(1)
    people = either.sum() * estimate.people(either > 0) / (either > 0).sum()
    share = estimate.value / (2 - estimate.value)
    low, high = wilson_at(share, people / estimate.inflation(SHARED_TRAINING_OF_ANSWERS), z)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def of_an_area(estimate: Estimate, z: float) -> Interval:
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


def of_a_loss(estimate: Estimate, z: float) -> Interval:
    """For a mean loss between 0 and 1. Each end allows for a few people, none yet seen, whose loss is that extreme."""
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


def of_an_error(power: int) -> Bounds:
    """The chi-square interval for the root of the mean of this power of the errors: 1 for MAE, 2 for RMSE.

    A skewed score has rare large errors, which a small cohort is apt to lack. So the upper end is taken as if there
    were one more as large as the largest, as in Fay and Feuer's interval (Statistics in Medicine 16, 1997).
    """
    # The variance of a normal error's power, over its squared mean.
    usual_spread = {1: math.pi / 2 - 1, 2: 2.0}[power]

    def bounds(estimate: Estimate, z: float) -> Interval:
        from scipy.special import chdtri

        def end(mean: float, variance: float, tail: float) -> float:
            freedom = 2 * mean**2 / variance / estimate.inflation(SHARED_TRAINING_OF_ERRORS)
            return float(mean * chdtri(freedom, tail) / freedom) ** (1 / power)

        people = estimate.people()
        if people <= 1 or estimate.value == 0:
            return UNKNOWN
        mean = estimate.value**power
        variance = max(usual_spread / people, estimate.variance * (power / estimate.value) ** 2) * mean**2
        largest = (np.abs(estimate.answers.errors) ** power).mean(1).max() / people
        tail = NormalDist().cdf(-z)
        return end(mean, variance, 1 - tail), end(mean + largest, variance + largest**2, tail)

    return bounds


def of_a_correlation(estimate: Estimate, z: float) -> Interval:
    """Fisher's interval, which is symmetric in the inverse hyperbolic tangent of r."""
    people = estimate.people()
    if people <= 3:
        return -1.0, 1.0
    r = min(max(estimate.value, -1 + 1e-9), 1 - 1e-9)
    variance = max(1 / (people - 3), estimate.variance / (1 - r**2) ** 2) * estimate.inflation(SHARED_TRAINING)
    reach = z * math.sqrt(variance)
    low, high = math.tanh(math.atanh(r) - reach), math.tanh(math.atanh(r) + reach)
    return min(low, estimate.value), max(high, estimate.value)


def of_any_metric(estimate: Estimate, z: float) -> Interval:
    """Student's interval on the jackknife's variance. Where that is 0, which proves no certainty, there is none."""
    people = estimate.people()
    if people <= 1 or estimate.variance == 0:
        return UNKNOWN
    reach = as_students(z, people - 1) * math.sqrt(estimate.variance * estimate.inflation(SHARED_TRAINING))
    return estimate.value - reach, estimate.value + reach
