"""How well the methods did: beside the baselines, in every metric, and within subgroups."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from da4icl.evaluation.intervals import people_needed, people_needed_for_error
from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.report.plotting import COLOURS, DOTTED, LETTER_INCHES, draw_intervals, name_rows, short
from da4icl.report.privacy import FEWEST, band_titles
from da4icl.report.results import Results, View
from da4icl.report.table import Cell, Table
from da4icl.report.wording import (
    BLANK,
    Row,
    column_title,
    heading,
    interval,
    listed,
    number,
    with_interval,
    with_spread,
)

MOST_COLUMNS = 4
LOPSIDED = 0.5  # the share found of one class less that of another
OVERLAP_NOTE = "These figures include cases that are also in the training set, and can be too high."

Columns = Sequence[tuple[View, str]]  # each one's view and metric


# What the sentences say


def has_misplaced_threshold(results: Results, view: View, method: str) -> bool:
    """Whether the scores rank the classes beyond chance, while the answers favour one class and do not beat chance.

    A threshold for screening is meant to favour one.
    """
    fitted = results.exports[method].fitted.method if method in results.exports else results.methods[method]
    if not results.target.labels or fitted.min_sensitivity or results.beats_chance(view, method):
        return False
    if not results.beats_chance(view, method, results.target.ranking_metric):
        return False
    shares = results.shares_found(view, method)
    return bool(shares.max() - shares.min() >= LOPSIDED)


def found_by_class(results: Results, view: View) -> pd.Series:
    """For each class that the view has, how many the primary method got right, as in "10 of 12 AD"."""
    counts = results.confusion(view, results.primary)
    return counts[counts.any(axis="columns")].apply(lambda row: f"{row[row.name]} of {row.sum()} {row.name}", axis=1)


def sample_sizes(results: Results, view: View) -> dict[int, int]:
    """The participants for an interval of ±10 and of ±5 points, or for RMSE percent, where those are more than now.

    It is empty unless the method beats chance, since narrowing the interval of a useless one helps no one.
    """
    row = results.metric(view, results.primary, results.target.main_metrics[0])
    if not results.beats_chance(view, results.primary) or not 0 < row.ci_low < row.ci_high < math.inf:
        return {}
    needed = partial(people_needed, row.mean) if results.target.labels else people_needed_for_error
    sizes = {half: needed((row.ci_low, row.ci_high), row.n_participants, half / 100) for half in (10, 5)}
    return {half: size for half, size in sizes.items() if size > row.n_participants}


# The featured methods beside the baselines


def rows_shown(results: Results, methods: Sequence[str] = ()) -> list[str]:
    """The names of these methods or else the featured ones, and of the baselines that any view has."""
    baselines = dict.fromkeys(name for view in results.headline_views for name in results.baselines_in(view))
    return [*(methods or results.featured), *baselines]


def best_method(results: Results, view: View, metric: str) -> str:
    """The name of the method with the best mean. Of equals it is the first featured one."""
    sign = -1 if metric_named(metric).less_is_better else 1
    names = dict.fromkeys([*results.featured, *results.methods])
    means = pd.Series({name: sign * results.metric(view, name, metric).mean for name in names})
    return str(means.fillna(-math.inf).idxmax())


def _metric(results: Results, view: View, name: str, metric: str) -> Row | None:
    """A baseline has none for a corpus that lacks what it reads."""
    return results.metric(view, name, metric) if name in (*results.methods, *results.baselines_in(view)) else None


def cells(results: Results, name: str, columns: Columns) -> list[str]:
    """A row's figures with their intervals."""
    rows = (_metric(results, view, name, metric) for view, metric in columns)
    return [with_interval(row) if row else BLANK for row in rows]


def _overview_columns(results: Results) -> Columns:
    """The main metrics of each view, or where those would be too many, the first one alone."""
    columns = [(view, metric) for view in results.headline_views for metric in results.main_metrics(view)]
    if len(columns) > MOST_COLUMNS:
        return [(view, results.main_metrics(view)[0]) for view in results.headline_views]
    return columns


