"""Comparisons: how far the methods lie from each other, and whether chance could explain it."""

from collections.abc import Iterator
from functools import singledispatch
from itertools import islice

from da4icl.errors import some
from da4icl.report.render.exhibit import Exhibit, Plot, Section
from da4icl.report.render.plotting import Block, Point, forest
from da4icl.report.render.table import Table, p_value
from da4icl.report.results import MOST_FEATURED, Results, View
from da4icl.report.table_rows import ComparisonRow, DifferenceRow, rows_of
from da4icl.report.wording import gap, heading, in_percent, in_sentence
from da4icl.settings import MAJORITY
from da4icl.target import Classes, Target

ALPHA = 0.05

Pairs = dict[tuple[str, str], list[DifferenceRow]]  # by method and reference, a row for each main metric


def section(results: Results) -> Section:
    exhibits = [*_differences(results), *_accuracy_tests(results)]
    text = remarks(results.target, results, with_verdicts=not results.is_crowded)
    return Section("comparisons", "Comparisons", exhibits, text)


# In words


@singledispatch
def remarks(target: Target, results: Results, with_verdicts: bool) -> list[str]:
    """What the comparisons show. A verdict is a sentence on one method's accuracy, where the target has one."""
    return list(_primary(results))


@remarks.register
def _remarks_on_classes(target: Classes, results: Results, with_verdicts: bool) -> list[str]:
    # Unless the user named pairs, the primary ones are against the reference, as the sentences on accuracy are.
    sentences = list(_primary(results)) if results.settings.comparisons else []
    for view in results.views:
        sentences.append(_headline(results, view))
        if with_verdicts:
            sentences += _verdicts(results, view)
    return sentences


def _judgement(p: float) -> str:
    chance = "which is beyond chance" if p < ALPHA else "which chance could explain"
    size = "< 0.001" if p < 0.001 else f"= {p:.3f}"
    return f"{chance} (corrected p {size})"


def _primary(results: Results) -> Iterator[str]:
    """A sentence on each primary comparison, by the first of the main metrics."""
    metric = results.target.main_metrics[0]
    tested = results.differences[results.differences["metric"] == metric].dropna(subset="p_holm")
    for view in results.views:
        for row in rows_of(view.rows_in(tested), DifferenceRow):
            size = gap(row).replace(" (", " points (") if in_percent(metric) else gap(row)
            what = f"the {in_sentence(metric)} of {row.method} less that of {row.reference}"
            yield f"On {view}, {what} is {size}, {_judgement(row.p_holm)}."


def _headline(results: Results, view: View) -> str:
    """The reference method's accuracy, and which methods differ from it."""
    reference = results.settings.reference_method
    accuracy = results.metric(view, reference, "accuracy")
    majority = results.metric(view, MAJORITY, "accuracy")
    sentences = [
        f"On {view}, the reference method {reference} is right for {accuracy.mean:.1%} of {accuracy.n} transcripts "
        f"(95% interval {accuracy.ci_low:.1%} to {accuracy.ci_high:.1%}).",
        f"Always giving the {results.words.most_common} answer scores {majority.mean:.1%}.",
    ]
    rows = rows_of(view.rows_in(results.comparisons), ComparisonRow)
    clear = [row for row in rows if row.p_holm < ALPHA]
    if rows and not clear:
        sentences.append(f"No other method differs from {reference} by more than chance could explain.")
    if better := [row.method for row in clear if row.difference > 0]:
        sentences.append(f"Better than {reference} beyond chance: {some(better, 8)}.")
    if worse := [row.method for row in clear if row.difference < 0]:
        sentences.append(f"Worse than {reference} beyond chance: {some(worse, 8)}.")
    return " ".join(sentences)


def _verdicts(results: Results, view: View) -> Iterator[str]:
    for row in rows_of(view.rows_in(results.comparisons), ComparisonRow):
        if row.difference:
            side = "above" if row.difference > 0 else "below"
            standing = f"{abs(100 * row.difference):.1f} points {side} {row.reference}, {_judgement(row.p_holm)}"
        else:
            standing = f"level with {row.reference}"
        yield f"{row.method} scores {results.metric(view, row.method, 'accuracy').mean:.1%}: {standing}."


# The primary comparisons, in the main metrics


def _pairs(results: Results, view: View) -> Pairs:
    by_pair: dict[tuple[str, str], dict[str, DifferenceRow]] = {}
    for row in rows_of(view.rows_in(results.differences), DifferenceRow):
        by_pair.setdefault((row.method, row.reference), {})[row.metric] = row
    return {pair: [rows[metric] for metric in results.target.main_metrics] for pair, rows in by_pair.items()}


def _differences_table(results: Results, view: View, pairs: Pairs) -> Table:
    header = ["Comparison"]
    for metric in results.target.main_metrics:
        header += [heading(metric), "p, corrected"]
    table = Table(f"differences_{results.file_names[view]}", f"Differences on {view}", header, together=2)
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


def _differences(results: Results) -> list[Exhibit]:
    tables = []
    blocks = {}
    for view in results.views:
        pairs = _pairs(results, view)
        if pairs:
            tables.append(_differences_table(results, view, pairs))
        if points := _points(results, pairs):
            blocks[str(view)] = points
    if not blocks:
        return []
    metrics = results.target.main_metrics
    caption = f"The first method is the better one where its interval lies wholly {results.words.better_side}."
    plot = Plot("differences", caption, forest(blocks, metrics, dict.fromkeys(metrics, 0), ", difference"))
    if len(tables[0].rows) <= 2 * MOST_FEATURED:
        return [Exhibit(tables, plot)]
    return [Exhibit(plot=plot), *(Exhibit([table], is_folded=True) for table in tables)]


# Accuracy against the reference method


def _accuracy_tests(results: Results) -> Iterator[Exhibit]:
    if results.comparisons.empty:
        return
    header = ["Method", "Difference", "p, participants", "p, Holm", "p, t over seeds", "p, Wilcoxon over seeds"]
    for view, file_name in results.file_names.items():
        title = f"Accuracy against {results.settings.reference_method} on {view}"
        table = Table(f"comparison_{file_name}", title, header)
        table.notes.append(
            "Differences are in points. The sign-flip test over participants asks whether one would hold for other "
            "people; Holm's correction is over this table's rows. Tests over seeds measure sampling noise alone, and "
            "are not defined where the difference is the same for every seed."
        )
        for row in rows_of(view.rows_in(results.comparisons), ComparisonRow):
            p_values = map(p_value, (row.p, row.p_holm, row.p_t, row.p_wilcoxon))
            table.add(row.method, f"{100 * row.difference:+.1f}", *p_values)
        yield Exhibit([table], is_folded=True)
