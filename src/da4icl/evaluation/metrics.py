"""Every metric: its formula, and its row of `METRIC_TABLE`.

To add one, write a function of `Weighted` and add a row. It then stands, with its interval, in metrics.csv and
subgroups.csv, and for each seed in runs.csv.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from da4icl.evaluation import bounds
from da4icl.evaluation.bounds import Bounds, Trials
from da4icl.evaluation.weighted import Counts, Reals, Weighted, auroc, auroc_within, ratio
from da4icl.target import Classes, ManyClasses, Quantity, Target, TwoClasses

# Gives (resamples, seeds), or their mean over seeds. NaN is a value that is not defined, as where a class is absent.
# None says that these answers lack the metric altogether.
Formula = Callable[[Weighted], Reals | None]


@dataclass(frozen=True)
class Metric:
    """All that is known about one metric."""

    name: str
    """In the result files."""
    title: str
    """In the report."""
    formulas: Mapping[type[Target], Formula]
    """By the kinds of target that have the metric. A kind that derives from one of them has it too."""
    scale: int = 100
    """100 where the report shows it in percent, or else 1."""
    less_is_better: bool = False
    range: tuple[float, float] = (0.0, 1.0)
    chance: Callable[[Target], float] | None = None
    """What guessing scores, where that does not depend on who the queries are."""
    trials: Callable[[Weighted], Trials] | None = None
    """A plain share has these, and with them Wilson's interval."""
    interval: Bounds = bounds.of_any_metric
    """The formula for the interval of any other metric."""
    is_compared: bool = False
    """Whether differences.csv has it."""
    weighs_classes_equally: bool = False
    """If so, a difference in it is only as certain as the rarest class allows."""
    terms: Callable[[Weighted], Reals] | None = None
    """If it rises with a sum over transcripts, that sum's terms. A difference is then tested by flipping signs."""

    @property
    def heading(self) -> str:
        """The title with its unit."""
        return f"{self.title} (%)" if self.scale == 100 else self.title

    @property
    def bounds(self) -> Bounds:
        """The formula for its interval."""
        return bounds.of_a_share(self.trials) if self.trials else self.interval

    @property
    def is_between_0_and_1(self) -> bool:
        return self.range == (0.0, 1.0)

    def formula_for(self, kind: type[Target]) -> Formula | None:
        """The formula for this kind of target, or for the nearest kind that it derives from."""
        return next((self.formulas[base] for base in kind.__mro__ if base in self.formulas), None)

    def value(self, kind: type[Target], answers: Weighted) -> Reals | None:
        """For each resample, the mean over seeds. None if the target or the answers lack the metric."""
        formula = self.formula_for(kind)
        values = formula(answers) if formula else None
        return None if values is None else _mean_over_seeds(values)


def _mean_over_seeds(values: Reals) -> Reals:
    return values.mean(1) if values.ndim == 2 else values


# Of two classes


def accuracy(answers: Weighted) -> Reals:
    """The share of the answers that is right."""
    tp, fp, fn, tn = answers.counts
    return ratio(tp + tn, tp + fp + fn + tn)


def precision(answers: Weighted) -> Reals:
    """The share of the positive answers that is right. Never answering positive has precision 0."""
    tp, fp, fn, _ = answers.counts
    return np.where(tp + fn > 0, np.nan_to_num(ratio(tp, tp + fp)), np.nan)


def recall(answers: Weighted) -> Reals:
    """The share of the positive transcripts that is answered positive."""
    tp, _, fn, _ = answers.counts
    return ratio(tp, tp + fn)


def specificity(answers: Weighted) -> Reals:
    """The share of the negative transcripts that is answered negative."""
    _, fp, _, tn = answers.counts
    return ratio(tn, tn + fp)


def balanced_accuracy(answers: Weighted) -> Reals:
    """The mean of the two classes' recall."""
    return (recall(answers) + specificity(answers)) / 2


def f1(answers: Weighted) -> Reals:
    """The harmonic mean of precision and recall."""
    tp, fp, fn, _ = answers.counts
    return np.where(tp + fn > 0, ratio(2 * tp, 2 * tp + fp + fn), np.nan)


