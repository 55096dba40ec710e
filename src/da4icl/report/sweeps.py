"""What was chosen or calibrated on the support set, and methods that differ only in γ or in their model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.report.about_methods import gamma_schedule, settings_except
from da4icl.report.plotting import COLOURS, DASHED, draw_intervals, legend, legend_label, panels, scaled, short
from da4icl.report.results import Choice, GammaCurve, Results, View
from da4icl.report.run_record import ModelRecord
from da4icl.report.table import Cell, Table
from da4icl.report.wording import BLANK, heading, interval, number, unit, with_interval, with_spread
from da4icl.settings import INNER_FOLDS, MAJORITY

MOST_SCHEDULES = 40
HELD_OUT = f"Held-out figures are over {INNER_FOLDS} inner folds of the training set, with accuracy in percent."
PICKED = "A γ picked from these is picked on the test data, and no figure is corrected for that."

Schedules = dict[str, tuple[float, ...]]  # by method, γ at each layer
Curve = Mapping[str, float]  # by method, its place on the x axis
Family = dict[str, ModelRecord]  # methods that differ only in their model: by name, each one's, the smallest first


# Choices on the support set


def _repeat(choice: Choice | GammaCurve) -> int:
    """The repeat of the folds. Only the first stands on the page, with the whole support set."""
    return choice.draw or 0


def _support_set(choice: Choice | GammaCurve) -> str:
    if choice.fold is None:
        return "whole"
    return f"without fold {choice.fold}" if choice.draw is None else f"repeat {choice.draw}, without fold {choice.fold}"


def choices_tables(results: Results) -> Iterator[Table]:
    header = ["Method", "Training set", "γ", "Layer", "Threshold"]
    header += ["Held-out balanced accuracy", "Held-out AUROC", "Held-out RMSE"]
    table = Table("choices", "What was chosen in the training set", header, left=2)
    table.notes.append(
        f"{HELD_OUT} They are optimistic, so report the results above instead. "
        "Where repeats share a training set, the threshold is the first repeat's."
    )
    table.most_shown = sum(_repeat(choice) == 0 for choice in results.choices)
    for choice in sorted(results.choices, key=_repeat):
        chosen = choice.gamma or BLANK, choice.layer or BLANK, with_spread(choice.threshold, digits=3)
        held_out = number("accuracy", choice.balanced_accuracy), number("auroc", choice.auroc), with_spread(choice.rmse)
        table.add(choice.method, _support_set(choice), *chosen, *held_out)
    yield table.trimmed()


def gamma_auto_tables(results: Results) -> Iterator[Table]:
    header = ["Method", "Training set", "γ", "Held-out balanced accuracy", "Held-out AUROC", "Chosen"]
    table = Table("gamma_auto", "The candidates for γ", header, left=3, notes=[HELD_OUT])
    table.most_shown = sum(len(curve.points) for curve in results.gamma_curves if _repeat(curve) == 0)
    for curve in sorted(results.gamma_curves, key=_repeat):
        for gamma, (balanced_accuracy, auroc) in curve.points.items():
            mark, style = ("yes", "best") if gamma == curve.chosen else ("", "")
            held_out = number("accuracy", balanced_accuracy), number("auroc", auroc)
            table.add(curve.method, _support_set(curve), gamma, *held_out, Cell(mark), style=style)
    yield table


def gamma_auto_figure(results: Results) -> Figure | None:
    """The held-out accuracy of each candidate under `gamma: auto`."""
    by_method = defaultdict(list)
    for curve in results.gamma_curves:
        by_method[curve.method].append(curve)
    if not by_method:
        return None
    figure, all_axes = panels(list(map(results.titled, by_method)), "Held-out balanced accuracy (%)")
    for curves, axes in zip(by_method.values(), all_axes, strict=True):
        for curve in reversed(curves):  # the first is the whole support set's, and lies on top
            heights = [100 * balanced_accuracy for balanced_accuracy, _ in curve.points.values()]
            colour, label = (COLOURS[0], "whole training set") if curve.fold is None else ("0.7", "without one fold")
            axes.plot(heights, "o-", color=colour, markersize=4, label=label)
            chosen = list(curve.points).index(curve.chosen)
            axes.plot(chosen, heights[chosen], "o", markersize=11, mfc="none", mec=COLOURS[3], label="chosen")
        axes.axhline(100 * chance_levels(results.target)["balanced_accuracy"], **DASHED)
        ticks = [gamma if len(gamma) <= 16 else gamma[:15] + "…" for gamma in curves[0].points]
        axes.set(xticks=range(len(ticks)), xticklabels=ticks, xlabel="γ")
        axes.tick_params("x", labelrotation=45 if sum(map(len, ticks)) > 36 else 0)
        axes.margins(0.12)
    legend(figure, all_axes)
    return figure


# Curves over a setting


def majority_line(results: Results, view: View, axes: Axes) -> None:
    """Draws the accuracy of the majority class across the axes, if the study has one."""
    if results.target.labels:
        axes.axhline(100 * results.metric(view, MAJORITY, "accuracy").mean, **DASHED)


def _curves_figure(results: Results, curves: Sequence[tuple[str, Curve]], x_label: str) -> Figure:
    """The target's swept metric with its 95% band, for each view and each labelled curve."""
    metric = results.target.swept_metric
    figure, all_axes = panels(list(map(results.name_of, results.views)), heading(metric))
    for view, axes in zip(results.views, all_axes, strict=True):
        for place, (label, curve) in enumerate(curves):
            x = list(curve.values())
            colour = COLOURS[place % len(COLOURS)]
            means, lows, highs = scaled(metric, [results.metric(view, name, metric) for name in curve])
            axes.plot(x, means, "o-", color=colour, label=legend_label(results.titled(label)))
            axes.fill_between(x, lows, highs, color=colour, alpha=0.15, linewidth=0)
        majority_line(results, view, axes)
        axes.set_xlabel(x_label)
    legend(figure, all_axes)
    return figure


