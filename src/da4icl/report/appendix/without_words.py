"""Whether a baseline does as well as the best method, and what each method adds to the covariates."""

from collections.abc import Iterator, Sequence

from da4icl.evaluation.metrics import chance_levels
from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.render.table import Cell, Table, p_value
from da4icl.report.results import MOST_FEATURED, Results, View
from da4icl.report.table_rows import AddedRow, ConfoundRow, rows_of
from da4icl.report.wording import column_title, gap, heading, number, ranged

STANDINGS = {"better": "better", "unclear": "not clearly different", "worse": "worse"}


def section(results: Results) -> Section:
    return Section("baselines", "The methods against the baselines", list(_exhibits(results)))


def _exhibits(results: Results) -> Iterator[Exhibit]:
    """For each view, the tables of the baselines and of what the methods add."""
    for view in results.views:
        tables = []
        if baselines := rows_of(view.rows_in(results.confounds), ConfoundRow):
            tables.append(_baselines_table(results, view, baselines))
        if added := rows_of(view.rows_in(results.added), AddedRow):
            tables.append(_added_table(results, view, added))
        if tables:
            yield Exhibit(tables)


def _baselines_table(results: Results, view: View, rows: Sequence[ConfoundRow]) -> Table:
    first = rows[0]  # all have one metric and one best method
    header = ["Baseline", heading(first.metric), "Best method less baseline", "As good", "The best method is"]
    table = Table(
        f"confounds_{results.file_names[view]}", f"Each baseline against the best method{results.on(view)}", header
    )
    if first.n_methods > 1:
        table.notes.append(
            f"The best method is {first.best}. It was picked from {first.n_methods} on these same people, which the "
            "test corrects for (Bonferroni), and the paired 95% interval does not."
        )
    else:
        table.notes.append(f"The method is {first.best}, and each difference has a paired 95% interval.")
    table.notes.append("A baseline is as good where it beats chance, and that method is not clearly better.")
    for row in rows:
        table.add(
            f"{column_title(row.covariate)} alone" if row.is_one_covariate else row.baseline,
            ranged(row.metric, row.mean, row.mean_low, row.mean_high),
            gap(row),
            Cell("yes", "best") if row.as_good else "no",
            STANDINGS[row.standing],
        )
    return table


def _added_table(results: Results, view: View, rows: Sequence[AddedRow]) -> Table:
    metric = rows[0].metric
    of_covariates = rows[0].covariates  # the same in every row
    header = ["Method", f"{heading(metric)} with it", "Difference", "p", "p, corrected", "Adds"]
    table = Table(
        f"added_{results.file_names[view]}", f"What each method adds to the covariates{results.on(view)}", header
    )
    note = (
        "A regression on the method's score and the covariates, less one on the covariates alone "
        f"({heading(metric)} {number(metric, of_covariates)}). Both are cross-validated over these queries. "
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
            table.add(row.method, number(metric, row.together), gap(row), *p_values, "yes" if row.adds else "no")
    return table
