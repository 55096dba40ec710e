"""Whether the covariates or the length do as well as the methods, and what each method adds to the covariates."""

from collections.abc import Iterator
from typing import Any

from da4icl.evaluation.answers import ERRORS
from da4icl.report.render.plotting import Exhibit
from da4icl.report.render.table import Cell, Table, p_value
from da4icl.report.results import MOST_FEATURED, Results
from da4icl.report.wording import METRIC_NAMES, column_title, gap, heading, listed, number, ranged
from da4icl.settings.defaults import COVARIATES


def _figure(row: Any) -> str:
    return f"{METRIC_NAMES[row.metric]} {number(row.metric, row.mean)}"


def warnings(results: Results) -> Iterator[str]:
    """For each baseline that beats chance, and that the best method does not clearly beat."""
    reading = {method.name: method.needs.covariates for method in results.settings.methods if not method.needs.words}
    for view in results.views:
        rows = results.of(view, results.confounds)
        alone = rows.dropna(subset="covariate")
        for row in rows[rows["covariate"].isna() & rows["confound"]].itertuples():
            names = reading.get(row.baseline, alone["covariate"] if row.baseline == COVARIATES else ())
            own = alone[alone["covariate"].isin(names)].sort_values(
                "mean", ascending=row.metric in ERRORS, kind="stable"
            )
            first = next(own.itertuples(), None)
            cause = column_title(first.covariate) if first else "the length of the transcript"
            what = f"the covariates ({listed(map(column_title, names))})" if len(own) > 1 else f"{cause} alone"
            best = number(row.metric, results.metric(view, row.best, row.metric).mean)
            yield (
                f"A possible confound on {view}: {cause}. Without reading a word, {what} "
                f"{'reach' if len(own) > 1 else 'reaches'} {_figure(row)}, and the best method, {row.best} at {best}, "
                f"is not clearly better: the difference is {gap(row)}."
                + (f" The best covariate alone is {cause}, with {_figure(first)}." if len(own) > 1 else "")
            )


def exhibits(results: Results) -> Iterator[Exhibit]:
    for view, file in results.file_names.items():
        tables = []
        if len(rows := results.of(view, results.confounds)):
            metric, best = rows["metric"].iloc[0], rows["best"].iloc[0]
            header = ["Baseline", heading(metric), "The best method's lead", "As good"]
            table = Table(f"confounds_{file}", f"Without reading the words, on {view}", header)
            table.notes.append(
                f"The best method is {best}. A baseline is as good where it beats chance, and the paired 95% interval "
                "of the difference does not lie wholly on that method's side of 0."
            )
            for row, is_alone in zip(rows.itertuples(), rows["covariate"].notna(), strict=True):
                name = f"{column_title(row.covariate)} alone" if is_alone else row.baseline
                own = ranged(metric, row.mean, row.mean_low, row.mean_high)
                table.add(name, own, gap(row), Cell("yes", "best") if row.confound else "no")
            tables.append(table)
        if len(rows := results.of(view, results.added)):
            metric = rows["metric"].iloc[0]
            header = ["Method", f"{heading(metric)} with it", "Difference", "p"]
            table = Table(f"added_{file}", f"What each method adds to the covariates, on {view}", header)
            table.notes.append(
                "A regression on the method's score and the covariates, less one on the covariates alone "
                f"({heading(metric)} {number(metric, rows['covariates'].iloc[0])}). Both are cross-validated over "
                "these queries. p is not corrected." + " added.csv has every method." * (len(rows) > MOST_FEATURED)
            )
            if metric == "auroc" and (lack := 0.5 - rows["covariates"].iloc[0]) > 0:
                table.notes.append(
                    "The covariates alone are below chance, as useless ones often are under cross-validation. "
                    f"So {lack:.2f} of each difference is no gain, and p can be too low."
                )
            for row in rows[rows["method"].isin(results.featured)].itertuples():
                table.add(row.method, number(metric, row.together), gap(row), p_value(row.p))
            tables.append(table)
        yield from [Exhibit(tables)] if tables else ()
