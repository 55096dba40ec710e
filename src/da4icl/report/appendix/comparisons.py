"""Comparisons: how far the methods lie from each other in the main metrics."""

from itertools import islice

from da4icl.report.render.exhibit import Exhibit, Plot, Section
from da4icl.report.render.plotting import Block, Point, forest
from da4icl.report.render.table import Table, p_value
from da4icl.report.results import MOST_FEATURED, Results, View
from da4icl.report.table_rows import DifferenceRow, rows_of
from da4icl.report.wording import gap, heading

Pairs = dict[tuple[str, str], list[DifferenceRow]]  # by method and reference, a row for each main metric


def section(results: Results) -> Section:
    exhibits = []
    blocks = {}
    for view in results.views:
        pairs = _pairs(results, view)
        if pairs:
            exhibits.append(Exhibit([_differences_table(results, view, pairs)], is_folded=results.is_crowded))
        if points := _points(results, pairs):
            blocks[results.name_of(view)] = points
    filed = [Exhibit(plot=_plot(results, blocks))] if blocks else []
    return Section("comparisons", "Comparisons between the methods", exhibits, filed=filed)


def _pairs(results: Results, view: View) -> Pairs:
    by_pair: dict[tuple[str, str], dict[str, DifferenceRow]] = {}
    for row in rows_of(view.rows_in(results.differences), DifferenceRow):
        by_pair.setdefault((row.method, row.reference), {})[row.metric] = row
    return {pair: [rows[metric] for metric in results.target.main_metrics] for pair, rows in by_pair.items()}


def _differences_table(results: Results, view: View, pairs: Pairs) -> Table:
    header = ["Comparison"]
    for metric in results.target.main_metrics:
        header += [heading(metric), "p, corrected"]
    table = Table(f"differences_{results.file_names[view]}", f"Differences{results.on(view)}", header, together=2)
    family = "the pairs named in `comparisons`" if results.settings.comparisons else "each method against the reference"
    table.notes.append(
        "The first method less the second, with a paired 95% interval over participants. Each p has Holm's "
        f"correction over its column, which holds {family}; the intervals have none."
    )
    for (method, reference), rows in pairs.items():
        cells = [cell for row in rows for cell in (gap(row), p_value(row.p_holm))]
        table.add(f"{method} − {reference}", *cells)
    return table


def _points(results: Results, pairs: Pairs) -> Block:
    """As many as a figure can show of the pairs that the user named, or else of the featured methods."""
    points = {}
    for (method, reference), rows in pairs.items():
        if results.settings.comparisons or method in results.featured:
            name = results.titled(f"{method} − {reference}")
            points[name] = [Point(row.difference, row.ci_low, row.ci_high) for row in rows]
    return dict(islice(points.items(), MOST_FEATURED))


def _plot(results: Results, blocks: dict[str, Block]) -> Plot:
    metrics = results.target.main_metrics
    caption = f"The first method is the better one where its interval lies wholly {results.words.better_side}."
    return Plot("differences", caption, forest(blocks, metrics, dict.fromkeys(metrics, 0), ", difference"))
