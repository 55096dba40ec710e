"""The rows of the tables of statistics, with the columns that a report reads. docs/reference.md explains each."""

from typing import Any, NamedTuple, TypeVar

import pandas as pd


class MetricRow(NamedTuple):
    """A row of `metrics` or `subgroups`."""

    metric: str
    mean: float
    sd: float
    ci_low: float
    ci_high: float
    n: int
    n_participants: int


class DifferenceRow(NamedTuple):
    """A row of `differences`."""

    method: str
    reference: str
    metric: str
    difference: float
    ci_low: float
    ci_high: float
    p_holm: float


class ComparisonRow(NamedTuple):
    """A row of `comparisons`, which are of accuracy."""

    method: str
    reference: str
    difference: float
    p: float
    p_holm: float
    p_t: float
    p_wilcoxon: float


class ConfoundRow(NamedTuple):
    """A row of `confounds`."""

    baseline: str
    covariate: Any  # the name of one that stands alone, or else a missing value
    metric: str
    mean: float
    mean_low: float
    mean_high: float
    best: str
    difference: float
    ci_low: float
    ci_high: float
    p: float  # NaN where no test is possible
    confound: bool
    standing: str  # of the best method against it: better, unclear or worse
    as_good: bool
    n_methods: int  # from which the best was picked

    @property
    def is_one_covariate(self) -> bool:
        return isinstance(self.covariate, str)


class AddedRow(NamedTuple):
    """A row of `added`."""

    method: str
    metric: str
    covariates: float
    together: float
    difference: float
    ci_low: float
    ci_high: float
    p: float
    p_holm: float
    adds: bool


Row = TypeVar("Row", MetricRow, DifferenceRow, ComparisonRow, ConfoundRow, AddedRow)


def rows_of(frame: pd.DataFrame, kind: type[Row]) -> list[Row]:
    """The rows of a table, as records of this kind."""
    return [kind(*values) for values in frame[list(kind._fields)].itertuples(index=False)]
