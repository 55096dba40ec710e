"""Lines that several figures draw from a study's metrics."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from da4icl.evaluation.metrics import metric_named
from da4icl.report.render.plotting import COLOURS, DASHED, legend_label
from da4icl.report.results import Results, View
from da4icl.settings import MAJORITY


def majority_line(results: Results, view: View, axes: Axes) -> None:
    """Draws the accuracy of the majority class across the axes, if the study has one."""
    if MAJORITY in results.yardsticks(view):
        axes.axhline(100 * results.metric(view, MAJORITY, "accuracy").mean, **DASHED)


def swept_curve(
    results: Results, view: View, axes: Axes, x: Sequence[float], methods: Sequence[str], number: int, label: str
) -> None:
    """Draws the target's swept metric with its 95% band, a method at each `x`, in the colour of this number."""
    metric = metric_named(results.target.swept_metric)
    colour = COLOURS[number % len(COLOURS)]
    rows = [results.metric(view, name, metric.name) for name in methods]
    mean, low, high = metric.scale * np.array([[row.mean, row.ci_low, row.ci_high] for row in rows]).T
    axes.plot(x, mean, "o-", color=colour, label=legend_label(results.titled(label)))
    axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
