"""Every method's results, in more metrics than the page opens with."""

import math
from collections.abc import Sequence
from functools import singledispatch

from da4icl.evaluation.metrics import metric_named
from da4icl.report.design import fitted_here, imported_scores, overlap_note
from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.render.table import Table, with_spread
from da4icl.report.results import Results, View
from da4icl.report.sections.answer import size_of
from da4icl.report.wording import column_title, heading, interval, number, with_interval
from da4icl.target import ManyClasses, Quantity, Target, TwoClasses


def section(results: Results) -> Section:
    exhibits = [Exhibit([_table(results, view)], is_folded=results.is_crowded) for view in results.views]
    if results.target.labels or results.is_crowded or results.views != results.headline_views:
        return Section("results", "Every method and metric", exhibits)
    return Section("results", "Every method and metric", filed=exhibits)  # a number has only its main metrics


def _table(results: Results, view: View) -> Table:
    title = f"All results{results.on(view)} for {size_of(results, view)}"
    table = Table(f"results_{results.file_names[view]}", title, ["Method"])
    _fill(results.target, results, view, table)
    if folds := results.folds_of(view):
        table.notes.append(f"Pooled over {folds} folds: for each, {fitted_here(results)} learned from the others.")
    table.notes += [*imported_scores(results), *overlap_note(results, view)]
    for method in results.settings.methods:
        if len(method.parts) > 1:
            table.notes.append(f"{method.name} blends {', '.join(part.name for part in method.parts)}.")
    return table


@singledispatch
def _fill(target: Target, results: Results, view: View, table: Table) -> None:
    """Gives a table of results its columns, rows and first notes."""
    raise NotImplementedError


@_fill.register
def _fill_for_two_classes(target: TwoClasses, results: Results, view: View, table: Table) -> None:
    metrics = ["balanced_accuracy", "f1", "auroc", "sensitivity", "specificity"]
    _fill_with_accuracy(results, view, table, metrics, f"The positive class is {target.labels[0]}.")


@_fill.register
def _fill_for_many_classes(target: ManyClasses, results: Results, view: View, table: Table) -> None:
    metrics = ["balanced_accuracy", "macro_f1", "auroc"]
    _fill_with_accuracy(results, view, table, metrics, "AUROC is of each class against the rest.")


def _fill_with_accuracy(results: Results, view: View, table: Table, metrics: Sequence[str], note: str) -> None:
    """Fills in the accuracy with its SD and its interval, and the means of these other metrics."""
    names = [*results.methods, *results.yardsticks(view)]
    table.notes.append("Percent, but for AUROC. The interval is for accuracy, over participants.")
    if not all(math.isnan(results.metric(view, name, "accuracy").sd) for name in names):
        table.notes.append(f"± is the SD over {results.repeats(view)}, which all have the same people.")
    if results.folds_of(view):
        metrics = [*metrics, "auroc_within_folds"]
        table.notes.append("AUROC within folds compares only people of one fold, whose scores share a scale.")
    table.notes.append(note)
    if results.calibrated:
        table.notes.append("A calibrated method's answers aim at balanced accuracy.")
    table.header += ["Accuracy", "95% interval", *(metric_named(metric).title for metric in metrics)]
    for name in names:
        accuracy = results.metric(view, name, "accuracy")
        table.add(
            name,
            with_spread(100 * accuracy.mean, 100 * accuracy.sd, digits=1),
            interval(accuracy),
            *(number(metric, results.metric(view, name, metric).mean) for metric in metrics),
            style=results.style_of(name),
        )


@_fill.register
def _fill_for_a_number(target: Quantity, results: Results, view: View, table: Table) -> None:
    table.header += map(heading, target.main_metrics)
    table.notes.append(f"Of {column_title(target.column)}, with 95% intervals over participants.")
    for method in (*results.methods, *results.yardsticks(view)):
        cells = [with_interval(results.metric(view, method, metric)) for metric in target.main_metrics]
        table.add(method, *cells, style=results.style_of(method))
