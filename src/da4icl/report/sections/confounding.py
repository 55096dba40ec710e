"""In words: whether something other than what people said tells the classes apart as well as the methods do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from da4icl.evaluation.metrics import metric_named
from da4icl.report.results import Results, View
from da4icl.report.table_rows import ConfoundRow, rows_of
from da4icl.report.wording import column_title, in_sentence, listed, number
from da4icl.settings.defaults import COVARIATES


class Wording(NamedTuple):
    """One thing, said for the page and for the summary."""

    text: str
    brief: str


def figure_of(row: ConfoundRow) -> str:
    """A baseline's figure with its metric, as in "AUROC 0.89"."""
    return f"{in_sentence(row.metric)} {number(row.metric, row.mean)}"


def against_the_best(results: Results, view: View, row: ConfoundRow) -> Wording:
    """A clause on how the best method stands to a baseline that it does not clearly beat."""
    standing = "not clearly better"
    best = f"{row.best} ({number(row.metric, results.metric(view, row.best, row.metric).mean)})"
    return Wording(f"{best} is {standing}", f"{best} is {standing}")


def confounds(results: Results) -> Iterator[Wording]:
    """A warning for each baseline that beats chance, and that the best method does not clearly beat."""
    for view in results.views:
        rows = rows_of(view.rows_in(results.confounds), ConfoundRow)
        alone = [row for row in rows if row.is_one_covariate]
        for baseline in rows:
            if baseline.confound and not baseline.is_one_covariate:
                yield _confound(results, view, baseline, alone)


def _covariates_of(results: Results, baseline: str, alone: Sequence[ConfoundRow]) -> Sequence[str]:
    """The names of the covariates that a baseline reads."""
    if baseline in results.methods:
        return results.method_named(baseline).needs.covariates
    return [row.covariate for row in alone] if baseline == COVARIATES else []


def _confound(results: Results, view: View, baseline: ConfoundRow, alone: Sequence[ConfoundRow]) -> Wording:
    """`alone` has the row of each covariate by itself."""
    names = _covariates_of(results, baseline.baseline, alone)
    rivals = [row for row in alone if row.covariate in names]
    sign = 1 if metric_named(baseline.metric).less_is_better else -1
    rivals.sort(key=lambda row: (pd.isna(row.mean), sign * row.mean))  # the best first
    cause = column_title(rivals[0].covariate) if rivals else "the length of the transcript"
    if len(rivals) > 1:
        subject = f"{listed(map(column_title, names))} together reach"
        ending = f" Of those, {cause} does best alone, with {figure_of(rivals[0])}."
    else:
        subject = "that alone reaches"
        ending = ""
    start = f"A possible confound{results.on(view)}: {cause}. Without reading a word, {subject} {figure_of(baseline)}"
    best = against_the_best(results, view, baseline)
    return Wording(f"{start}, and {best.text}.{ending}", f"{start}, and {best.brief}.")
