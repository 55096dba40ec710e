"""Every metric: its formula, and its row of `METRIC_TABLE`.

A formula takes all seeds and many weightings of the transcripts at once. Leaving a person out is a weighting, so a
whole jackknife is one matrix product.

To add a metric, write a function of `Answers` and add a row. It then stands, with its interval, in metrics.csv and
subgroups.csv, and for each seed in runs.csv.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from da4icl.target import Classes, ManyClasses, Quantity, Target, TwoClasses

Reals = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Counts(NamedTuple):
    """The true and false positives, and the false and true negatives. Each is (weightings, seeds)."""

    tp: Reals
    fp: Reals
    fn: Reals
    tn: Reals


@dataclass(frozen=True)
class Answers:
    """One method's answers beside the truth. `kind` is that of the target, and decides what the arrays hold.

    - Two classes: `truth` and `predicted` are true for the positive class, and `scores` are margins.
    - Many classes: they index the labels, with -1 for no answer. `scores` are each class's log-odds against the rest.
    - A number: `predicted` and `scores` are both the estimates. The scores are NaN for a method that has no r.
    """

    kind: type[Target]
    truth: NDArray[Any]  # (transcripts,)
    predicted: NDArray[Any]  # (transcripts, seeds)
    scores: Reals  # (transcripts, seeds), or for many classes (transcripts, seeds, classes)
    probabilities: Reals | None = None  # (transcripts, seeds)
    folds: NDArray[np.int_] | None = None  # (transcripts,), or in repeated cross-validation (transcripts, seeds)
    weightings: Reals | None = None  # (weightings, transcripts); by default each transcript counts once

    @property
    def has_repeats(self) -> bool:
        """Whether each seed was cross-validated in folds of its own."""
        return self.folds is not None and self.folds.ndim == 2

    @cached_property
    def weights(self) -> Reals:
        return np.ones((1, len(self.truth))) if self.weightings is None else self.weightings

    def mean(self, values: Reals) -> Reals:
        """For each weighting, the mean over transcripts of (transcripts, any)."""
        return self.weights @ values / self.weights.sum(1, keepdims=True)

    @cached_property
    def is_right(self) -> Flags:
        """Of classes: whether each answer is right, (transcripts, seeds)."""
        return self.predicted == self.truth[:, None]

    @cached_property
    def errors(self) -> Reals:
        """Of a number: the estimate less the truth, (transcripts, seeds)."""
        return self.predicted - self.truth[:, None]

    @cached_property
    def counts(self) -> Counts:
        """Of two classes: the weighted confusion matrix."""
        truth = self.truth[:, None]
        tp = self.weights @ (truth & self.predicted)
        fp = self.weights @ (~truth & self.predicted)
        return Counts(tp, fp, fn=self.weights @ truth - tp, tn=self.weights @ ~truth - fp)

    @cached_property
    def one_against_rest(self) -> list[Self]:
        """For each class, the answers with that class as the positive one of two."""
        if issubclass(self.kind, TwoClasses):
            splits = [(self.truth, self.predicted, self.scores), (~self.truth, ~self.predicted, -self.scores)]
        else:
            splits = [(self.truth == k, self.predicted == k, self.scores[..., k]) for k in range(self.scores.shape[2])]
        return [type(self)(TwoClasses, *split, folds=self.folds, weightings=self.weights) for split in splits]

    def of_seed(self, seed: int) -> Self:
        """The answers of this seed alone."""
        names = ["predicted", "scores", "probabilities", *(["folds"] if self.has_repeats else [])]
        return self._sliced(np.s_[:, [seed]], names)

    def among(self, rows: Flags) -> Self:
        """The answers for these transcripts alone."""
        return self._sliced(rows, ["truth", "predicted", "scores", "probabilities", "folds"])

    def _sliced(self, index: Any, names: list[str]) -> Self:
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: array[index] for name, array in arrays.items() if array is not None})


# Gives (weightings, seeds), or their mean over seeds. NaN is a value that is not defined, as where a class is absent.
# None says that these answers lack the metric altogether.
Formula = Callable[[Answers], Reals | None]


@dataclass(frozen=True)
class Metric:
    """All that is known about one metric."""

    name: str
    """In the result files."""
    title: str
    """In the report."""
    definition: str
    """In the manual's reference."""
    formulas: Mapping[type[Target], Formula]
    """By the kinds of target that have the metric. A kind that derives from one of them has it too."""
    scale: int = 100
    """100 where the report shows it in percent, or else 1."""
    less_is_better: bool = False
    range: tuple[float, float] = (0.0, 1.0)
    chance: Callable[[Target], float] | None = None
    """What guessing scores, where that does not depend on who the queries are."""
    is_compared: bool = False
    """Whether differences.csv has it."""
    weighs_classes_equally: bool = False
    """If so, a difference in it is only as certain as the rarest class allows."""
    terms: Callable[[Answers], Reals] | None = None
    """If it rises with a sum over transcripts, that sum's terms. A difference is then tested by flipping signs."""

    @property
    def heading(self) -> str:
        """The title with its unit."""
        return f"{self.title} (%)" if self.scale == 100 else self.title

    def formula_for(self, kind: type[Target]) -> Formula | None:
        """The formula for this kind of target, or for the nearest kind that it derives from."""
        return next((self.formulas[base] for base in kind.__mro__ if base in self.formulas), None)


