"""The answer: the study's outcome in a sentence, and each method beside the baselines."""

import math
from collections.abc import Sequence
from functools import singledispatch

from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.report.render.exhibit import Exhibit, Plot, Section
from da4icl.report.render.plotting import Block, Point, forest
from da4icl.report.render.table import Table, with_spread
from da4icl.report.results import Results, View
from da4icl.report.table_rows import MetricRow
from da4icl.report.wording import column_title, counted, heading, in_percent, number, with_interval
from da4icl.target import Classes, ManyClasses, Quantity, Target, TwoClasses


def section(results: Results) -> Section:
    return Section("answer", "The answer", [*_overview(results), *full_results(results)])


# The sentence


def sentence(results: Results, view: View) -> str:
    """How well the lead method does on these queries."""
    people = results.metric(view, results.lead, results.target.main_metrics[0]).n_participants
    folds = results.folds_of(view)
    where = f"On {view}, in {folds}-fold cross-validation" if folds else f"On {view},"
    return f"{where} over {counted(people, 'participant')}, {results.lead} {_outcome(results.target, results, view)}."


def _in_words(row: MetricRow) -> str:
    """A metric's value with its unit and its interval."""
    unit = "%" if in_percent(row.metric) else ""
    mean, low, high = (number(row.metric, value) + unit for value in (row.mean, row.ci_low, row.ci_high))
    return mean if math.isnan(row.ci_low) else f"{mean} (95% interval {low} to {high})"


@singledispatch
def _outcome(target: Target, results: Results, view: View) -> str:
    """What the sentence says after the lead method's name."""
    raise NotImplementedError


@_outcome.register
def _outcome_for_classes(target: Classes, results: Results, view: View) -> str:
    balanced = results.metric(view, results.lead, "balanced_accuracy")
    if math.isnan(balanced.mean):  # a class is absent
        return f"has an accuracy of {_in_words(results.metric(view, results.lead, 'accuracy'))}"
    chance = chance_levels(target)["balanced_accuracy"]
    distinction = results.words.distinction
    claim = f"is not shown to tell {distinction}: it has" if balanced.ci_low <= chance else f"tells {distinction} with"
    outcome = f"{claim} a balanced accuracy of {_in_words(balanced)}, where chance is {chance:.0%}"
    area = results.metric(view, results.lead, "auroc")
    return outcome if math.isnan(area.mean) else f"{outcome}, and an AUROC of {with_interval(area)}"


@_outcome.register
def _outcome_for_a_number(target: Quantity, results: Results, view: View) -> str:
    outcome = f"{results.words.does} with an RMSE of {_in_words(results.metric(view, results.lead, 'rmse'))}"
    if target.baseline not in results.yardsticks(view):
        return outcome
    guessing = results.metric(view, target.baseline, "rmse")
    return f"{outcome}; always guessing the mean gives {number('rmse', guessing.mean)}"


# The main metrics of the featured methods


def _overview(results: Results) -> list[Exhibit]:
    if not results.views:
        return []
    metrics = results.target.main_metrics
    tables = []
    blocks: dict[str, Block] = {}
    for view, file_name in results.file_names.items():
        table = Table(f"overview_{file_name}", f"The methods on {view}", ["Method", *map(heading, metrics)])
        points = {}
        for name in (*results.featured, *results.yardsticks(view)):
            rows = [results.metric(view, name, metric) for metric in metrics]
            table.add(name, *map(with_interval, rows), style=results.style_of(name))
            is_yardstick = name not in results.methods
            points[results.titled(name)] = [Point(row.mean, row.ci_low, row.ci_high, is_yardstick) for row in rows]
        tables.append(table)
        blocks[str(view)] = points
    tables[-1].notes.append(f"95% intervals are over participants. {results.words.glossary}")
    which = f"{len(results.featured)} of the {len(results.methods)} methods" if results.is_crowded else "The methods"
    caption = f"{which}, and in grey the baselines, which do not read the words. Chance is dotted."
    return [Exhibit(tables, Plot("overview", caption, forest(blocks, metrics, chance_levels(results.target))))]


# The results of every method


def full_results(results: Results) -> list[Exhibit]:
    """For each view, the table of every method's results."""
    exhibits = []
    for view, file_name in results.file_names.items():
        size = results.metric(view, results.lead, results.target.main_metrics[0])
        title = f"Results on {view}: {size.n} transcripts of {size.n_participants} participants"
        table = Table(f"results_{file_name}", title, ["Method"])
        exhibits.append(_fill(results.target, results, view, table))
        if folds := results.folds_of(view):
            table.notes.append(f"Pooled over {folds} folds: each was scored by methods that learned from the others.")
        for method in results.settings.methods:
            if len(method.parts) > 1:
                table.notes.append(f"{method.name} blends {', '.join(part.name for part in method.parts)}.")
    return exhibits


@singledispatch
def _fill(target: Target, results: Results, view: View, table: Table) -> Exhibit:
    """Gives a table of results its columns, rows and first notes. Returns it as the page shows it."""
    raise NotImplementedError


@_fill.register
def _fill_for_two_classes(target: TwoClasses, results: Results, view: View, table: Table) -> Exhibit:
    metrics = ["balanced_accuracy", "f1", "auroc", "sensitivity", "specificity"]
    return _fill_with_accuracy(results, view, table, metrics, f"The positive class is {target.labels[0]}.")


@_fill.register
def _fill_for_many_classes(target: ManyClasses, results: Results, view: View, table: Table) -> Exhibit:
    metrics = ["balanced_accuracy", "macro_f1", "auroc"]
    return _fill_with_accuracy(results, view, table, metrics, "AUROC is of each class against the rest.")


def _fill_with_accuracy(results: Results, view: View, table: Table, metrics: Sequence[str], note: str) -> Exhibit:
    """Fills in the accuracy with its SD and its interval, and the means of these other metrics."""
    table.notes.append("Percent, AUROC too. ± is the SD over seeds; the interval is for accuracy, over participants.")
    if results.folds_of(view):
        metrics = [*metrics, "auroc_within_folds"]
        table.notes.append("AUROC within folds compares only people of one fold, whose scores share a scale.")
    table.notes.append(note)
    if results.calibrated:
        table.notes.append("A calibrated method's answers aim at balanced accuracy.")
    table.header += ["Accuracy", "95% interval", *(metric_named(metric).title for metric in metrics)]
    for method in (*results.methods, *results.yardsticks(view)):
        accuracy = results.metric(view, method, "accuracy")
        table.add(
            method,
            with_spread(100 * accuracy.mean, 100 * accuracy.sd, digits=1),
            f"{100 * accuracy.ci_low:.1f} to {100 * accuracy.ci_high:.1f}",
            *(with_spread(100 * results.metric(view, method, metric).mean, digits=1) for metric in metrics),
            style=results.style_of(method),
        )
    return Exhibit([table], is_folded=results.is_crowded)


@_fill.register
def _fill_for_a_number(target: Quantity, results: Results, view: View, table: Table) -> Exhibit:
    table.header += map(heading, target.main_metrics)
    table.notes.append(f"Of {column_title(target.column)}, with 95% intervals over participants.")
    for method in (*results.methods, *results.yardsticks(view)):
        cells = [with_interval(results.metric(view, method, metric)) for metric in target.main_metrics]
        table.add(method, *cells, style=results.style_of(method))
    return Exhibit([table], is_folded=True)  # the overview says all that it does, unless that leaves methods out
