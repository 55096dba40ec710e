"""How well the methods did: beside the baselines, against each other, and within subgroups."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import pandas as pd
from matplotlib.figure import Figure

from da4icl.evaluation.differences import ALPHA
from da4icl.evaluation.intervals import people_needed, people_needed_for_error
from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.report.plotting import COLOURS, DOTTED, LETTER_INCHES, draw_intervals, name_rows, short
from da4icl.report.privacy import FEWEST, band_titles
from da4icl.report.results import MOST_FEATURED, Results, View
from da4icl.report.table import Cell, Table
from da4icl.report.wording import (
    BLANK,
    Row,
    column_title,
    first_few,
    gap,
    heading,
    interval,
    listed,
    mean_count,
    number,
    p_value,
    ranged,
    with_interval,
    with_spread,
)

MOST_COLUMNS = 4
LOPSIDED = 0.5  # the share found of one class less that of another
STANDINGS = ("better", "ahead", "worse", "unclear")  # in the order in which they are told
OVERLAP_NOTE = "These figures count queries that overlap the support set, and can be too high."

Columns = Sequence[tuple[View, str]]  # each one's view and metric


# What the sentences say


def has_misplaced_threshold(results: Results, view: View, method: str) -> bool:
    """Whether the scores rank the classes beyond chance, while the answers favour one class and do not beat chance."""
    if not results.target.labels or results.beats_chance(view, method):
        return False
    if not results.beats_chance(view, method, results.target.ranking_metric):
        return False
    shares = results.shares_found(view, method)
    return bool(shares.max() - shares.min() >= LOPSIDED)


def found_by_class(results: Results, view: View) -> pd.Series:
    """For each class, how many the primary method got right, as in "10 of 12 AD"."""
    counts = results.confusion(view, results.primary)
    return counts.apply(lambda row: f"{mean_count(row[row.name])} of {mean_count(row.sum())} {row.name}", axis=1)


def most_missed(results: Results, view: View) -> list[str]:
    """The classes of which the primary method found the smallest share."""
    shares = results.shares_found(view, results.primary)
    return [label for label, share in shares.items() if math.isclose(share, shares.min())]


def sample_sizes(results: Results, view: View) -> list[int]:
    """The participants for an interval of ±10 and of ±5 points, or for RMSE percent. Empty if there is no interval."""
    row = results.metric(view, results.primary, results.target.main_metrics[0])
    bounds = row.ci_low, row.ci_high
    if results.target.labels and row.ci_low < row.ci_high:
        return [people_needed(row.mean, bounds, row.n_participants, half) for half in (0.1, 0.05)]
    if 0 < row.ci_low < row.ci_high < math.inf:
        return [people_needed_for_error(bounds, row.n_participants, part) for part in (0.1, 0.05)]
    return []


def is_ahead(row: Row) -> bool:
    """Whether the row's difference favours its first method."""
    return bool(row.difference < 0 if metric_named(row.metric).less_is_better else row.difference > 0)


def primary_comparisons(results: Results, view: View) -> list[Row]:
    """The rows of `differences` in the first of the main metrics, which is never plain accuracy."""
    differences = view.rows_in(results.differences).dropna(subset="difference")
    return list(differences[differences["metric"] == results.target.main_metrics[0]].itertuples())


def _standing(results: Results, view: View, row: Row) -> str | None:
    if math.isnan(row.p_holm):
        return None
    if row.p_holm >= ALPHA:
        return "unclear"
    if not is_ahead(row):
        return "worse"
    return "better" if results.beats_chance(view, row.method) else "ahead"


def better_than(results: Results, view: View, name: str) -> list[str]:
    """The methods that a primary comparison shows to be better than this method or baseline."""
    rows = primary_comparisons(results, view)
    return [row.method for row in rows if row.reference == name and _standing(results, view, row) == "better"]


def verdicts(results: Results, view: View) -> list[tuple[list[str], str, str]]:
    """What the primary comparisons show: some methods, one of `STANDINGS`, and whom they stand so against."""
    rivals = defaultdict(list)
    for row in primary_comparisons(results, view):
        if standing := _standing(results, view, row):
            rivals[standing, row.method].append(row.reference)
    methods = defaultdict(list)
    for (standing, method), names in rivals.items():
        methods[standing, first_few(names)].append(method)
    return [(methods[key], *key) for key in sorted(methods, key=lambda key: STANDINGS.index(key[0]))]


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
    metrics = results.target.main_metrics
    if len(results.headline_views) * len(metrics) > MOST_COLUMNS:
        metrics = metrics[:1]
    return list(product(results.headline_views, metrics))


def _metrics_explained(results: Results) -> str:
    target = results.target
    if not target.labels:
        return (
            "RMSE is the root of the mean squared error and MAE the mean absolute error, so less is better; r is the "
            "correlation of estimate and truth."
        )
    ranked = f"two {results.nouns.people} of different classes" if target.is_binary else "one class against the rest"
    return (
        "Balanced accuracy is the share of right answers, averaged over the classes. AUROC is how often the scores put "
        f"{ranked} in the right order: 0.5 is chance, and 1 is always."
    )