def ratio(part: Reals, whole: Reals) -> Reals:
    """The part over the whole, or NaN where there is no whole."""
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)


def _mean_over_seeds(values: Reals) -> Reals:
    return values.mean(1) if values.ndim == 2 else values


# Of classes


def accuracy(answers: Answers) -> Reals:
    """The share of the answers that is right."""
    return answers.mean(answers.is_right.mean(1, keepdims=True))


def precision(answers: Answers) -> Reals:
    """The share of the positive answers that is right. Never answering positive has precision 0."""
    tp, fp, fn, _ = answers.counts
    return np.where(tp + fn > 0, np.nan_to_num(ratio(tp, tp + fp)), np.nan)


def recall(answers: Answers) -> Reals:
    """The share of the positive transcripts that is answered positive."""
    tp, _, fn, _ = answers.counts
    return ratio(tp, tp + fn)


def specificity(answers: Answers) -> Reals:
    """The share of the negative transcripts that is answered negative."""
    _, fp, _, tn = answers.counts
    return ratio(tn, tn + fp)


def f1(answers: Answers) -> Reals:
    """The harmonic mean of precision and recall."""
    tp, fp, fn, _ = answers.counts
    return np.where(tp + fn > 0, ratio(2 * tp, 2 * tp + fp + fn), np.nan)


def auroc(answers: Answers) -> Reals:
    """For each weighting, the mean over seeds of the chance that a positive outranks a negative; ties count half."""
    truth, margins, weights = answers.truth, answers.scores, answers.weights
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
        beaten = lowest[np.searchsorted(scores[order], scores[truth], "left")]
        beaten_or_tied = lowest[np.searchsorted(scores[order], scores[truth], "right")]
        wins += times * np.einsum("pw,pw->w", positive_weights, beaten + beaten_or_tied) / (2 * margins.shape[1])
    pairs = positive_weights.sum(0) * by_transcript[negatives].sum(0)
    return ratio(np.where(np.isnan(margins).any(), np.nan, wins), pairs)


def auroc_within_folds(answers: Answers) -> Reals | None:
    """The AUROC over pairs from one fold, which no difference between the folds' scales can move."""
    truth, margins, weights, folds = answers.truth, answers.scores, answers.weights, answers.folds
    if folds is None:
        return None
    if answers.has_repeats:
        repeats = [replace(answers.of_seed(seed), folds=folds[:, seed]) for seed in range(folds.shape[1])]
        return np.transpose(np.array(list(map(auroc_within_folds, repeats))))
    # Each fold is ranked wholly above the one before, and the pairs that are won by that alone are taken off again.
    ranks = np.unique(margins, return_inverse=True)[1].reshape(margins.shape)
    stacked = np.where(np.isnan(margins), np.nan, ranks + folds[:, None] * margins.size)
    is_in_fold = folds[:, None] == np.unique(folds)
    positives = weights @ (is_in_fold & truth[:, None])  # (weightings, folds)
    negatives = weights @ (is_in_fold & ~truth[:, None])
    all_wins = auroc(replace(answers, scores=stacked)) * positives.sum(1) * negatives.sum(1)
    wins_across_folds = (positives * (negatives.cumsum(1) - negatives)).sum(1)
    return ratio(all_wins - wins_across_folds, (positives * negatives).sum(1)).clip(0, 1)


def brier(answers: Answers) -> Reals | None:
    """The mean squared error of the probability, for answers that have one."""
    if answers.probabilities is None:
        return None
    return answers.mean(np.square(answers.probabilities - answers.truth[:, None]))


def mean_over_classes(of_two_classes: Formula) -> Formula:
    """The formula that takes each class against the rest. Its mean is NaN where a class is absent."""

    def formula(answers: Answers) -> Reals | None:
        by_class = []
        for one_class in answers.one_against_rest:
            values = of_two_classes(one_class)
            if values is None:
                return None
            by_class.append(_mean_over_seeds(values))
        return np.asarray(np.mean(by_class, 0))

    return formula


# Of a number


def rmse(answers: Answers) -> Reals:
    """The root of the mean squared error."""
    return np.sqrt(answers.mean(answers.errors**2))


def mae(answers: Answers) -> Reals:
    """The mean absolute error."""
    return answers.mean(np.abs(answers.errors))


def correlation(answers: Answers) -> Reals:
    """Pearson's r of estimate and truth. It is NaN where either is constant, but for rounding."""
    estimates = answers.scores - answers.scores.mean(0)
    truth = (answers.truth - answers.truth.mean())[:, None]
    rounding = 1e-12 * np.square(answers.truth).mean()

    def variance(values: Reals) -> Reals:
        spread = answers.mean(np.square(values)) - np.square(answers.mean(values))
        return np.where(spread > rounding, spread, 0)

    covariance = answers.mean(estimates * truth) - answers.mean(estimates) * answers.mean(truth)
    return ratio(covariance, np.sqrt(variance(estimates) * variance(truth))).clip(-1, 1)


