"""How far one method lies from another on the same queries, with a paired interval and a test over participants."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from da4icl.evaluation.bounds import (
    SHARED_TRAINING,
    SHARED_TRAINING_OF_ANSWERS,
    UNKNOWN,
    as_students,
    freedom_over_classes,
    wilson_at,
)
from da4icl.evaluation.intervals import Figure, Z
from da4icl.evaluation.metrics import compared_metrics, metric_named
from da4icl.evaluation.sample import Measured, Rows, Sample
from da4icl.evaluation.significance import ALPHA, holm, p_of, seed_tests, sign_flip, z_of


class Difference(NamedTuple):
    """One method's metric less another's, with a paired 95% interval and a p that is not corrected.

    The interval and the p are NaN where they would rest on one person.
    """

    difference: float
    ci_low: float
    ci_high: float
    p: float


Z_RANGE = (1e-3, 8.0)  # where a p is sought: from 0.999 down to 1e-15
COLUMNS = ["method", "reference", "metric", *Difference._fields, "p_holm", "n", "n_participants"]
ACCURACY_COLUMNS = ["method", "reference", "difference", "p", "p_holm", "p_t", "p_wilcoxon"]


def is_clear_gain(metric: str, found: Difference) -> bool:
    """Whether a difference's whole interval lies on the better side of 0."""
    return bool(found.ci_high < 0 if metric_named(metric).less_is_better else found.ci_low > 0)


def standing(metric: str, found: Difference, picked_from: int = 1) -> str:
    """Whether the first method is `better` or `worse` beyond chance, or else `unclear`.

    The best of several is apt to lead by luck, so its p must be smaller by their number (Bonferroni's correction).
    """
    if is_clear_gain(metric, found):
        return "better" if found.p < ALPHA / picked_from else "unclear"
    return "worse" if found.p < ALPHA and (found.ci_low > 0 or found.ci_high < 0) else "unclear"


def _inflation(ours: Figure, theirs: Figure) -> float:
    """By what factor cross-validation widens the variance of a difference."""
    counts_answers = ours.metric.terms and ours.metric.is_between_0_and_1
    # The share of several draws that get a person right varies as a score does.
    has_draws = ours.estimate.answers.has_draws or theirs.estimate.answers.has_draws
    factor = SHARED_TRAINING_OF_ANSWERS if counts_answers and not has_draws else SHARED_TRAINING
    return max(ours.estimate.inflation(factor), theirs.estimate.inflation(factor))


def _freedom(figure: Figure) -> float:
    """The degrees of freedom of the variance of a difference in this figure. With none, there is no test."""
    if figure.metric.weighs_classes_equally:
        return freedom_over_classes(figure.estimate)
    return len(figure.influences) - 1


def _room(figure: Figure, z: float) -> float:
    """Two methods that agree on everyone leave room for as many exceptions as none among this many people would."""
    estimate = figure.estimate
    _, room = wilson_at(0, estimate.people(), z)
    if not figure.metric.weighs_classes_equally:
        return room
    sizes = [estimate.people(members) for members in estimate.classes]
    _, in_rarest_class = wilson_at(0, min(sizes), z)
    return max(room, in_rarest_class / len(sizes))


def _reaches(ours: Figure, theirs: Figure, z: float) -> tuple[float, float]:
    """How far below and above our figure less theirs the truth may lie. It starts from Student's interval."""
    per_deviation = as_students(z, _freedom(ours)) * math.sqrt(_inflation(ours, theirs))
    reach = per_deviation * float(np.linalg.norm(ours.influences - theirs.influences))
    if ours.metric.is_between_0_and_1:
        room = _room(ours, z)
        reach = max(math.hypot(reach, room / 2), room)
        return reach, reach
    if not reach > 0:
        return UNKNOWN
    # Errors and correlations are skewed. So each side stretches as the two figures' own intervals do on that side.
    unstretched = per_deviation * math.sqrt(ours.estimate.variance + theirs.estimate.variance)
    our_low, our_high = (end - ours.estimate.value for end in ours.interval(z))
    their_low, their_high = (end - theirs.estimate.value for end in theirs.interval(z))
    below, above = math.hypot(our_low, their_high), math.hypot(our_high, their_low)
    return reach * max(below / unstretched, 1), reach * max(above / unstretched, 1)


