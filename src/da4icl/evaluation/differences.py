"""How far one method lies from another on the same queries, with a paired interval and a test over participants."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from da4icl.evaluation.intervals import Interval, Intervals, Z, wilson
from da4icl.evaluation.metrics import compared_metrics, metric_named
from da4icl.evaluation.sample import Measured, Rows, Sample
from da4icl.evaluation.significance import holm, seed_tests, sign_flip, t_test
from da4icl.evaluation.weighted import Reals


class Difference(NamedTuple):
    """One method's metric less another's, with a paired 95% interval and a p that is not corrected."""

    difference: float
    ci_low: float
    ci_high: float
    p: float


COLUMNS = ["method", "reference", "metric", *Difference._fields, "p_holm", "n", "n_participants"]
ACCURACY_COLUMNS = ["method", "reference", "difference", "p", "p_holm", "p_t", "p_wilcoxon"]


def is_clear_gain(metric: str, found: Difference) -> bool:
    """Whether a difference's whole interval lies on the better side of 0."""
    return bool(found.ci_high < 0 if metric_named(metric).less_is_better else found.ci_low > 0)


def _uncertainty(metric: str, gap: float, resampled_gaps: Reals, intervals: Intervals) -> tuple[Interval, float]:
    """The interval of a difference, and its standard error."""
    people = intervals.people
    if interval := intervals.percentiles(resampled_gaps):
        return interval, float(np.nanstd(resampled_gaps, ddof=1)) * math.sqrt(people / (people - 1))
    # Every resample agrees, which leaves room for as many exceptions as none among this many people would.
    _, room = wilson(0, people)
    if not metric_named(metric).is_between_0_and_1:
        room = math.nan
    low, high = np.clip([gap - room, gap + room], -1, 1)
    return (float(low), float(high)), room / Z


def difference(sample: Sample, ours: Measured, theirs: Measured, metric: str) -> Difference:
    """Our metric less theirs.

    A sum over transcripts is tested by flipping participants' signs, and any other metric by t on the bootstrap's SE.
    """
    gap = round(ours.means[metric] - theirs.means[metric], 12)
    if math.isnan(gap):
        return Difference(math.nan, math.nan, math.nan, math.nan)
    resampled_gaps = ours.resampled[metric] - theirs.resampled[metric]
    (low, high), standard_error = _uncertainty(metric, gap, resampled_gaps, sample.intervals)
    our_terms = ours.answers.terms()
    if metric in our_terms:
        p = sign_flip(our_terms[metric] - theirs.answers.terms()[metric], sample.people)
    else:
        p = t_test(gap, standard_error, sample.intervals.people)
    return Difference(gap, round(low, 12), round(high, 12), p)


def _add_corrected_p(rows: Rows) -> None:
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
    _add_corrected_p(rows)
    return rows


def accuracy_tests(pairs: Sequence[tuple[str, str]], sample: Sample) -> Rows:
    """For each pair that has an accuracy: its difference, tested over participants, and as in the paper over seeds."""
    rows: Rows = []
    for method, reference in pairs:
        if "accuracy" not in sample.methods[method].means:
            continue
        ours, theirs = sample.methods[method].answers.right, sample.methods[reference].answers.right
        gaps = ours.mean(1) - theirs.mean(1)
        over_seeds = seed_tests(ours.mean(0), theirs.mean(0))
        rows.append(
            {
                "method": method,
                "reference": reference,
                "difference": round(float(gaps.mean()), 12),
                "p": sign_flip(gaps, sample.people),
                "p_t": over_seeds.t,
                "p_wilcoxon": over_seeds.wilcoxon,
            }
        )
    _add_corrected_p(rows)
    return rows
