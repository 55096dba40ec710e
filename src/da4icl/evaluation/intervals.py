"""95% intervals over participants, for the mean over seeds."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from da4icl.evaluation.answers import Answers, Metrics, TwoClasses
from da4icl.evaluation.metrics import USUAL_METRICS, Trials, metric_named
from da4icl.evaluation.weighted import Outcomes, Reals

Interval = tuple[float, float]  # its low and its high end

RESAMPLES = 2000
# Resamples are taken in batches: of about this many weights, but of no fewer resamples than this.
WEIGHTS_AT_ONCE = 100_000
AT_ONCE = 100
Z = 1.959963984540054  # the normal distribution's 97.5th percentile
UNKNOWN = (math.nan, math.nan)


def wilson(share: float, n: float) -> Interval:
    """Wilson's interval for a share of `n` trials."""
    if n == 0:
        return 0.0, 1.0
    centre = share + Z**2 / (2 * n)
    spread = Z * math.sqrt(max(share * (1 - share), 0) / n + Z**2 / (4 * n**2))
    shrinkage = 1 + Z**2 / n
    return max((centre - spread) / shrinkage, 0.0), min((centre + spread) / shrinkage, 1.0)


@cache
def _tail(people: int) -> float:
    """The share of the resamples to cut from each end. 2.5% is too much for few people, as Student's t shows."""
    from scipy.special import ndtr, stdtrit

    return float(ndtr(stdtrit(people - 1, 0.025) * math.sqrt(people / (people - 1))))


class Intervals:
    """One set of resamples of the participants, shared by all methods. `participants` has each transcript's."""

    def __init__(self, participants: Sequence[str]) -> None:
        people, self._person = np.unique(participants, return_inverse=True)
        self.people = len(people)
        generator = np.random.default_rng(0)
        chances = np.full(self.people, 1 / self.people)
        at_once = max(AT_ONCE, WEIGHTS_AT_ONCE // len(participants))
        self._batches = []  # each is (transcripts, resamples)
        for first in range(0, RESAMPLES, at_once):
            times_drawn = generator.multinomial(self.people, chances, min(at_once, RESAMPLES - first))
            # No one is drawn 256 times, so a count takes one byte until it is used.
            self._batches.append(times_drawn.astype(np.uint8).T[self._person])

    def resampled(self, metrics: Callable[[Reals], Metrics]) -> Metrics:
        """Each metric in each resample. `metrics` takes the transcripts' weights, (resamples, transcripts)."""
        batches = [metrics(weights.astype(np.float64, order="C").T) for weights in self._batches]
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def percentiles(self, values: Reals, people: int | None = None) -> Interval | None:
        """The interval of resampled values that rest on this many people, or on everyone.

        It is None where the resamples all agree, as those of a perfect result do, which is no proof that it is certain.
        """
        if people is None:
            people = self.people
        values = values[~np.isnan(values)]
        if people < 2 or not len(values) or np.ptp(values) < 1e-12:
            return None
        low, high = np.quantile(values, [_tail(people), 1 - _tail(people)])
        return float(low), float(high)

    def of_answers(self, answers: Answers, means: Mapping[str, float], resampled: Metrics) -> dict[str, Interval]:
        """The interval of each metric that has both a mean and resamples."""
        trials = answers.proportions()
        return {
            name: self._of_metric(name, means[name], values, trials.get(name))
            for name, values in resampled.items()
            if name in means
        }

    def _of_metric(self, name: str, mean: float, resampled: Reals, trials: Trials | None) -> Interval:
        if math.isnan(mean):
            return UNKNOWN
        if trials and self.people == len(self._person):
            return wilson(mean, trials.size)
        people = len(set(self._person[trials.among])) if trials else self.people
        if interval := self.percentiles(resampled, people):
            return interval
        return wilson(mean, people) if metric_named(name).is_between_0_and_1 else UNKNOWN

    # Only programs written against release 0.1 use the rest.

    def of_weighted(self, metric: Callable[[Reals], Reals], mean: float) -> Interval:
        """The interval of any metric between 0 and 1, given as a function of the transcripts' weights."""
        if math.isnan(mean):
            return UNKNOWN
        resampled = self.resampled(lambda weights: {"metric": metric(weights)})
        return self.percentiles(resampled["metric"]) or wilson(mean, self.people)

    def of(self, outcomes: Outcomes, means: dict[str, float]) -> dict[str, Interval]:
        """The interval of each of the usual metrics of two classes."""
        answers = TwoClasses(*outcomes)
        usual_means = {name: means[name] for name in USUAL_METRICS}
        return self.of_answers(answers, usual_means, self.resampled(answers.weighted))