def _fill_overview(results: Results, table: Table, columns: Columns) -> Table:
    for name in rows_shown(results):
        if any(_metric(results, view, name, metric) for view, metric in columns):
            style = results.style_of(name)
            table.add(Cell(name, style, results.gloss(name)), *cells(results, name, columns), style=style)
    explained = _metrics_explained(results)
    table.notes.append(f"In brackets are 95% intervals, and the baselines come last. {explained}")
    return table


def overview_tables(results: Results) -> Iterator[Table]:
    """The table that the page opens with, and then one for each other view, which the page does not show."""
    if len(results.headline_views) > 1:
        columns = _overview_columns(results)
        sizes = listed(f"{view} ({results.size_of(view)})" for view in results.headline_views)
        header = ["Method", *(f"{view}: {heading(metric)}" for view, metric in columns)]
        yield _fill_overview(results, Table("overview", f"Results on {sizes}", header), columns)
    metrics = results.target.main_metrics
    for view in dict.fromkeys([*results.headline_views, *results.views]):
        title = f"Results{results.on(view)} for {results.size_of(view)}"
        table = Table(f"overview_{results.file_names[view]}", title, ["Method", *map(heading, metrics)])
        if view not in results.headline_views:
            table.notes.append(OVERLAP_NOTE)
        yield _fill_overview(results, table, [(view, metric) for metric in metrics])


def overview_figure(results: Results) -> Figure | None:
    """A forest plot of the table that the page opens with."""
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
    colours = [COLOURS[0] if name in results.methods else "0.5" for name in names]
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
    table.notes.append(f"Percent, but for AUROC. The interval is for accuracy, over {results.nouns.participant}s.")
    if not all(math.isnan(accuracy.sd) for accuracy in accuracies.values()):
        table.notes.append(f"± is the SD over {results.repeats(view)}, which all have the same {results.nouns.people}.")
    if results.folds_of(view):
        metrics.append("auroc_within_folds")
        table.notes.append(
            f"AUROC within folds compares only {results.nouns.people} of one fold, whose scores share a scale."
        )
    table.notes.append(about_classes)
    if results.calibrated:
        table.notes.append("A calibrated method's answers aim at balanced accuracy.")
    table.header += ["Accuracy", "95% interval", *(metric_named(metric).title for metric in metrics)]
    for name, accuracy in accuracies.items():
        spread = with_spread(100 * accuracy.mean, 100 * accuracy.sd, digits=1)
        means = [number(metric, results.metric(view, name, metric).mean) for metric in metrics]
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
        if results.imported:
            table.notes.append(results.imported_note)
        if view not in results.headline_views:
            table.notes.append(OVERLAP_NOTE)
        for name, method in results.methods.items():
            if len(method.parts) > 1:
                table.notes.append(f"{name} blends {', '.join(part.name for part in method.parts)}.")
        yield table


# Comparisons


def differences_tables(results: Results) -> Iterator[Table]:
    """How far the methods lie from each other in the main metrics."""
    metrics = results.target.main_metrics
    header = ["Comparison", *(title for metric in metrics for title in (heading(metric), "p, corrected"))]
    family = "the pairs named in `comparisons`" if results.settings.comparisons else "each method against the reference"
    note = (
        f"The first method less the second, with a paired 95% interval over {results.nouns.participant}s. Each p has "
        f"Holm's correction over its column, which holds {family}; the intervals have none."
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
        if added := list(view.rows_in(results.added).itertuples()):
            yield _added_table(results, view, added)


def _confounds_table(results: Results, view: View, rows: Sequence[Row]) -> Table:
    first = rows[0]  # all have one metric and one best method
    header = ["Baseline", heading(first.metric), "Best method less baseline", "As good", "The best method is"]
    title = f"Each baseline against the best method{results.on(view)}"
    table = Table(f"confounds_{results.file_names[view]}", title, header)
    if first.n_methods > 1:
        table.notes.append(
            f"The best method is {first.best}. It was picked from {first.n_methods} on these same queries, which the "
            "test corrects for (Bonferroni), and the paired 95% interval does not."
        )
    else:
        table.notes.append(f"The method is {first.best}, and each difference has a paired 95% interval.")
    table.notes.append("A baseline is as good where it beats chance, and that method is not clearly better.")
    for row in rows:
        table.add(
            f"{column_title(row.covariate)} alone" if isinstance(row.covariate, str) else row.baseline,
            ranged(row.metric, row.mean, row.mean_low, row.mean_high),
            gap(row),
            Cell("yes", "best") if row.as_good else "no",
            "not clearly different" if row.standing == "unclear" else row.standing,
        )
    return table


def _added_table(results: Results, view: View, rows: Sequence[Row]) -> Table:
    metric = rows[0].metric
    of_covariates = rows[0].covariates  # the same in every row
    header = ["Method", f"{heading(metric)} with it", "Difference", "p", "p, corrected", "Adds"]
    title = f"What each method adds to the covariates{results.on(view)}"
    table = Table(f"added_{results.file_names[view]}", title, header)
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
