"""A method's answers under many weightings of the transcripts, with the counts that metrics share.

Leaving a person out is a weighting, so a jackknife of all seeds at once is one matrix product.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Flags = NDArray[np.bool_]

SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")  # of a run of equal scores


class Outcomes(NamedTuple):
    """Answers about one class against all else."""

    truth: Flags  # (transcripts,); true for the positive class
    said: Flags  # (transcripts, seeds)
    margins: Reals  # (transcripts, seeds)


class Counts(NamedTuple):
    """The true and false positives, and the false and true negatives."""

    tp: Reals
    fp: Reals
    fn: Reals
    tn: Reals


@dataclass(frozen=True)
class Weighted:
    """What a metric is computed from. The subclasses of `Answers` say what the arrays hold for each target."""

    truth: NDArray[Any]  # (transcripts,)
    said: NDArray[Any]  # (transcripts, seeds)
    scores: Reals  # (transcripts, seeds), and with more than two classes one for each
    weights: Reals  # (resamples, transcripts)
    probabilities: Reals | None = None  # (transcripts, seeds)
    folds: NDArray[np.int_] | None = None  # (transcripts,), or (transcripts, seeds) where each seed drew its own

    @property
    def has_draws(self) -> bool:
        """Whether each seed was cross-validated in folds of its own."""
        return self.folds is not None and self.folds.ndim == 2

    @cached_property
    def shares(self) -> Reals:
        """The weights, scaled so that each resample's add up to 1."""
        return self.weights / self.weights.sum(1, keepdims=True)

    @cached_property
    def right(self) -> Reals:
        """Of classes: for each transcript, the share of the seeds that got it right."""
        return (self.said == self.truth[:, None]).mean(1)

    @cached_property
    def counts(self) -> Counts:
        """Of two classes: the four counts, each (resamples, seeds)."""
        return counts(Outcomes(self.truth, self.said, self.scores), self.weights)

    @cached_property
    def each_class(self) -> list["Weighted"]:
        """Of many classes: each one against the rest, as two classes."""
        return [
            Weighted(
                self.truth == number, self.said == number, self.scores[..., number], self.weights, folds=self.folds
            )
            for number in range(self.scores.shape[2])
        ]

    @cached_property
    def errors(self) -> Reals:
        """Of a number: the estimate less the truth, (transcripts, seeds)."""
        return self.said - self.truth[:, None]


def counts(outcomes: Outcomes, weights: Reals) -> Counts:
    """The weighted counts. `weights` is (resamples, transcripts), and each count (resamples, seeds)."""
    truth = outcomes.truth[:, None]
    return Counts(
        tp=weights @ (truth & outcomes.said),
        fp=weights @ (~truth & outcomes.said),
        fn=weights @ (truth & ~outcomes.said),
        tn=weights @ (~truth & ~outcomes.said),
    )


def ratio(part: Reals, whole: Reals) -> Reals:
    """The part over the whole, or NaN where there is no whole."""
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)


def auroc(truth: Flags, margins: Reals, weights: Reals) -> Reals:
    """For each resample, the mean over seeds of the chance that a positive outranks a negative; ties count half."""
    by_transcript = np.ascontiguousarray(weights.T)  # rows are quick to pick and to add
    positive_weights = by_transcript[truth]
    negatives = np.flatnonzero(~truth)
    lowest = np.zeros((len(negatives) + 1, len(weights)))  # the weight of the lowest n negatives
    wins = np.zeros(len(weights))
    distinct_seeds = Counter(column.tobytes() for column in margins.T.astype(float))  # most methods' seeds agree
    for column, times in distinct_seeds.items():
        scores = np.frombuffer(column)
        order = negatives[np.argsort(scores[negatives])]
        np.cumsum(by_transcript[order], 0, out=lowest[1:])
        beaten, beaten_or_tied = (
            np.einsum("pr,pr->r", positive_weights, lowest[np.searchsorted(scores[order], scores[truth], side)])
            for side in SIDES
        )
        wins += times * (beaten + beaten_or_tied) / (2 * margins.shape[1])
    pairs = positive_weights.sum(0) * by_transcript[negatives].sum(0)
    return ratio(np.where(np.isnan(margins).any(), np.nan, wins), pairs)


def auroc_within(folds: NDArray[np.int_], truth: Flags, margins: Reals, weights: Reals) -> Reals:
    """The AUROC over pairs from one fold, which no difference between the folds' scales can move."""
    if folds.ndim == 2:
        by_seed = [auroc_within(folds[:, seed], truth, margins[:, [seed]], weights) for seed in range(folds.shape[1])]
        return np.asarray(np.mean(by_seed, 0))
    # Each fold is ranked wholly above the one before, and the pairs that are won by that alone are taken off again.
    ranks = np.unique(margins, return_inverse=True)[1].reshape(margins.shape)
    stacked = np.where(np.isnan(margins), np.nan, ranks + folds[:, None] * margins.size)
    is_in_fold = folds[:, None] == np.unique(folds)
    positives = weights @ (is_in_fold & truth[:, None])  # (resamples, folds)
    negatives = weights @ (is_in_fold & ~truth[:, None])
    all_wins = auroc(truth, stacked, weights) * positives.sum(1) * negatives.sum(1)
    wins_across_folds = (positives * (negatives.cumsum(1) - negatives)).sum(1)
    return ratio(all_wins - wins_across_folds, (positives * negatives).sum(1)).clip(0, 1)