def _p_of_interval(gap: float, ours: Figure, theirs: Figure) -> float:
    """One less the level at which the interval of the difference just reaches 0."""
    from scipy.optimize import brentq

    def beyond_zero(z: float) -> float:
        below, above = _reaches(ours, theirs, z)
        return (below if gap > 0 else above) - abs(gap)

    least, most = Z_RANGE
    if math.isnan(beyond_zero(most)):
        return math.nan
    if beyond_zero(least) >= 0:
        return 1.0
    return p_of(most if beyond_zero(most) <= 0 else brentq(beyond_zero, least, most))


def _p_of_flips(sample: Sample, ours: Measured, theirs: Measured, metric: str) -> float:
    """The p of the sign-flip test. Under cross-validation, its normal deviate shrinks as the interval widens."""
    p = sign_flip(ours.answers.terms()[metric] - theirs.answers.terms()[metric], sample.people)
    inflation = _inflation(ours.figures[metric], theirs.figures[metric])
    return p if inflation == 1 else p_of(z_of(p) / math.sqrt(inflation))


def _p_of_difference(sample: Sample, ours: Measured, theirs: Measured, metric: str, gap: float) -> float:
    """A sum over transcripts is tested by flipping participants' signs, and any other metric by its interval."""
    figure, their_figure = ours.figures[metric], theirs.figures[metric]
    if not figure.metric.terms:
        return _p_of_interval(gap, figure, their_figure)
    p = _p_of_flips(sample, ours, theirs, metric)
    if figure.metric.weighs_classes_equally and len({members.sum() for members in figure.estimate.classes}) > 1:
        # Methods that favour different classes can agree by chance on all of a rare one. The flips then see only the
        # difference in the other classes, which the rare one would have cancelled.
        return max(p, _p_of_interval(gap, figure, their_figure))
    return p


def difference(sample: Sample, ours: Measured, theirs: Measured, metric: str) -> Difference:
    """Our metric less theirs."""
    gap = round(ours.means[metric] - theirs.means[metric], 12)
    figures = ours.figures[metric], theirs.figures[metric]
    if math.isnan(gap) or not _freedom(figures[0]):
        return Difference(gap, math.nan, math.nan, math.nan)
    p = _p_of_difference(sample, ours, theirs, metric, gap)
    below, above = _reaches(*figures, Z)
    least, most = metric_named(metric).range
    low, high = max(gap - below, least - most), min(gap + above, most - least)
    return Difference(gap, round(low, 12), round(high, 12), p)


def add_corrected_p(rows: Rows) -> None:
    """Gives each row that has a `p` its `p_holm`. Each metric's tests are one family."""
    families = defaultdict(list)
    for row in rows:
        if not math.isnan(row["p"]):
            families[row.get("metric")].append(row)
    for family in families.values():
        for row, p in zip(family, holm([row["p"] for row in family]), strict=True):
            row["p_holm"] = p


def differences(pairs: Sequence[tuple[str, str]], sample: Sample) -> Rows:
    """A row for each pair of methods that the sample has, and each metric in which they are compared."""
    rows: Rows = []
    for method, reference in pairs:
        if method not in sample.methods or reference not in sample.methods:
            continue
        ours, theirs = sample.methods[method], sample.methods[reference]
        for metric in compared_metrics(ours.answers.kind):
            gap = difference(sample, ours, theirs, metric)
            rows.append({"method": method, "reference": reference, "metric": metric} | gap._asdict() | sample.sizes)
    add_corrected_p(rows)
    return rows


def accuracy_tests(pairs: Sequence[tuple[str, str]], sample: Sample) -> Rows:
    """For each pair that has an accuracy: its difference, tested over participants, and as in the paper over seeds."""
    rows: Rows = []
    for method, reference in pairs:
        if "accuracy" not in sample.methods[method].means:
            continue
        ours, theirs = sample.methods[method], sample.methods[reference]
        over_seeds = seed_tests(ours.answers.right.mean(0), theirs.answers.right.mean(0))
        rows.append(
            {
                "method": method,
                "reference": reference,
                "difference": round(ours.means["accuracy"] - theirs.means["accuracy"], 12),
                "p": _p_of_flips(sample, ours, theirs, "accuracy"),
                "p_t": over_seeds.t,
                "p_wilcoxon": over_seeds.wilcoxon,
            }
        )
    add_corrected_p(rows)
    return rows
