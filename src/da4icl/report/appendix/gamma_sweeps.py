"""Sweeps over γ: a curve where it is one number, and each schedule by depth beside its result where it is not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.methods.abilities import Anchors
from da4icl.report.lines import majority_line, swept_curve
from da4icl.report.render.exhibit import Exhibit, Plot
from da4icl.report.render.plotting import DASHED, Point, cell_edges, draw_points, legend, panels, short
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.wording import heading, with_interval
from da4icl.settings import MAJORITY

Schedules = dict[str, tuple[float, ...]]  # by method, γ at each block
Curve = dict[float, str]  # by the γ that it has at every block, the name of a method
PICKED = "A γ picked from these is picked on the test data, and no figure is corrected for that."
MOST_SCHEDULES = 40


def exhibits(results: Results) -> Iterator[Exhibit]:
    """The curves and the schedules of the study's sweeps, if it has any."""
    if not results.views:
        return
    curves = []
    uneven: Schedules = {}
    for sweep in _sweeps(results):
        curve = {schedule[0]: name for name, schedule in sweep.items() if _is_even(schedule)}
        if len(curve) > 1:
            curves.append(dict(sorted(curve.items())))
        if not all(map(_is_even, sweep.values())):
            uneven |= sweep
    if curves:
        methods = [name for curve in curves for name in curve.values()]
        yield Exhibit([_table(results, "gamma", "One γ for all blocks", methods)], _curves_plot(results, curves))
    if uneven:
        yield Exhibit(
            [_table(results, "gamma_schedules", "γ by depth", list(uneven))], _schedules_plot(results, uneven)
        )


def _is_even(schedule: tuple[float, ...]) -> bool:
    return len(set(schedule)) == 1


def _sweeps(results: Results) -> list[Schedules]:
    """Each set of methods that differ only in how strongly they anchor each block."""
    sweeps: dict[str, Schedules] = defaultdict(dict)
    for method in results.settings.methods:
        models = results.models_of(method.name)
        if models and isinstance(method, Anchors) and not method.needs.chooses_gamma:
            other_settings = method.model_dump_json(exclude={"name", "gamma", "blocks"})
            sweeps[other_settings][method.name] = method.strengths(models[0]["blocks"])
    return [sweep for sweep in sweeps.values() if len(set(sweep.values())) > 1]


def _table(results: Results, name: str, title: str, methods: Sequence[str]) -> Table:
    table = Table(name, title, ["Method", *(f"{view} {heading('accuracy')}" for view in results.views)])
    table.notes.append(PICKED)
    for method in methods:
        table.add(method, *(with_interval(results.metric(view, method, "accuracy")) for view in results.views))
    return table


def _curves_plot(results: Results, curves: Sequence[Curve]) -> Plot:
    figure, all_axes = panels(list(map(results.name_of, results.views)), heading("accuracy"))
    for view, axes in zip(results.views, all_axes, strict=True):
        for number, curve in enumerate(curves):
            methods = list(curve.values())
            swept_curve(results, view, axes, list(curve), methods, number, f"{methods[0]} to {methods[-1]}")
        majority_line(results, view, axes)
        axes.set_xlabel("γ at every block")
    legend(figure, all_axes)
    caption = f"Accuracy against γ, with 95% intervals over participants and the majority class dashed. {PICKED}"
    return Plot("gamma", caption, figure)


def _draw_schedules(results: Results, figure: Figure, axes: Axes, schedules: Schedules) -> None:
    """Draws a strip for each method, shaded by γ at each block."""
    depth = max(map(len, schedules.values()))
    strengths = np.full((len(schedules), depth), np.nan)  # a model with fewer blocks leaves a gap
    for row, schedule in enumerate(schedules.values()):
        strengths[row, : len(schedule)] = schedule
    highest = np.nanmax(np.abs(strengths))
    colours, lowest = ("RdBu", -highest) if np.nanmin(strengths) < 0 else ("Blues", 0)
    mesh = axes.pcolormesh(*cell_edges(strengths.shape), strengths, cmap=colours, vmin=lowest, vmax=highest)
    figure.colorbar(mesh, ax=axes, location="top", label="γ")
    axes.hlines(np.arange(len(schedules) - 1) + 0.5, -0.5, depth - 0.5, "white", linewidth=3)
    axes.locator_params("x", integer=True, nbins=5)
    names = [short(results.titled(name), 36) for name in schedules]
    axes.set(yticks=range(len(names)), yticklabels=names, xlabel="Block")
    axes.set_ylim(len(names) - 0.5, -0.5)


def _schedules_plot(results: Results, schedules: Schedules) -> Plot:
    shown = dict(islice(schedules.items(), MOST_SCHEDULES))
    figure = Figure(figsize=(4.6 + 1.6 * len(results.views), 1.4 + 0.3 * len(shown)), layout="constrained")
    strips, *all_axes = figure.subplots(1, 1 + len(results.views), sharey=True)
    _draw_schedules(results, figure, strips, shown)
    for view, axes in zip(results.views, all_axes, strict=True):
        rows = [results.metric(view, name, "accuracy") for name in shown]
        draw_points(axes, "accuracy", [Point(row.mean, row.ci_low, row.ci_high) for row in rows])
        axes.axvline(100 * results.metric(view, MAJORITY, "accuracy").mean, **DASHED)
        axes.set(title=short(results.name_of(view), 20), xlabel=heading("accuracy"))
    which = f"The first {len(shown)} schedules" if len(shown) < len(schedules) else "Each schedule"
    caption = f"{which} of γ by depth, with the accuracy and its 95% interval. The majority class is dashed. {PICKED}"
    return Plot("gamma_schedules", caption, figure)
