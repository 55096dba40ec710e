"""The style and the layout that all figures share."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from da4icl.report.render.table import Table
from da4icl.report.results import Results, View
from da4icl.report.wording import heading, scale
from da4icl.settings import MAJORITY

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",  # so that the browser finds a font for any script
    "svg.hashsalt": "da4icl",
}
# Okabe and Ito's, which people with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


class Exhibit(NamedTuple):
    """Tables, and the figure that stands beside them."""

    tables: Sequence[Table] = ()
    plot: Plot | None = None
    is_folded: bool = False  # the page shows only its title, until that is clicked


def key(name: str) -> str:
    """A label for the legend. Matplotlib would drop one that begins with an underscore."""
    return f" {name}"


def short(name: str, width: int = 28) -> str:
    return textwrap.fill(name, width, max_lines=3, placeholder="…")


def panels(titles: Sequence[object], y_label: str, share: bool = True, columns: int = 0) -> tuple[Figure, list[Any]]:
    columns = columns or (len(titles) if len(titles) <= 3 else 2 if len(titles) == 4 else 3)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(1.5 + 2.7 * columns, 2.7 * rows + 0.7), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=share, squeeze=False)
    for axes, title in zip(grid.flat, titles, strict=False):
        axes.set_title(short(str(title), 36))
    for axes in grid.flat[len(titles) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(y_label)
    return figure, list(grid.flat[: len(titles)])


def legend(figure: Figure, axes: Sequence[Any], title: str | None = None) -> None:
    entries = {
        short(label.removeprefix(" "), 50): h
        for each in axes
        for h, label in zip(*each.get_legend_handles_labels(), strict=True)
    }
    columns = max(1, int(figure.get_figwidth() // (0.7 + 0.07 * max(map(len, entries)))))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=min(len(entries), columns), title=title)


def majority_line(results: Results, view: View, axes: Any) -> None:
    if not results.settings.quantity:
        axes.axhline(100 * results.metric(view, MAJORITY, "accuracy").mean, color="0.3", linestyle="--", linewidth=0.8)


def swept_curve(
    results: Results, view: View, axes: Any, x: Sequence[float], methods: Sequence[str], number: int, label: str
) -> None:
    """With its 95% band, in the colour of this number."""
    metric, colour = results.swept_metric, COLOURS[number % len(COLOURS)]
    rows = [results.metric(view, name, metric) for name in methods]
    mean, low, high = scale(metric) * np.array([[row.mean, row.ci_low, row.ci_high] for row in rows]).T
    axes.plot(x, mean, "o-", color=colour, label=key(results.titled(label)))
    axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)


class Point(NamedTuple):
    value: float
    low: float
    high: float
    is_yardstick: bool = False


def forest(
    blocks: Mapping[str, Mapping[str, Sequence[Point]]],
    metrics: Sequence[str],
    lines: Mapping[str, float],
    suffix: str = "",
) -> Figure:
    """A block of rows for each title. A row has a point and its interval for each metric; `lines` are dotted."""
    names = {title: [short(name) for name in rows] for title, rows in blocks.items()}
    heights = [len(own) * (0.1 + 0.15 * max(len(name.splitlines()) for name in own)) + 0.2 for own in names.values()]
    widest = max(len(line) for own in names.values() for name in own for line in name.splitlines())
    size = (
        0.4 + 0.07 * widest + (2.0 if len(metrics) < 3 else 1.55) * len(metrics),
        sum(heights) + 0.3 * len(blocks) + 0.45,
    )
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(blocks), len(metrics), sharex="col", sharey="row", squeeze=False, height_ratios=heights)
    for (title, rows), own in zip(blocks.items(), grid, strict=True):
        for column, (metric, axes) in enumerate(zip(metrics, own, strict=True)):
            draw_points(axes, metric, [row[column] for row in rows.values()])
            if metric in lines:
                axes.axvline(scale(metric) * lines[metric], color="0.3", linestyle=":", linewidth=0.8)
        own[0].set(yticks=range(len(rows)), yticklabels=names[title], ylim=(len(rows) - 0.5, -0.5))
        own[0].set_title(short(title, 40), loc="left")
    for metric, axes in zip(metrics, grid[-1], strict=True):
        axes.set_xlabel(heading(metric) + suffix)
    return figure


def draw_points(axes: Any, metric: str, points: Sequence[Point]) -> None:
    value, low, high = scale(metric) * np.array([point[:3] for point in points]).T
    colours = ["0.5" if point.is_yardstick else COLOURS[0] for point in points]
    axes.hlines(range(len(points)), low, high, colours, linewidth=1.4)
    axes.scatter(value, range(len(points)), 24, colours, zorder=3)
    axes.tick_params("y", length=0)
    axes.locator_params("x", nbins=4)
    axes.grid(axis="y", color="0.93")
    axes.set_axisbelow(True)
