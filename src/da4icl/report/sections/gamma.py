"""Sweeps over γ: a curve where it is one number, and each schedule by depth beside its result where it is not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from da4icl.methods.abilities import Anchors
from da4icl.report.render.plotting import (
    Exhibit,
    Plot,
    Point,
    draw_points,
    legend,
    majority_line,
    panels,
    short,
    swept_curve,
)
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.wording import heading, with_interval
from da4icl.settings import MAJORITY

Schedules = dict[str, tuple[float, ...]]  # by method, γ at each block
PICKED = "One picked from this figure is picked on the test data."
MOST_SCHEDULES = 40


def _sweeps(results: Results) -> list[Schedules]:
    """Methods that differ only in how strongly they anchor each block."""
    sweeps: dict[str, Schedules] = defaultdict(dict)
    for method in results.settings.methods:
        for model in results.models_of(method.name)[:1] if not method.needs.chooses_gamma else ():
            if isinstance(method, Anchors):
                strengths = method.strengths(model["blocks"])
                sweeps[method.model_dump_json(exclude={"name", "gamma", "blocks"})][method.name] = strengths
    return [sweep for sweep in sweeps.values() if len(set(sweep.values())) > 1]


def _table(results: Results, name: str, title: str, methods: Sequence[str]) -> Table:
    table = Table(name, title, ["Method", *(f"{view} {heading('accuracy')}" for view in results.views)])
    for method in methods:
        table.add(method, *(with_interval(results.metric(view, method, "accuracy")) for view in results.views))
    return table


def scalars(results: Results) -> Iterator[Exhibit]:
    even = ({own[0]: name for name, own in sweep.items() if len(set(own)) == 1} for sweep in _sweeps(results))
    if not (curves := [dict(sorted(sweep.items())) for sweep in even if len(sweep) > 1]) or not results.views:
        return
    figure, all_axes = panels(results.views, "Accuracy (%)")
    for view, axes in zip(results.views, all_axes, strict=True):
        for number, curve in enumerate(curves):
            names = list(curve.values())
            swept_curve(results, view, axes, list(curve), names, number, f"{names[0]} to {names[-1]}")
        majority_line(results, view, axes)
        axes.set_xlabel("γ at every block")
    legend(figure, all_axes)
    caption = f"Accuracy against γ, with 95% intervals over participants and the majority class dashed. {PICKED}"
    table = _table(results, "gamma", "One γ for all blocks", [name for curve in curves for name in curve.values()])
    yield Exhibit([table], Plot("gamma", caption, figure))


def schedules(results: Results) -> Iterator[Exhibit]:
    uneven = [sweep for sweep in _sweeps(results) if any(len(set(own)) > 1 for own in sweep.values())]
    every = {name: own for sweep in uneven for name, own in sweep.items()}
    if not (shown := dict(list(every.items())[:MOST_SCHEDULES])) or not results.views:
        return
    depth = max(map(len, shown.values()))
    strengths = np.array([[*own, *[np.nan] * (depth - len(own))] for own in shown.values()])
    figure = Figure(figsize=(4.6 + 1.6 * len(results.views), 1.4 + 0.3 * len(shown)), layout="constrained")
    left, *all_axes = figure.subplots(1, 1 + len(results.views), sharey=True)
    most, is_signed = np.nanmax(np.abs(strengths)), np.nanmin(strengths) < 0
    edges = (np.arange(size + 1) - 0.5 for size in strengths.shape[::-1])
    mesh = left.pcolormesh(*edges, strengths, cmap="RdBu" if is_signed else "Blues", vmin=-most * is_signed, vmax=most)
    figure.colorbar(mesh, ax=left, location="top", label="γ")
    left.hlines(np.arange(len(shown) - 1) + 0.5, -0.5, depth - 0.5, "white", linewidth=3)
    left.locator_params("x", integer=True, nbins=5)
    left.set(yticks=range(len(shown)), yticklabels=[short(results.titled(name), 36) for name in shown], xlabel="Block")
    left.set_ylim(len(shown) - 0.5, -0.5)
    for view, axes in zip(results.views, all_axes, strict=True):
        rows = [results.metric(view, name, "accuracy") for name in shown]
        draw_points(axes, "accuracy", [Point(row.mean, row.ci_low, row.ci_high) for row in rows])
        axes.axvline(100 * results.metric(view, MAJORITY, "accuracy").mean, color="0.3", linestyle="--", linewidth=0.8)
        axes.set(title=short(str(view), 20), xlabel="Accuracy (%)")
    which = f"The first {len(shown)} schedules" if len(shown) < len(every) else "Each schedule"
    caption = f"{which} of γ by depth, with the accuracy and its 95% interval. The majority class is dashed. {PICKED}"
    yield Exhibit(
        [_table(results, "gamma_schedules", "γ by depth", list(every))], Plot("gamma_schedules", caption, figure)
    )