def macro_f1(answers: Weighted) -> Reals:
    """The mean of the two classes' F1."""
    tp, fp, fn, tn = answers.counts
    has_both_classes = (tp + fn > 0) & (tn + fp > 0)
    return np.where(has_both_classes, ratio(tp, 2 * tp + fp + fn) + ratio(tn, 2 * tn + fp + fn), np.nan)


def area(answers: Weighted) -> Reals:
    """The area under the ROC curve."""
    return auroc(answers.truth, answers.scores, answers.weights)


def area_within_folds(answers: Weighted) -> Reals | None:
    """The area under the ROC curve over pairs from one fold, for answers that were cross-validated."""
    if answers.folds is None:
        return None
    return auroc_within(answers.folds, answers.truth, answers.scores, answers.weights)


def brier(answers: Weighted) -> Reals | None:
    """The mean squared error of the probability, for answers that have one."""
    if answers.probabilities is None:
        return None
    squared_errors = np.square(answers.probabilities - answers.truth[:, None]).mean(1)
    return answers.weights @ squared_errors / answers.weights.sum(1)


# Of many classes


def share_right(answers: Weighted) -> Reals:
    """Accuracy, for any number of classes."""
    return ratio(answers.weights @ answers.right, answers.weights.sum(1))


def mean_over_classes(of_two_classes: Formula) -> Formula:
    """The formula that takes each class against the rest. Its mean is NaN where a class is absent."""

    def formula(answers: Weighted) -> Reals | None:
        by_class = []
        for one_class in answers.each_class:
            values = of_two_classes(one_class)
            if values is None:
                return None
            by_class.append(_mean_over_seeds(values))
        return np.asarray(np.mean(by_class, 0))

    return formula


# Of a number


def rmse(answers: Weighted) -> Reals:
    """The root of the mean squared error."""
    return np.sqrt(answers.shares @ answers.errors**2)


def mae(answers: Weighted) -> Reals:
    """The mean absolute error."""
    return answers.shares @ np.abs(answers.errors).mean(1)


def correlation(answers: Weighted) -> Reals:
    """Pearson's r of estimate and truth. It is NaN where either is constant, but for rounding."""
    shares = answers.shares
    estimates = answers.scores - answers.scores.mean(0)
    truth = (answers.truth - answers.truth.mean())[:, None]
    rounding = 1e-12 * np.square(answers.truth).mean()

    def variance(values: Reals) -> Reals:
        spread = shares @ np.square(values) - np.square(shares @ values)
        return np.where(spread > rounding, spread, 0)

    covariance = shares @ (estimates * truth) - (shares @ estimates) * (shares @ truth)
    return ratio(covariance, np.sqrt(variance(estimates) * variance(truth))).clip(-1, 1)


# The trials of the plain shares


def _transcripts(answers: Weighted) -> Trials:
    return Trials(np.ones(len(answers.truth), bool), len(answers.truth))


def _positives(answers: Weighted) -> Trials:
    return Trials(answers.truth, float(answers.truth.sum()))


def _negatives(answers: Weighted) -> Trials:
    return Trials(~answers.truth, float((~answers.truth).sum()))


def _positive_answers(answers: Weighted) -> Trials:
    return Trials(np.ones_like(answers.truth), float(answers.said.sum(0).mean()))


# The terms of the sums over transcripts


def _right(answers: Weighted) -> Reals:
    return answers.right


def _right_by_class_size(answers: Weighted) -> Reals:
    _, classes, sizes = np.unique(answers.truth, return_inverse=True, return_counts=True)
    return answers.right * len(answers.truth) / sizes[classes]


def _errors_in_sds(answers: Weighted) -> Reals:
    return np.abs(answers.errors) / (answers.truth.std() or 1)


def _squared_errors(answers: Weighted) -> Reals:
    return np.square(_errors_in_sds(answers)).mean(1)


def _absolute_errors(answers: Weighted) -> Reals:
    return _errors_in_sds(answers).mean(1)