# Sweeps over γ


def _gamma_sweeps(results: Results) -> list[Schedules]:
    """Each set of evaluated methods that differ only in how strongly they anchor each layer."""
    sweeps: dict[str, Schedules] = defaultdict(dict)
    for name, method in results.methods.items():
        models = results.models_of(name)
        if results.views and models and (schedule := gamma_schedule(method, models[0]["blocks"])):
            sweeps[settings_except(method, "gamma", "blocks")][name] = schedule
    return [sweep for sweep in sweeps.values() if len(set(sweep.values())) > 1]


def _gamma_curves(results: Results) -> Iterator[Curve]:
    """For each sweep, the methods that have one γ at every layer, in order of that."""
    for sweep in _gamma_sweeps(results):
        names = {schedule[0]: name for name, schedule in sweep.items() if len(set(schedule)) == 1}
        if len(names) > 1:
            yield {names[gamma]: gamma for gamma in sorted(names)}


def _uneven_schedules(results: Results) -> Schedules:
    """All methods of the sweeps in which some γ varies by depth."""
    sweeps = [sweep for sweep in _gamma_sweeps(results) if any(len(set(each)) > 1 for each in sweep.values())]
    return {name: schedule for sweep in sweeps for name, schedule in sweep.items()}


def _accuracy_tables(results: Results, name: str, title: str, methods: Sequence[str]) -> Iterator[Table]:
    header = ["Method", *(f"{view} {heading('accuracy')}" for view in results.views)]
    table = Table(name, title, header, notes=[PICKED])
    for method in methods:
        table.add(method, *(with_interval(results.metric(view, method, "accuracy")) for view in results.views))
    yield table


def gamma_tables(results: Results) -> Iterator[Table]:
    methods = [name for curve in _gamma_curves(results) for name in curve]
    return _accuracy_tables(results, "gamma", "One γ for all layers", methods)


def schedules_tables(results: Results) -> Iterator[Table]:
    return _accuracy_tables(results, "gamma_schedules", "γ by depth", list(_uneven_schedules(results)))


def gamma_figure(results: Results) -> Figure | None:
    """The results of methods that differ only in a single γ."""
    curves = []
    for curve in _gamma_curves(results):
        first, *_, last = curve
        curves.append((f"{first} to {last}", curve))
    return _curves_figure(results, curves, "γ at every layer") if curves else None


