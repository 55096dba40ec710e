"""How far one method or run lies from another on the same queries, with a paired interval and a test."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from da4icl.evaluation.intervals import (
    SHARED_TRAINING,
    SHARED_TRAINING_OF_ANSWERS,
    UNKNOWN,
    Estimate,
    Z,
    as_students,
    wilson,
)
from da4icl.evaluation.metrics import Reals, metric_named
from da4icl.evaluation.sample import KEYS, Rows, Sample, answers_of
from da4icl.target import Quantity, Target

ALPHA = 0.05
FLIPS = 20_000
AT_ONCE = 200
EXACT_UP_TO = 14  # participants who differ; 2**14 patterns are fewer than FLIPS
RARE = 8  # people in a class; up to this many, SciPy's own test is exact where there are no ties
Z_RANGE = (1e-3, 8.0)  # where a p is sought: from 0.999 down to 1e-15
MOVED = 1e-6  # an estimate that moves less between two runs is the same


# Tests of significance


def sign_flip(differences: Reals, person: NDArray[np.int_]) -> float:
    """Two-sided p for a paired difference. A participant's visits are not independent, so they flip together."""
    totals = np.bincount(person, differences)
    totals = totals[np.abs(totals) > 1e-9]
    people = len(totals)

    def count_as_large(patterns: NDArray[Any]) -> int:
        """How many patterns give as large a sum as was seen. Each has a 1 for a person whose sign is flipped."""
        return int((np.abs(totals.sum() - 2 * (patterns @ totals)) >= abs(totals.sum()) - 1e-9).sum())

    if people <= EXACT_UP_TO:
        every_pattern = (np.arange(2**people)[:, None] >> np.arange(people)) & 1
        return float(count_as_large(every_pattern) / 2**people)
    generator = np.random.default_rng(0)
    batches = (generator.integers(0, 2, (AT_ONCE, people), np.int8) for _ in range(FLIPS // AT_ONCE))
    return (sum(map(count_as_large, batches)) + 1) / (FLIPS + 1)


def mann_whitney(first: ArrayLike, second: ArrayLike) -> float:
    """Two-sided p of Mann and Whitney's test, which is exact for a rare class.

    With ties SciPy takes a normal approximation, in which one unusual person of a rare class is significant.
    """
    from scipy import stats

    rare, common = sorted([np.asarray(first), np.asarray(second)], key=len)
    if len(rare) > min(RARE, len(common) / 2):
        return float(stats.mannwhitneyu(first, second).pvalue)
    ranks = (2 * stats.rankdata(np.concatenate([rare, common]))).astype(int)  # doubled, since tied ones can be halves
    ways = np.zeros((len(rare) + 1, len(rare) * ranks.max() + 1))  # to pick this many people, with this sum of ranks
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    distances = np.abs(np.arange(ways.shape[1]) - len(rare) * (len(ranks) + 1))
    is_as_far = distances >= distances[ranks[: len(rare)].sum()]
    return float(ways[-1, is_as_far].sum() / ways[-1].sum())


def p_of(z: float) -> float:
    """The two-sided p of a normal deviate."""
    return math.erfc(z / math.sqrt(2))


def z_of(p: float) -> float:
    """The normal deviate that has this two-sided p."""
    return -NormalDist().inv_cdf(p / 2)


def holm(p_values: Sequence[float]) -> Reals:
    """The p-values of one family of tests, with Holm's correction."""
    order = np.argsort(p_values)
    tests_left = np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * tests_left).clip(max=1)
    return corrected


def with_holm(rows: Rows) -> Rows:
    """The rows, with a `p_holm` added to each that has a `p`. Each metric's tests are one family."""
    families = defaultdict(list)
    for row in rows:
        if not math.isnan(row["p"]):
            families[row.get("metric")].append(row)
    for family in families.values():
        for row, p in zip(family, holm([row["p"] for row in family]), strict=True):
            row["p_holm"] = p
    return rows


FEWEST_SEEDS = 8  # for the paper's †. With n seeds, Wilcoxon's p is at least 2 / 2ⁿ.


class SeedTests(NamedTuple):
    """A mean difference over seeds, and its two p-values. Those are NaN where it is the same for every seed."""

    difference: float
    t: float
    wilcoxon: float

    @property
    def wins(self) -> bool:
        """Whether the difference earns the paper's †."""
        return self.difference > 0 and self.t < 0.005 and self.wilcoxon < 0.01


def seed_tests(ours: Reals, theirs: Reals) -> SeedTests:
    """The t test and Wilcoxon's, paired over the seeds that both methods have."""
    seeds = min(len(ours), len(theirs))
    differences = np.round(ours[:seeds] - theirs[:seeds], 12)  # so that equal differences tie
    mean = float(differences.mean())
    if np.isnan(differences).any() or np.ptp(differences) == 0:
        return SeedTests(mean, math.nan, math.nan)

    from scipy import stats  # slow to import, and most studies never get here

    return SeedTests(mean, float(stats.ttest_1samp(differences, 0).pvalue), float(stats.wilcoxon(differences).pvalue))


# Two methods


class Difference(NamedTuple):
    """One method's metric less another's, with a paired 95% interval and a p that is not corrected.

    The interval and the p are NaN where they would rest on one person.
    """

    difference: float
    ci_low: float
    ci_high: float
    p: float


DIFFERENCE_COLUMNS = ["method", "reference", "metric", *Difference._fields, "p_holm", "n", "n_participants"]
ACCURACY_COLUMNS = ["method", "reference", "difference", "p", "p_holm", "p_t", "p_wilcoxon"]


def standing(metric: str, found: Difference, picked_from: int = 1) -> str:
    """Whether the first method is `better` or `worse` beyond chance, or else `unclear`.

    The best of several is apt to be ahead by luck, so its p must be smaller by their number (Bonferroni's correction).
    """
    is_clear_gain = found.ci_high < 0 if metric_named(metric).less_is_better else found.ci_low > 0
    if is_clear_gain:
        return "better" if found.p < ALPHA / picked_from else "unclear"
    return "worse" if found.p < ALPHA and (found.ci_low > 0 or found.ci_high < 0) else "unclear"


def _inflation(ours: Estimate, theirs: Estimate) -> float:
    """By what factor cross-validation widens the variance of a difference."""
    counts_answers = ours.metric.terms and ours.metric.range == (0, 1)
    # The share of several repeats that get a person right varies as a score does.
    has_repeats = ours.answers.has_repeats or theirs.answers.has_repeats
    factor = SHARED_TRAINING_OF_ANSWERS if counts_answers and not has_repeats else SHARED_TRAINING
    return max(ours.inflation(factor), theirs.inflation(factor))


def _freedom(estimate: Estimate) -> float:
    """The degrees of freedom of the variance of a difference in this metric. With none, there is no test.

    For a mean over classes this is Welch and Satterthwaite's formula, which gives little more than a rare class has
    alone. It takes the classes' sizes and not their variances, since a few people who agree by chance would then count
    for nothing.
    """
    if not estimate.metric.weighs_classes_equally:
        return len(estimate.influences) - 1
    sizes = [len(np.unique(estimate.person[members])) for members in estimate.classes]
    if min(sizes) < 2:
        return 0.0
    return sum(1 / size for size in sizes) ** 2 / sum(1 / size**2 / (size - 1) for size in sizes)


def _room(estimate: Estimate, z: float) -> float:
    """Two methods that agree on everyone leave room for as many exceptions as none among this many people would."""
    _, room = wilson(0, estimate.people(), z)
    if not estimate.metric.weighs_classes_equally:
        return room
    sizes = [estimate.people(members) for members in estimate.classes]
    _, in_rarest_class = wilson(0, min(sizes), z)
    return max(room, in_rarest_class / len(sizes))


def _reaches(ours: Estimate, theirs: Estimate, z: float) -> tuple[float, float]:
    """How far below and above our estimate less theirs the truth may lie. It starts from Student's interval."""
    per_deviation = as_students(z, _freedom(ours)) * math.sqrt(_inflation(ours, theirs))
    reach = per_deviation * float(np.linalg.norm(ours.influences - theirs.influences))
    if ours.metric.range == (0, 1):
        room = _room(ours, z)
        reach = max(math.hypot(reach, room / 2), room)
        return reach, reach
    if not reach > 0:
        return UNKNOWN
    # Errors and correlations are skewed. So each side stretches as the two estimates' own intervals do on that side.
    unstretched = per_deviation * math.sqrt(ours.variance + theirs.variance)
    our_low, our_high = (end - ours.value for end in ours.interval(z))
    their_low, their_high = (end - theirs.value for end in theirs.interval(z))
    below, above = math.hypot(our_low, their_high), math.hypot(our_high, their_low)
    return reach * max(below / unstretched, 1), reach * max(above / unstretched, 1)


def _p_of_interval(gap: float, ours: Estimate, theirs: Estimate) -> float:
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


def _p_of_difference(gap: float, ours: Estimate, theirs: Estimate) -> float:
    """A sum over transcripts is tested by flipping participants' signs, and any other metric by its interval."""
    terms = ours.metric.terms
    if not terms:
        return _p_of_interval(gap, ours, theirs)
    p = sign_flip(terms(ours.answers) - terms(theirs.answers), ours.person)
    if (inflation := _inflation(ours, theirs)) > 1:  # the test's normal deviate shrinks as the interval widens
        p = p_of(z_of(p) / math.sqrt(inflation))
    if ours.metric.weighs_classes_equally and len({members.sum() for members in ours.classes}) > 1:
        # Methods that favour different classes can agree by chance on all of a rare one. The flips then see only the
        # difference in the other classes, which the rare one would have cancelled.
        return max(p, _p_of_interval(gap, ours, theirs))
    return p


def difference(ours: Estimate, theirs: Estimate) -> Difference:
    """Our estimate less theirs. Both are of one metric, on the same queries."""
    gap = round(ours.value - theirs.value, 12)
    if math.isnan(gap) or not _freedom(ours):
        return Difference(gap, math.nan, math.nan, math.nan)
    below, above = _reaches(ours, theirs, Z)
    least, most = ours.metric.range
    low, high = max(gap - below, least - most), min(gap + above, most - least)
    return Difference(gap, round(low, 12), round(high, 12), _p_of_difference(gap, ours, theirs))


def differences(sample: Sample, pairs: Sequence[tuple[str, str]]) -> Rows:
    """A row for each pair of methods that the sample has, and each metric in which they are compared."""
    rows: Rows = []
    for method, reference in pairs:
        both = sample.having(method, reference)
        if both is None:
            continue
        for metric, ours in both.estimates[method].items():
            if ours.metric.is_compared:
                gap = difference(ours, both.estimates[reference][metric])._asdict()
                rows.append({"method": method, "reference": reference, "metric": metric} | gap | both.sizes)
    return with_holm(rows)


def accuracy_tests(sample: Sample, pairs: Sequence[tuple[str, str]]) -> Rows:
    """For each pair that has an accuracy: its difference, tested over participants, and as in the paper over seeds."""
    rows: Rows = []
    for method, reference in pairs:
        if "accuracy" not in sample.estimates[method]:
            continue
        ours, theirs = sample.estimates[method]["accuracy"], sample.estimates[reference]["accuracy"]
        gap = round(ours.value - theirs.value, 12)
        over_seeds = seed_tests(ours.by_seed, theirs.by_seed)
        tests = {"p": _p_of_difference(gap, ours, theirs), "p_t": over_seeds.t, "p_wilcoxon": over_seeds.wilcoxon}
        rows.append({"method": method, "reference": reference, "difference": gap} | tests)
    return with_holm(rows)


# Two runs


class Side(NamedTuple):
    """One of the two runs."""

    predictions: pd.DataFrame
    target: Target


def _truths(side: Side) -> pd.DataFrame:
    return side.predictions.drop_duplicates(KEYS)[[*KEYS, "label"]]


def common_queries(before: Side, after: Side, people: pd.DataFrame) -> pd.DataFrame:
    """The queries that have a label, and the same one in both runs."""
    return _truths(before).dropna().merge(_truths(after).dropna()).merge(people, on=KEYS)


def metric_changes(before: Side, after: Side, queries: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """Each method's metrics in both runs. Each difference is the later run's less the earlier one's."""
    rows: Rows = []
    for corpus, in_corpus in queries.groupby("corpus", sort=False):
        answers = {}
        for letter, side in {"A": before, "B": after}.items():
            by_method = side.predictions[side.predictions["corpus"] == corpus].groupby("method")
            for name in methods:
                answers[f"{letter} {name}"] = answers_of(by_method.get_group(name), in_corpus, side.target)
        sample = Sample(in_corpus, answers)
        for row in differences(sample, [(f"B {name}", f"A {name}") for name in methods]):
            a, b = (sample.estimates[row[column]][row["metric"]].value for column in ("reference", "method"))
            rows.append(row | {"corpus": corpus, "method": row["method"].removeprefix("B "), "a": a, "b": b})
    columns = ["corpus", "method", "metric", "a", "b", *Difference._fields, "p_holm", "n", "n_participants"]
    return pd.DataFrame(rows, columns=columns)


def is_unchanged(method: str, before: Side, after: Side) -> bool:
    """Whether every score and answer of the method is the same in both runs."""

    def scores(side: Side) -> pd.DataFrame:
        rows = side.predictions[side.predictions["method"] == method].set_index([*KEYS, "seed"])
        return rows[["predicted", "margin", *side.target.score_columns]].sort_index()

    return bool(scores(before).equals(scores(after)))


def usual_answers(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    """For each query and method, the answer that stands for all its seeds: the commonest, or the mean estimate."""
    keys = [*KEYS, "method"]
    if isinstance(target, Quantity):
        return predictions.groupby(keys)["predicted"].mean().reset_index()
    counts = predictions.groupby([*keys, "predicted"]).size().sort_values(ascending=False, kind="stable")
    return counts.reset_index().drop_duplicates(keys)[[*keys, "predicted"]]


def answer_changes(before: Side, after: Side) -> pd.DataFrame:
    """The queries, labelled or not, whose usual answer differs. Of estimates, the largest moves come first."""
    earlier = usual_answers(*before).rename(columns={"predicted": "a"})
    later = usual_answers(*after).rename(columns={"predicted": "b"})
    both = earlier.merge(later).merge(_truths(after))[[*KEYS, "method", "label", "a", "b"]]
    both = both.sort_values(["method", *KEYS])
    if not isinstance(after.target, Quantity):
        return both[both["a"] != both["b"]]
    moves = (both["b"] - both["a"]).abs().sort_values(ascending=False, kind="stable")
    return both.loc[moves.index[moves > MOVED]]
