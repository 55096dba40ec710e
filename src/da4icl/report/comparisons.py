"""Methods against each other, the comparators and the baselines: each difference, and what it shows."""

from collections.abc import Iterator, Sequence

import pandas as pd

from da4icl.evaluation.differences import ALPHA
from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.report.results import MOST_FEATURED, Results, View
from da4icl.report.table import Cell, Table
from da4icl.report.wording import (
    BLANK,
    Row,
    column_title,
    gap,
    heading,
    number,
    p_value,
    ranged,
)

SMALL = 0.05  # a difference in a share, an AUROC or r; or in an error, this part of the error of guessing


def is_ahead(row: Row) -> bool:
    """Whether the row's difference favours its first method."""
    return bool(row.difference < 0 if metric_named(row.metric).less_is_better else row.difference > 0)


def verdict(results: Results, view: View, row: Row, is_significant: bool) -> str:
    """What a difference shows of its first method. "Not shown to be better" must never read as "no better"."""
    if is_significant:
        return "better" if is_ahead(row) else "worse"
    if row.p < ALPHA and (row.ci_low > 0 or row.ci_high < 0):
        return "not significant after correction"
    small = SMALL * (results.guessing(view) if metric_named(row.metric).less_is_better else 1)
    if -small < row.ci_low and row.ci_high < small:
        return "about equal"
    return f"too few {results.nouns.people} to tell"


def standing(results: Results, view: View, row: Row) -> str:
    """The verdict on a row of `differences`."""
    words = verdict(results, view, row, row.p_holm < ALPHA)
    if words == "better" and not results.beats_chance(view, row.method, row.metric if results.target.labels else None):
        return "ahead, but not shown to beat chance"
    return words


def comparison(results: Results, view: View, other: str) -> Row | None:
    """The primary method less another, in the first of the main metrics."""
    rows = _primary_first(results, view).query("method == @results.primary and reference == @other")
    return next(rows[rows["metric"] == results.target.main_metrics[0]].itertuples(), None)


def gain(results: Results, view: View, comparator: str = "") -> Row | None:
    """What the primary method adds to a comparator, or else to the covariates."""
    rows = view.rows_in(results.added).dropna(subset="difference")
    rows = rows[(rows["method"] == results.primary) & (rows["comparator"].astype(object).fillna("") == comparator)]
    return next(rows.itertuples(), None)


def _primary_first(results: Results, view: View) -> pd.DataFrame:
    """The view's differences, each turned so that the primary method is its first, if it is one of the two."""
    rows = view.rows_in(results.differences).dropna(subset="difference")
    turned = rows.assign(method=rows["reference"], reference=rows["method"], difference=-rows["difference"])
    turned = turned.assign(ci_low=-rows["ci_high"], ci_high=-rows["ci_low"])
    return rows.mask(rows["reference"] == results.primary, turned, axis="index")


# Tables


def comparison_tables(results: Results) -> Iterator[Table]:
    """For the main page: each comparison with its verdict. Of many, only the primary method's and the named ones."""
    named = list(map(set, results.settings.comparisons))
    for view in results.headline_views:
        metrics = results.target.main_metrics[:2]
        header = ["Comparison", *map(heading, metrics)]
        table = Table(f"verdicts_{results.file_names[view]}", f"Differences{results.on(view)}", header)
        table.notes.append(
            "With paired 95% intervals. The conclusion under each is corrected for multiple comparisons. The interval "
            "is not, so it may exclude 0 without being significant."
        )
        table.most_shown = MOST_FEATURED
        rows = _primary_first(results, view)
        rows = rows.sort_values("reference", key=lambda names: ~names.isin(results.settings.cutoffs), kind="stable")
        for pair, of_pair in rows[rows["metric"].isin(metrics)].groupby(["method", "reference"], sort=False):
            if not results.is_crowded or pair[0] == results.primary or set(pair) in named:
                found = {row.metric: Cell(gap(row), hint=standing(results, view, row)) for row in of_pair.itertuples()}
                table.add(" minus ".join(pair), *(found.get(metric, BLANK) for metric in metrics))
        yield table