def _draw_schedules(results: Results, figure: Figure, axes: Axes, schedules: Schedules) -> None:
    """Draws a strip for each method, shaded by γ at each layer."""
    depth = max(map(len, schedules.values()))
    strengths = np.full((len(schedules), depth), np.nan)  # a model with fewer layers leaves a gap
    for row, schedule in enumerate(schedules.values()):
        strengths[row, : len(schedule)] = schedule
    highest = np.nanmax(np.abs(strengths))
    colours, lowest = ("RdBu", -highest) if np.nanmin(strengths) < 0 else ("Blues", 0)
    mesh = axes.pcolormesh(range(depth), range(len(schedules)), strengths, cmap=colours, vmin=lowest, vmax=highest)
    figure.colorbar(mesh, ax=axes, location="top", label="γ")
    axes.hlines(np.arange(len(schedules) - 1) + 0.5, -0.5, depth - 0.5, "white", linewidth=3)
    axes.locator_params("x", integer=True, nbins=5)
    names = [short(results.titled(name), 36) for name in schedules]
    axes.set(yticks=range(len(names)), yticklabels=names, xlabel="Layer", ylim=(len(names) - 0.5, -0.5))


def schedules_figure(results: Results) -> Figure | None:
    """The results of methods that differ only in γ by depth, or in `blocks`."""
    shown = dict(islice(_uneven_schedules(results).items(), MOST_SCHEDULES))
    if not shown:
        return None
    figure = Figure(figsize=(4.6 + 1.6 * len(results.views), 1.4 + 0.3 * len(shown)), layout="constrained")
    strips, *all_axes = figure.subplots(1, 1 + len(results.views), sharey=True)
    _draw_schedules(results, figure, strips, shown)
    for view, axes in zip(results.views, all_axes, strict=True):
        draw_intervals(axes, "accuracy", [results.metric(view, name, "accuracy") for name in shown], COLOURS[0])
        axes.axvline(100 * results.metric(view, MAJORITY, "accuracy").mean, **DASHED)
        axes.set_title(short(results.name_of(view), 20))
    return figure


# Sweeps over models


def _families(results: Results) -> list[Family]:
    if len(results.run["models"]) < 2 or not results.views:
        return []
    families: dict[tuple[object, ...], Family] = defaultdict(dict)
    for name, method in results.methods.items():
        if len(models := results.models_of(name)) == 1:
            families[method.calibrate, *(settings_except(part, "model") for part in method.parts)][name] = models[0]
    return [dict(sorted(family.items(), key=lambda item: item[1]["parameters"])) for family in families.values()]


def _size_in_words(parameters: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if parameters >= size:
            return f"{parameters / size:.3g}{suffix}"
    return str(parameters)


def models_tables(results: Results) -> Iterator[Table]:
    swept = results.target.swept_metric
    ranking = results.target.ranking_metric
    titles = metric_named(swept).title, "95% interval", metric_named(ranking).title
    header = ["Method", "Model", "Parameters", "Precision"]
    header += [f"{view} {title}" for view in results.views for title in titles]
    note = "Methods that differ only in their model stand together, the smallest model first."
    table = Table("models", "The models compared", header, left=2)
    table.notes.append(f"{metric_named(swept).title} is in percent. {note}" if unit(swept) else note)
    for family in _families(results):
        for name, model in family.items():
            cells = [results.paths.of_model(model["name"]), _size_in_words(model["parameters"]), model["precision"]]
            for view in results.views:
                row = results.metric(view, name, swept)
                cells += [number(swept, row.mean), interval(row)]
                cells.append(number(ranking, results.metric(view, name, ranking).mean))
            table.add(name, *cells)
    yield table


def scale_figure(results: Results) -> Figure | None:
    """The results against model size, for methods that differ only in their model."""
    curves = []
    for family in _families(results):
        sizes = {name: model["parameters"] for name, model in family.items()}
        if len(set(sizes.values())) > 1:
            label, _, _ = results.paths(next(iter(family))).partition("[model=")
            curves.append((label, sizes))
    if not curves:
        return None
    figure = _curves_figure(results, curves, "Parameters")
    ticks = sorted({size for _, sizes in curves for size in sizes.values()})
    for axes in figure.axes:
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set(xticks=ticks, xticklabels=list(map(_size_in_words, ticks)))
    return figure