def _metrics_explained(results: Results, metrics: Collection[str]) -> Iterator[str]:
    if not results.target.labels:
        yield "RMSE (root mean squared error) and MAE (mean absolute error) are typical errors, so lower is better."
    if "r" in metrics:
        yield "r is the correlation of estimate and truth."
    if "accuracy" in metrics:
        yield "Accuracy is the share of right answers. It stands alone where a class is absent."
    if "balanced_accuracy" in metrics:
        yield "Balanced accuracy is the share of right answers, averaged over the classes."
    if "auroc" in metrics:
        of_classes = "" if results.target.is_binary else ", averaged over each class against the rest"
        yield f"AUROC is the area under the ROC curve{of_classes}: 0.5 is chance, and 1 is perfect."


def _hint(results: Results, name: str, columns: Columns) -> str:
    """What a row is. A comparator that only some took says how many."""
    sizes = [
        (row.n, results.metric(view, results.primary, metric).n)
        for view, metric in dict(columns).items()
        if (row := _metric(results, view, name, metric))
    ]
    known, total = map(sum, zip(*sizes, strict=True))
    return results.gloss(name) + (f"; known for {known} of {total}" if known < total else "")


def _fill_overview(results: Results, table: Table, columns: Columns) -> Table:
    for name in rows_shown(results):
        if any(_metric(results, view, name, metric) for view, metric in columns):
            style = "best" if name == results.primary else results.style_of(name)
            table.add(Cell(name, style, _hint(results, name, columns)), *cells(results, name, columns), style=style)
    explained = _metrics_explained(results, [metric for _, metric in columns])
    table.notes.append(" ".join(["With 95% intervals. Simple baselines come last.", *explained]))
    return table


def overview_tables(results: Results) -> Iterator[Table]:
    """The table that the page opens with, and then one for each other view, which the page does not show."""
    if len(results.headline_views) > 1:
        columns = _overview_columns(results)
        sizes = listed(f"{view} ({results.size_of(view)})" for view in results.headline_views)
        header = ["Method", *(f"{view}: {heading(metric)}" for view, metric in columns)]
        yield _fill_overview(results, Table("overview", f"Results on {sizes}", header), columns)
    for view in dict.fromkeys([*results.headline_views, *results.views]):
        metrics = results.main_metrics(view)
        title = f"Results{results.on(view)} for {results.size_of(view)}"
        table = Table(f"overview_{results.file_names[view]}", title, ["Method", *map(heading, metrics)])
        if view not in results.headline_views:
            table.notes.append(OVERLAP_NOTE)
        yield _fill_overview(results, table, [(view, metric) for metric in metrics])


def overview_figure(results: Results) -> Figure | None:
    """Each method's main metrics, with their intervals."""
    columns = _overview_columns(results)[:MOST_COLUMNS]
    if not columns:
        return None
    names = rows_shown(results)
    ticks = [short(results.titled(name)) for name in names]
    most_lines = max(len(tick.splitlines()) for tick in ticks)
    widest = max(len(line) for tick in ticks for line in tick.splitlines())
    size = 0.4 + LETTER_INCHES * widest + 1.55 * len(columns), len(names) * (0.1 + 0.15 * most_lines) + 0.95
    figure = Figure(figsize=size, layout="constrained")
    (all_axes,) = figure.subplots(1, len(columns), sharey=True, squeeze=False)
    colours = ["0.5" if results.style_of(name) else COLOURS[name not in results.methods] for name in names]
    chance = chance_levels(results.target)
    for (view, metric), axes in zip(columns, all_axes, strict=True):
        draw_intervals(axes, metric, [_metric(results, view, name, metric) for name in names], colours)
        axes.set_title(short(results.name_of(view), 20))
        if metric in chance:
            axes.axvline(metric_named(metric).scale * chance[metric], **DOTTED)
    name_rows(all_axes[0], ticks)
    return figure


# Every method and metric


