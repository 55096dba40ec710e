"""Tests over participants, and the paper's tests over seeds."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.evaluation.weighted import Reals

ALPHA = 0.05
FLIPS = 20_000
AT_ONCE = 200
EXACT_UP_TO = 14  # participants who differ; 2**14 patterns are fewer than FLIPS
RARE = 8  # people in a class; up to this many, SciPy's own test is exact where there are no ties


def sign_flip(differences: Reals, participants: Sequence[str]) -> float:
    """Two-sided p for a paired difference. A participant's visits are not independent, so they flip together."""
    _, person = np.unique(participants, return_inverse=True)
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