METRIC_TABLE = (
    Metric(
        "accuracy",
        "Accuracy",
        {TwoClasses: accuracy, ManyClasses: share_right},
        trials=_transcripts,
        is_compared=True,
        terms=_right,
    ),
    Metric("precision", "Precision", {TwoClasses: precision}, trials=_positive_answers),
    Metric("recall", "Recall", {TwoClasses: recall}, trials=_positives),
    Metric("f1", "F1", {TwoClasses: f1}, interval=bounds.of_f1),
    Metric(
        "balanced_accuracy",
        "Balanced accuracy",
        {TwoClasses: balanced_accuracy, ManyClasses: mean_over_classes(recall)},
        chance=lambda target: 1 / len(target.labels),
        interval=bounds.of_balanced_accuracy,
        is_compared=True,
        weighs_classes_equally=True,
        terms=_right_by_class_size,
    ),
    Metric(
        "auroc",
        "AUROC",
        {TwoClasses: area, ManyClasses: mean_over_classes(area)},
        scale=1,
        chance=lambda target: 0.5,
        interval=bounds.of_an_area,
        is_compared=True,
        weighs_classes_equally=True,
    ),
    Metric("sensitivity", "Sensitivity", {TwoClasses: recall}, trials=_positives),
    Metric("specificity", "Specificity", {TwoClasses: specificity}, trials=_negatives),
    Metric(
        "macro_f1", "Macro-F1", {TwoClasses: macro_f1, ManyClasses: mean_over_classes(f1)}, interval=bounds.of_macro_f1
    ),
    Metric(
        "auroc_within_folds",
        "AUROC within folds",
        {TwoClasses: area_within_folds, ManyClasses: mean_over_classes(area_within_folds)},
        scale=1,
        interval=bounds.of_an_area,
    ),
    Metric("brier", "Brier score", {TwoClasses: brier}, scale=1, less_is_better=True, interval=bounds.of_a_loss),
    Metric(
        "rmse",
        "RMSE",
        {Quantity: rmse},
        scale=1,
        less_is_better=True,
        range=(0.0, math.inf),
        interval=bounds.of_an_error(power=2),
        is_compared=True,
        terms=_squared_errors,
    ),
    Metric(
        "mae",
        "MAE",
        {Quantity: mae},
        scale=1,
        less_is_better=True,
        range=(0.0, math.inf),
        interval=bounds.of_an_error(power=1),
        is_compared=True,
        terms=_absolute_errors,
    ),
    Metric(
        "r",
        "r",
        {Quantity: correlation},
        scale=1,
        range=(-1.0, 1.0),
        chance=lambda target: 0,
        interval=bounds.of_a_correlation,
        is_compared=True,
    ),
)

# The result files follow the table's order, but for these, which come first. A new metric need not be named here.
USUAL_METRICS = ("accuracy", "precision", "recall", "f1", "balanced_accuracy", "auroc", "sensitivity", "specificity")
_FIRST_ROWS: dict[type, tuple[str, ...]] = {ManyClasses: ("accuracy", "balanced_accuracy", "macro_f1")}
_FIRST_COLUMNS_OF_RUNS: dict[type, tuple[str, ...]] = {
    Classes: (*USUAL_METRICS, *Counts._fields, "brier", "auroc_within_folds", "macro_f1")
}


def metric_named(name: str) -> Metric:
    """The table's row for a name in the result files."""
    return {metric.name: metric for metric in METRIC_TABLE}[name]


def _names(kind: type[Target], first: Mapping[type, tuple[str, ...]]) -> list[str]:
    """The names that come first for this kind of target, and then those of its other metrics."""
    names = [name for base in kind.__mro__ for name in first.get(base, ())]
    names += [metric.name for metric in METRIC_TABLE if metric.formula_for(kind)]
    return list(dict.fromkeys(names))


def metrics_of(kind: type[Target]) -> list[Metric]:
    """The metrics of a kind of target, in the order of the result files."""
    by_name = {metric.name: metric for metric in METRIC_TABLE}
    return [by_name[name] for name in _names(kind, _FIRST_ROWS)]


def compared_metrics(kind: type[Target]) -> tuple[str, ...]:
    """The names of the metrics in which two methods are compared."""
    return tuple(metric.name for metric in metrics_of(kind) if metric.is_compared)


def columns_of_runs(kind: type[Target]) -> list[str]:
    """The columns of runs.csv that hold a seed's figures."""
    return _names(kind, _FIRST_COLUMNS_OF_RUNS)


def chance_levels(target: Target) -> dict[str, float]:
    """What guessing scores, by the name of each of the target's metrics for which that is known."""
    return {metric.name: metric.chance(target) for metric in metrics_of(type(target)) if metric.chance}