def _fill_for_classes(results: Results, view: View, table: Table) -> None:
    """Fills in the accuracy with its SD and its interval, and the means of the other metrics."""
    accuracies = {
        name: results.metric(view, name, "accuracy") for name in (*results.methods, *results.baselines_in(view))
    }
    if results.target.is_binary:
        metrics = ["balanced_accuracy", "f1", "auroc", "sensitivity", "specificity"]
        about_classes = f"The positive class is {results.target.labels[0]}."
    else:
        metrics = ["balanced_accuracy", "macro_f1", "auroc"]
        about_classes = "AUROC is of each class against the rest."
    table.notes.append(
        f"All but AUROC are percentages. The interval is for accuracy, over {results.nouns.participant}s."
    )
    if not all(math.isnan(accuracy.sd) for accuracy in accuracies.values()):
        table.notes.append(f"± is the SD over the repeats, which all have the same {results.nouns.people}.")
    if results.folds_of(view):
        metrics.append("auroc_within_folds")
        table.notes.append(
            f"AUROC within folds compares only {results.nouns.people} of one fold, whose scores share a scale."
        )
    table.notes.append(about_classes)
    if results.calibrated:
        table.notes.append("A calibrated method's threshold was set in its training data.")
    table.header += ["Accuracy", "95% interval", *(metric_named(metric).title for metric in metrics)]
    for name, accuracy in accuracies.items():
        spread = with_spread(100 * accuracy.mean, 100 * accuracy.sd, digits=1)
        own = view.rows_in(results.metrics).query("method == @name").set_index("metric")["mean"]
        means = [number(metric, own.get(metric, math.nan)) for metric in metrics]  # a fixed model has no folds
        table.add(name, spread, interval(accuracy), *means, style=results.style_of(name))


def _fill_for_a_number(results: Results, view: View, table: Table) -> None:
    metrics = results.target.main_metrics
    table.header += map(heading, metrics)
    table.notes.append(
        f"Of {column_title(results.target.column)}, with 95% intervals over {results.nouns.participant}s."
    )
    for name in (*results.methods, *results.baselines_in(view)):
        table.add(name, *cells(results, name, [(view, metric) for metric in metrics]), style=results.style_of(name))


def results_tables(results: Results) -> Iterator[Table]:
    fill = _fill_for_classes if results.target.labels else _fill_for_a_number
    for view in results.views:
        title = f"All results{results.on(view)} for {results.size_of(view)}"
        table = Table(f"results_{results.file_names[view]}", title, ["Method"])
        fill(results, view, table)
        if folds := results.folds_of(view):
            table.notes.append(f"Pooled over {folds} folds: for each, {results.fitted_here} learned from the others.")
        if results.external:
            table.notes.append(results.external_note)
        if view not in results.headline_views:
            table.notes.append(OVERLAP_NOTE)
        for name, method in results.methods.items():
            if len(method.parts) > 1:
                table.notes.append(f"{name} blends {', '.join(part.name for part in method.parts)}.")
        yield table


def subgroup_tables(results: Results) -> Iterator[Table]:
    """The primary method within each sex, and within bands of the other covariates."""
    metrics = results.target.subgroup_metrics
    header = ["Subgroup", "Transcripts", "Participants", *map(heading, metrics)]
    note = (
        f"Small groups can differ widely by chance. Those of fewer than {FEWEST} people are not shown. A number is cut "
        f"into thirds, each named by its mean. {BLANK} is a figure that needs a class which the subgroup lacks. "
        "subgroups.csv has every group, method and metric."
    )
    subgroups = results.subgroups
    subgroups = subgroups[(subgroups["method"] == results.primary) & (subgroups["n_participants"] >= FEWEST)]
    for view in results.views:
        title = f"{results.primary} by subgroup{results.on(view)}"
        table = Table(f"subgroups_{results.file_names[view]}", title, header, notes=[note])
        corpus = results.with_truth(view.corpus)
        for covariate, of_covariate in view.rows_in(subgroups).groupby("covariate", sort=False):
            titles = band_titles(corpus[covariate].infer_objects(), corpus["group"])
            for group, of_group in of_covariate[of_covariate["group"].isin(titles)].groupby("group", sort=False):
                figures = {row.metric: with_interval(row) for row in of_group.itertuples()}
                sizes = map(str, of_group[["n", "n_participants"]].iloc[0])
                table.add(f"{column_title(covariate)}: {titles[group]}", *sizes, *(figures[name] for name in metrics))
        yield table