def differences_tables(results: Results) -> Iterator[Table]:
    """How far the methods lie from each other in the main metrics."""
    metrics = results.target.main_metrics
    header = ["Comparison", *(title for metric in metrics for title in (heading(metric), "p, corrected"))]
    note = (
        f"The first minus the second, with a paired 95% interval over {results.nouns.participant}s. Each p has Holm's "
        "correction over its column, with any existing tests as a family of their own. The intervals have none."
    )
    for view in results.views:
        name = f"differences_{results.file_names[view]}"
        table = Table(name, f"Differences{results.on(view)}", header, notes=[note], together=2)
        for pair, of_pair in view.rows_in(results.differences).groupby(["method", "reference"], sort=False):
            rows = {row.metric: row for row in of_pair.itertuples()}
            figures = [cell for metric in metrics for cell in (gap(rows[metric]), p_value(rows[metric].p_holm))]
            table.add(" − ".join(pair), *figures)
        yield table


def baseline_tables(results: Results) -> Iterator[Table]:
    """Whether a baseline does as well as the best method, and what each method adds to the covariates."""
    for view in results.views:
        if baselines := list(view.rows_in(results.confounds).itertuples()):
            yield _confounds_table(results, view, baselines)
        if added := list(view.rows_in(results.added).query("comparator.isna()").itertuples()):
            yield _added_table(results, view, added)


def _confounds_table(results: Results, view: View, rows: Sequence[Row]) -> Table:
    first = rows[0]  # all have one metric and one best method
    header = ["Baseline", heading(first.metric), "Best method minus baseline", "The best method is"]
    title = f"Each baseline against the best method{results.on(view)}"
    table = Table(f"confounds_{results.file_names[view]}", title, header)
    if first.n_methods > 1:
        table.notes.append(
            f"The best method is {first.best}. It was picked from {first.n_methods} on these same data, which the "
            "test corrects for (Bonferroni), and the paired 95% interval does not."
        )
    else:
        table.notes.append(f"The method is {first.best}, and each difference has a paired 95% interval.")
    for row in rows:
        table.add(
            f"{column_title(row.covariate)} alone" if isinstance(row.covariate, str) else row.baseline,
            ranged(row.metric, row.mean, row.mean_low, row.mean_high),
            gap(row),
            verdict(results, view, row, row.standing != "unclear"),
        )
    return table


def _added_table(results: Results, view: View, rows: Sequence[Row]) -> Table:
    metric = rows[0].metric
    of_covariates = rows[0].covariates  # the same in every row
    header = ["Method", f"{heading(metric)} with it", "Difference", "p", "p, corrected", "Adds"]
    title = f"What each method adds to the covariates{results.on(view)}"
    table = Table(f"added_{results.file_names[view]}", title, header)
    note = (
        "A regression on the method's score and the covariates, minus one on the covariates alone "
        f"({heading(metric)} {number(metric, of_covariates)}). Both are cross-validated once, in other folds, so "
        "this differs from the main table. "
        "A method adds if its gain has a corrected p below 0.05, and the two together beat chance."
    )
    table.notes.append(f"{note} added.csv has every method." if len(rows) > MOST_FEATURED else note)
    chance = chance_levels(results.target).get(metric)
    if chance is not None and of_covariates < chance:
        table.notes.append(
            "The covariates alone are below chance, as useless ones often are under cross-validation. "
            f"So {chance - of_covariates:.2f} of each difference is no gain."
        )
    for row in rows:
        if row.method in results.featured:
            p_values = map(p_value, (row.p, row.p_holm))
            table.add(
                row.method, number(metric, row.together), gap(row), *p_values, "yes" if row.adds else "no evidence"
            )
    return table
