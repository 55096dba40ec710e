"""95% intervals over participants, for the mean over seeds. `bounds` has the formula for each kind of metric."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from da4icl.evaluation.answers import Answers, Metrics, TwoClasses
from da4icl.evaluation.bounds import UNKNOWN, Estimate, Interval, wilson_at
from da4icl.evaluation.metrics import USUAL_METRICS, Metric, metric_named
from da4icl.evaluation.weighted import Outcomes, Reals

Z = 1.959963984540054  # the normal distribution's 97.5th percentile
MOST_LEFT_OUT = 1000  # more people than this are left out in this many groups, so that the cost stays linear
# Weightings are taken in batches: of about this many weights, but of no fewer weightings than this.
WEIGHTS_AT_ONCE = 100_000
AT_ONCE = 100
SHARED_MISSES = 8  # visits taken to be missed together with another of their person's, before any is seen
MOST_NEEDED = 10**7
RESAMPLES = 2000


def wilson(share: float, n: float) -> Interval:
    """Wilson's 95% interval for a share of `n` trials."""
    return wilson_at(share, n, Z)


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


class Figure(NamedTuple):
    """One metric of one method, which can give its interval at any level."""

    metric: Metric
    estimate: Estimate
    influences: Reals  # how far the value moves without each person, scaled so that the squares add up to its variance

    def interval(self, z: float = Z) -> Interval:
        """The interval that reaches this many standard errors to each side."""
        if math.isnan(self.estimate.value):
            return UNKNOWN
        low, high = self.metric.bounds(self.estimate, z)
        least, most = self.metric.range
        return max(low, least), min(high, most)


def _influences(values: Reals) -> Reals:
    """The jackknife's deviations. A value that needs the very person who was left out tells nothing."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return np.zeros(len(values))
    deviations = np.where(is_known, values - values[is_known].mean(), 0).round(12)
    return deviations * math.sqrt(1 - 1 / len(values))


class Intervals:
    """The jackknife, which leaves out each participant in turn. `participants` has each transcript's."""

    def __init__(self, participants: Sequence[str]) -> None:
        people, self._person = np.unique(participants, return_inverse=True)
        self.people = len(people)
        self._at_once = max(AT_ONCE, WEIGHTS_AT_ONCE // len(participants))

    def _without_each(self) -> Iterator[Reals]:
        """Batches of weights, (people left out, transcripts)."""
        groups = np.arange(min(self.people, MOST_LEFT_OUT))
        for first in range(0, len(groups), self._at_once):
            is_kept = self._person % len(groups) != groups[first : first + self._at_once, None]
            yield is_kept.astype(float)

    def _likeness(self, misses: Reals) -> float:
        """The correlation of the misses between a person's visits. With few misses to go by, it stays near 1."""
        misses = misses - misses.mean()
        visits = np.bincount(self._person)
        squares = np.bincount(self._person, misses**2)
        products = np.square(np.bincount(self._person, misses)) - squares  # of each visit with each other one
        return max(float(products.sum() + SHARED_MISSES) / float(squares @ (visits - 1) + SHARED_MISSES), 0.0)

    def figures(self, answers: Answers, means: Mapping[str, float]) -> dict[str, Figure]:
        """By name, each metric that the answers have and that has a mean."""
        with np.errstate(invalid="ignore", divide="ignore"):  # without its only person, a sample has no metric
            left_out = _joined([answers.weighted(weights) for weights in self._without_each()])
        unweighted = answers.unweighted()
        likeness = self._likeness(answers.misses)
        figures = {}
        for name, values in left_out.items():
            if name in means:
                influences = _influences(values)
                estimate = Estimate(means[name], float(influences @ influences), unweighted, self._person, likeness)
                figures[name] = Figure(metric_named(name), estimate, influences)
        return figures

    # Only programs written against earlier releases use the rest, most of which is a bootstrap.

    def resampled(self, metrics: Callable[[Reals], Metrics]) -> Metrics:
        """Each metric in each resample. `metrics` takes the transcripts' weights, (resamples, transcripts)."""
        generator = np.random.default_rng(0)
        chances = np.full(self.people, 1 / self.people)
        batches = []
        for first in range(0, RESAMPLES, self._at_once):
            times_drawn = generator.multinomial(self.people, chances, min(self._at_once, RESAMPLES - first))
            batches.append(metrics(times_drawn[:, self._person].astype(float)))
        return _joined(batches)

    def percentiles(self, values: Reals, people: int | None = None) -> Interval | None:
        """The interval of resampled values that rest on this many people, or on everyone. None if they all agree."""
        from scipy.special import ndtr, stdtrit

        if people is None:
            people = self.people
        values = values[~np.isnan(values)]
        if people < 2 or not len(values) or np.ptp(values) < 1e-12:
            return None
        tail = ndtr(stdtrit(people - 1, 0.025) * math.sqrt(people / (people - 1)))
        low, high = np.quantile(values, [tail, 1 - tail])
        return float(low), float(high)

    def of_answers(self, answers: Answers, means: Mapping[str, float], resampled: Metrics) -> dict[str, Interval]:
        """The interval of each metric that has both a mean and resamples."""
        return {name: figure.interval() for name, figure in self.figures(answers, means).items() if name in resampled}

    def of_weighted(self, metric: Callable[[Reals], Reals], mean: float) -> Interval:
        """The interval of any metric between 0 and 1, given as a function of the transcripts' weights."""
        if math.isnan(mean):
            return UNKNOWN
        resampled = self.resampled(lambda weights: {"metric": metric(weights)})
        return self.percentiles(resampled["metric"]) or wilson(mean, self.people)

    def of(self, outcomes: Outcomes, means: dict[str, float]) -> dict[str, Interval]:
        """The interval of each of the usual metrics of two classes."""
        figures = self.figures(TwoClasses(*outcomes), {name: means[name] for name in USUAL_METRICS})
        return {name: figure.interval() for name, figure in figures.items()}


def _joined(batches: Sequence[Metrics]) -> Metrics:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