# The terms of the sums over transcripts


def _right(answers: Answers) -> Reals:
    return answers.is_right.mean(1)


def _right_by_class_size(answers: Answers) -> Reals:
    _, classes, sizes = np.unique(answers.truth, return_inverse=True, return_counts=True)
    return _right(answers) * len(answers.truth) / sizes[classes]


def _errors_in_sds(answers: Answers) -> Reals:
    return np.abs(answers.errors) / (answers.truth.std() or 1)


def _squared_errors(answers: Answers) -> Reals:
    return np.square(_errors_in_sds(answers)).mean(1)


def _absolute_errors(answers: Answers) -> Reals:
    return _errors_in_sds(answers).mean(1)


METRIC_TABLE = (
    Metric("accuracy", "Accuracy", "The share of right answers.", {Classes: accuracy}, is_compared=True, terms=_right),
    Metric(
        "precision",
        "Precision",
        "The share of positive answers that are right. It is 0 if there are none.",
        {TwoClasses: precision},
    ),
    Metric("recall", "Recall", "The same as sensitivity.", {TwoClasses: recall}),
    Metric("f1", "F1", "The harmonic mean of precision and recall.", {TwoClasses: f1}),
    Metric(
        "balanced_accuracy",
        "Balanced accuracy",
        "The share of right answers, averaged over the classes.",
        {Classes: mean_over_classes(recall)},
        chance=lambda target: 1 / len(target.labels),
        is_compared=True,
        weighs_classes_equally=True,
        terms=_right_by_class_size,
    ),
    Metric(
        "auroc",
        "AUROC",
        "How often a positive transcript scores above a negative one. With more classes, "
        "the mean of each against the rest.",
        {TwoClasses: auroc, ManyClasses: mean_over_classes(auroc)},
        scale=1,
        chance=lambda target: 0.5,
        is_compared=True,
        weighs_classes_equally=True,
    ),
    Metric("sensitivity", "Sensitivity", "The share of right answers in the positive class.", {TwoClasses: recall}),
    Metric(
        "specificity", "Specificity", "The share of right answers in the negative class.", {TwoClasses: specificity}
    ),
    Metric("macro_f1", "Macro-F1", "The mean F1 of the classes.", {Classes: mean_over_classes(f1)}),
    Metric(
        "auroc_within_folds",
        "AUROC within folds",
        "The AUROC over pairs from one fold, whose scores share a scale.",
        {TwoClasses: auroc_within_folds, ManyClasses: mean_over_classes(auroc_within_folds)},
        scale=1,
    ),
    Metric(
        "brier",
        "Brier score",
        "The mean squared error of the probability.",
        {TwoClasses: brier},
        scale=1,
        less_is_better=True,
    ),
    Metric(
        "rmse",
        "RMSE",
        "The root mean squared error of an estimate.",
        {Quantity: rmse},
        scale=1,
        less_is_better=True,
        range=(0.0, math.inf),
        is_compared=True,
        terms=_squared_errors,
    ),
    Metric(
        "mae",
        "MAE",
        "The mean absolute error of an estimate.",
        {Quantity: mae},
        scale=1,
        less_is_better=True,
        range=(0.0, math.inf),
        is_compared=True,
        terms=_absolute_errors,
    ),
    Metric(
        "r",
        "r",
        "Pearson's correlation of estimate and truth.",
        {Quantity: correlation},
        scale=1,
        range=(-1.0, 1.0),
        chance=lambda target: 0,
        is_compared=True,
    ),
)


def metric_named(name: str) -> Metric:
    """The table's row for a name in the result files."""
    return {metric.name: metric for metric in METRIC_TABLE}[name]


def metrics_of(kind: type[Target]) -> list[Metric]:
    """The metrics of a kind of target, in the order of the result files."""
    first = ("accuracy", "balanced_accuracy", "macro_f1") if issubclass(kind, ManyClasses) else ()
    metrics = [metric for metric in METRIC_TABLE if metric.formula_for(kind)]
    return sorted(metrics, key=lambda metric: metric.name not in first)


def chance_levels(target: Target) -> dict[str, float]:
    """What guessing scores, by the name of each of the target's metrics for which that is known."""
    return {metric.name: metric.chance(target) for metric in metrics_of(type(target)) if metric.chance}


def metric_values(answers: Answers) -> dict[str, Reals]:
    """Each metric that the answers have, by name: for each weighting, its mean over seeds."""
    by_name = {}
    for metric in metrics_of(answers.kind):
        formula = metric.formula_for(answers.kind)
        if formula and (values := formula(answers)) is not None:
            by_name[metric.name] = _mean_over_seeds(values)
    return by_name


def metrics_by_seed(answers: Answers) -> dict[str, Reals]:
    """Each metric that the answers have, by name: its value for each seed."""
    runs = [metric_values(answers.of_seed(seed)) for seed in range(answers.predicted.shape[1])]
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
