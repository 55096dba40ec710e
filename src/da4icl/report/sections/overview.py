"""The methods beside the baselines, and the primary comparisons: each as intervals in a figure and in a table."""

from collections.abc import Iterator

from da4icl.report.render.plotting import Exhibit, Plot, Point, forest
from da4icl.report.render.table import Table, p_value
from da4icl.report.results import MOST_FEATURED, Results
from da4icl.report.wording import gap, heading, with_interval

INTERVALS = "95% intervals are over participants."


def chance(results: Results) -> dict[str, float]:
    return {"balanced_accuracy": 1 / len(results.settings.labels), "auroc": 0.5, "r": 0}


def overview(results: Results) -> Iterator[Exhibit]:
    metrics, tables, blocks = results.main_metrics, [], {}
    for view, file in results.file_names.items():
        table, points = Table(f"overview_{file}", f"The methods on {view}", ["Method", *map(heading, metrics)]), {}
        for name in (*results.featured, *results.yardsticks(view)):
            rows, is_yardstick = [results.metric(view, name, metric) for metric in metrics], name not in results.methods
            table.add(name, *map(with_interval, rows), style="yardstick" * is_yardstick)
            points[results.titled(name)] = [Point(row.mean, row.ci_low, row.ci_high, is_yardstick) for row in rows]
        tables.append(table)
        blocks[str(view)] = points
    if not tables:
        return
    tables[-1].notes.append(f"{INTERVALS} " + _terms(results))
    which = f"{len(results.featured)} of the {len(results.methods)} methods" * (len(results.methods) > MOST_FEATURED)
    caption = f"{which or 'The methods'}, and in grey the baselines, which do not read the words. Chance is dotted."
    yield Exhibit(tables, Plot("overview", caption, forest(blocks, metrics, chance(results))))


def _terms(results: Results) -> str:
    if results.settings.quantity:
        return (
            "RMSE is the root of the mean squared error and MAE the mean absolute error, so less is better; r is the "
            "correlation of estimate and truth."
        )
    ranked = "two transcripts of different classes" if results.target.is_binary else "one class against the rest"
    return (
        "Balanced accuracy is the share of right answers, averaged over the classes. AUROC is how often the scores put "
        f"{ranked} in the right order."
    )


def differences(results: Results) -> Iterator[Exhibit]:
    metrics, tables, blocks = results.main_metrics, [], dict[str, dict[str, list[Point]]]()
    for view, file in results.file_names.items():
        if (rows := results.of(view, results.differences)).empty:
            continue
        header = ["Comparison", *(title for m in metrics for title in (heading(m), "p, corrected"))]
        table, points = Table(f"differences_{file}", f"Differences on {view}", header, together=2), {}
        for (ours, theirs), own in rows.groupby(["method", "reference"], sort=False):
            by_metric, name = {row.metric: row for row in own.itertuples()}, f"{ours} − {theirs}"
            shown = [by_metric[metric] for metric in metrics]
            table.add(name, *(cell for row in shown for cell in (gap(row), p_value(row.p_holm))))
            if results.settings.comparisons or ours in results.featured:
                points[results.titled(name)] = [Point(row.difference, row.ci_low, row.ci_high) for row in shown]
        which = (
            "the pairs named in `comparisons`" if results.settings.comparisons else "each method against the reference"
        )
        table.notes.append(
            f"The first method less the second, with a paired 95% interval over participants. Each p has Holm's "
            f"correction over its column, which holds {which}; the intervals have none."
        )
        tables.append(table)
        blocks |= {str(view): dict(list(points.items())[:MOST_FEATURED])} if points else {}
    if blocks:
        better = "below 0 in RMSE and MAE, or above 0 in r" if results.settings.quantity else "above 0"
        caption = f"The first method is the better one where its interval lies wholly {better}."
        plot = Plot("differences", caption, forest(blocks, metrics, dict.fromkeys(metrics, 0), ", difference"))
        is_long = len(tables[0].rows) > 2 * MOST_FEATURED
        yield Exhibit([] if is_long else tables, plot)
        yield from (Exhibit([table], is_folded=True) for table in tables if is_long)
