"""What coverage.py counts, and how a cell's trials become rates."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

COVERAGE = "coverage"  # the interval held the truth
WIDTH = "width"
FALSE_CLAIMS = "false claims"  # an effect was claimed where there is none
POWER = "power"  # an effect was claimed where there is one


class Outcome(NamedTuple):
    """What came of one question to one cohort."""

    subject: str
    metric: str
    rate: str
    value: float


Trial = Callable[[np.random.Generator], Iterable[Outcome]]


def of_interval(subject: str, metric: str, low: float, high: float, truth: float) -> Iterator[Outcome]:
    """An interval's coverage and width. A figure that is not defined, as where a class is absent, has neither."""
    if not math.isnan(low + high + truth):
        yield Outcome(subject, metric, COVERAGE, low <= truth <= high)
        yield Outcome(subject, metric, WIDTH, high - low)


def rates(trial: Trial, count: int, **cell: object) -> pd.DataFrame:
    """The mean of each outcome over this many trials. A cell's draws depend on its name alone."""
    random = np.random.default_rng(crc32(repr(cell).encode()))
    values = defaultdict(list)
    for _ in range(count):
        for *question, value in trial(random):
            values[tuple(question)].append(value)
    rows = [(*question, np.mean(outcomes), len(outcomes)) for question, outcomes in values.items()]
    return pd.DataFrame(rows, columns=[*Outcome._fields, "cohorts"]).assign(**cell)
