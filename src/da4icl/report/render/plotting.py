"""The style and the layouts that all figures share."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.evaluation.metrics import metric_named

STYLE: dict[Any, Any] = {
    "backend": "agg",  # else a box plot imports pyplot, to look for a screen
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # else each drawing measures the ticks, to see whether the title must make way
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",  # so that the browser finds a font for any script
    "svg.hashsalt": "da4icl",
}
# Okabe and Ito's, which people with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
DASHED: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 0.8}  # a line to judge the others by
DOTTED: dict[str, Any] = DASHED | {"linestyle": ":"}
LETTER_INCHES = 0.07


def legend_label(name: str) -> str:
    """A name as a label for `legend`. Matplotlib would drop one that begins with an underscore."""
    return f" {name}"


def short(name: str, width: int = 28) -> str:
    """A name on at most three lines of this many letters."""
    return textwrap.fill(name, width, max_lines=3, placeholder="…")


def cell_edges(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The x and the y between the cells of a matrix, which put each cell's centre on its indexes."""
    rows, columns = shape
    return np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5


def panels(titles: Sequence[object], y_label: str, share: bool = True, columns: int = 0) -> tuple[Figure, list[Axes]]:
    """A figure with axes for each title: up to three in a row, unless `columns` says. `share` is of the y axis."""
    if not columns:
        columns = 2 if len(titles) == 4 else min(len(titles), 3)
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


def legend(figure: Figure, all_axes: Sequence[Axes], title: str | None = None) -> None:
    """Puts one legend above the figure, with each label of any of the axes once."""
    handles = {}
    for axes in all_axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles[short(label.removeprefix(" "), 50)] = handle
    entry_inches = 0.7 + LETTER_INCHES * max(map(len, handles))
    columns = min(len(handles), max(1, int(figure.get_figwidth() // entry_inches)))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=columns, title=title)


class Point(NamedTuple):
    """A value with its interval. A yardstick's is grey."""

    value: float
    low: float
    high: float
    is_yardstick: bool = False


Block = Mapping[str, Sequence[Point]]  # by the name of a row, its point for each metric


def forest(
    blocks: Mapping[str, Block],
    metrics: Sequence[str],
    lines: Mapping[str, float],
    suffix: str = "",
    titles: Sequence[str] = (),
) -> Figure:
    """A forest plot, with a block of rows for each title and a column for each metric.

    `lines` has the value to dot for any of the metrics, `suffix` ends each one's heading, and `titles` stand over
    the columns.
    """
    names = {title: [short(name) for name in rows] for title, rows in blocks.items()}
    heights = []
    widest = 0
    for block_names in names.values():
        most_lines = max(len(name.splitlines()) for name in block_names)
        heights.append(len(block_names) * (0.1 + 0.15 * most_lines) + 0.2)
        widest = max(widest, *(len(line) for name in block_names for line in name.splitlines()))
    column_inches = 1.55
    width = 0.4 + LETTER_INCHES * widest + column_inches * len(metrics)
    figure = Figure(figsize=(width, sum(heights) + 0.3 * len(blocks) + 0.45), layout="constrained")
    grid = figure.subplots(len(blocks), len(metrics), sharex="col", sharey="row", squeeze=False, height_ratios=heights)

    for (title, rows), block_axes in zip(blocks.items(), grid, strict=True):
        for column, (metric, axes) in enumerate(zip(metrics, block_axes, strict=True)):
            draw_points(axes, metric, [points[column] for points in rows.values()])
            if metric in lines:
                axes.axvline(metric_named(metric).scale * lines[metric], **DOTTED)
        leftmost = block_axes[0]
        leftmost.set(yticks=range(len(rows)), yticklabels=names[title], ylim=(len(rows) - 0.5, -0.5))
        leftmost.set_title(short(title, 40), loc="left")
    for title, axes in zip(titles, grid[0], strict=False):
        axes.set_title(short(title, 20))
    for metric, axes in zip(metrics, grid[-1], strict=True):
        axes.set_xlabel(metric_named(metric).heading + suffix)
    return figure


def draw_points(axes: Axes, metric: str, points: Sequence[Point]) -> None:
    """Draws each point with its interval on a row of its own, on the metric's scale."""
    values, lows, highs = metric_named(metric).scale * np.array([(p.value, p.low, p.high) for p in points]).T
    colours = ["0.5" if point.is_yardstick else COLOURS[0] for point in points]
    axes.hlines(range(len(points)), lows, highs, colours, linewidth=1.4)
    axes.scatter(values, range(len(points)), 24, colours, zorder=3)
    axes.tick_params("y", length=0)
    axes.locator_params("x", nbins=4)
    axes.grid(axis="y", color="0.93")
    axes.set_axisbelow(True)
