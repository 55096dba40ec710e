"""Diagnostic accuracy of two classes: the 2×2 table, likelihood ratios, predictive values and calibration."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from da4icl.evaluation.intervals import SHARED_TRAINING, Estimate, Z
from da4icl.evaluation.metrics import Counts, Reals
from da4icl.evaluation.sample import Rows, Sample, median_repeat

ENDS = ("", "_low", "_high")
FIGURES = ("sensitivity", "specificity", "ppv", "npv", "lr_positive", "lr_negative")
CALIBRATION = ("calibration_slope", "calibration_intercept")
COLUMNS = ["method", "prevalence", *(name + end for name in (*FIGURES, *CALIBRATION) for end in ENDS), *Counts._fields]
SUREST = 1e-12  # keeps the log-odds of 0 and 1 finite


class Bounded(NamedTuple):
    """A figure with its 95% interval."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        return cls(estimate.value, *estimate.interval())

    @property
    def complement(self) -> "Bounded":
        return Bounded(1 - self.value, 1 - self.high, 1 - self.low)


def _lowest_ratio(top: Bounded, bottom: Bounded) -> float:
    """The smallest r at which the interval of top − r · bottom reaches 0."""
    product = top.value * bottom.value
    of_top = top.low * (2 * top.value - top.low)
    of_bottom = bottom.high * (2 * bottom.value - bottom.high)
    return of_top / (product + math.sqrt(max(product**2 - of_top * of_bottom, 0))) if of_top > 1e-12 else 0.0


def ratio_of_shares(top: Bounded, bottom: Bounded) -> Bounded:
    """The ratio of two independent shares, with an interval from their own (MOVER-R; Donner and Zou, 2012).

    Unlike the usual interval on the log scale, it needs no correction where a share is 0.
    """
    if math.isnan(top.value + bottom.value):
        return Bounded()
    with np.errstate(divide="ignore", invalid="ignore"):
        value, high = np.divide([top.value, 1], [bottom.value, _lowest_ratio(bottom, top)]).tolist()
    return Bounded(value, _lowest_ratio(top, bottom), high)


def _probability_after(ratio: Bounded, prevalence: float) -> Bounded:
    """The probability of the positive class after a result with this likelihood ratio."""
    odds = (end * prevalence / (1 - prevalence) if prevalence < 1 else math.nan for end in ratio)
    return Bounded(*(1 - 1 / (1 + end) for end in odds))


def diagnostic_figures(estimates: Mapping[str, Estimate], prevalence: float) -> dict[str, Bounded]:
    """Each of `FIGURES`, from one method's estimates."""
    sensitivity, specificity = Bounded.of(estimates["sensitivity"]), Bounded.of(estimates["specificity"])
    positive = ratio_of_shares(sensitivity, specificity.complement)
    negative = ratio_of_shares(sensitivity.complement, specificity)
    ppv, npv = _probability_after(positive, prevalence), _probability_after(negative, prevalence).complement
    return dict(zip(FIGURES, (sensitivity, specificity, ppv, npv, positive, negative), strict=True))


def _overlap(log_odds: Reals, truth: NDArray[np.bool_]) -> bool:
    """Whether no threshold separates the classes, without which a logistic regression has no finite slope."""
    if truth.all() or not truth.any():
        return False
    return bool(log_odds[truth].min() < log_odds[~truth].max() and log_odds[~truth].min() < log_odds[truth].max())


def _loss(log_odds: Reals, truth: NDArray[np.bool_]) -> float:
    return float(np.logaddexp(0, np.where(truth, -log_odds, log_odds)).sum())


def _profile_interval(own: Reals, other: Reals, truth: NDArray[np.bool_], weight: float, rise: float) -> Bounded:
    """The weights of the column `own` at which the least loss, over those of `other`, rises by no more than this."""
    from scipy.optimize import brentq, minimize_scalar

    def least_loss(fixed: float) -> float:
        return float(minimize_scalar(lambda free: _loss(fixed * own + free * other, truth)).fun)

    limit = least_loss(weight) + rise

    def end(direction: int) -> float:
        reach = 1.0
        while least_loss(weight + direction * reach) < limit:
            reach *= 2
        return float(brentq(lambda fixed: least_loss(fixed) - limit, weight, weight + direction * reach))

    return Bounded(weight, end(-1), end(1))


def calibration_line(estimate: Estimate) -> dict[str, Bounded]:
    """The slope and intercept of a logistic regression of the truth on the predicted log-odds, over all seeds.

    The intervals are by profile likelihood, since near separation a symmetric one reaches negative slopes. They widen
    for repeated visits, or by as much as the sandwich variance over participants exceeds the regression's own.
    """
    from scipy.special import expit, logit
    from sklearn.linear_model import LogisticRegression

    answers = estimate.answers
    if answers.probabilities is None:
        return {}
    seeds = answers.probabilities.shape[1]
    log_odds = logit(answers.probabilities.clip(SUREST, 1 - SUREST)).ravel()
    truth = np.repeat(answers.truth, seeds)
    if not _overlap(log_odds, truth):
        return {}
    rows = np.c_[log_odds, np.ones(len(truth))]
    regression = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    (weights,) = regression.fit(rows, truth).coef_
    fitted = expit(rows @ weights)
    covariance = np.linalg.pinv(rows.T * (fitted * (1 - fitted)) @ rows / seeds)
    by_person = np.zeros((estimate.person.max() + 1, 2))
    np.add.at(by_person, np.repeat(estimate.person, seeds), rows * (truth - fitted)[:, None] / seeds)
    visits_a_person = len(answers.truth) / estimate.people()  # 1 where each is as good as a new person
    excess = np.maximum(np.square(by_person @ covariance).sum(0) / covariance.diagonal(), visits_a_person)
    rises = Z**2 / 2 * seeds * excess * estimate.inflation(SHARED_TRAINING)
    return {
        name: _profile_interval(rows[:, place], rows[:, 1 - place], truth, weights[place], rises[place])
        for place, name in enumerate(CALIBRATION)
    }


def diagnostic_accuracy(sample: Sample, methods: Sequence[str], prevalences: Sequence[float]) -> Rows:
    """A row for each of these methods that the sample has, at the sample's own prevalence and then at the others."""
    rows: Rows = []
    for method in methods:
        estimates = sample.partial.get(method, sample).estimates.get(method)
        if estimates is None:
            continue
        accuracy = estimates["accuracy"]
        seed = median_repeat(estimates)
        counts = {name: round(count[0, seed]) for name, count in accuracy.answers.counts._asdict().items()}
        calibration = calibration_line(accuracy)
        own_prevalence = float(sample.answers[methods[0]].truth.mean())
        for prevalence in dict.fromkeys([own_prevalence, *prevalences]):
            figures = diagnostic_figures(estimates, prevalence) | calibration
            cells = {name + end: value for name in figures for end, value in zip(ENDS, figures[name], strict=True)}
            rows.append({"method": method, "prevalence": prevalence} | cells | counts)
    return rows
