"""Errors: the first methods' confusion matrices, or their errors by the true value."""

from collections.abc import Sequence
from functools import singledispatch
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from da4icl.report.privacy import FEWEST
from da4icl.report.render.exhibit import Exhibit, Plot, Section
from da4icl.report.render.plotting import cell_edges, panels, short
from da4icl.report.render.table import Table
from da4icl.report.results import Results, View
from da4icl.report.sections.missed import thirds
from da4icl.report.wording import column_title, mean_count, number
from da4icl.settings import UNREADABLE
from da4icl.target import Classes, Quantity, Target

MOST_METHODS = 3
MOST_WRITTEN = 8  # classes whose counts fit in their cells


class _Panel(NamedTuple):
    view: View
    method: str
    title: str


def section(results: Results) -> Section:
    methods = results.featured[:MOST_METHODS]
    exhibits = [_exhibit(results.target, results, methods)] if results.views else []
    return Section("errors", "The errors of each method", [exhibit for exhibit in exhibits if exhibit.tables])


def _panels_for(results: Results, methods: Sequence[str]) -> list[_Panel]:
    """A row of panels for each view, with one for each method."""
    places = []
    for view in results.views:
        where = f" on {view}" if len(results.views) > 1 else ""
        places += [_Panel(view, method, results.titled(method) + where) for method in methods]
    return places


@singledispatch
def _exhibit(target: Target, results: Results, methods: Sequence[str]) -> Exhibit:
    raise NotImplementedError


@_exhibit.register
def _confusion(target: Classes, results: Results, methods: Sequence[str]) -> Exhibit:
    answers = list(target.labels)
    if any((results.by_method[method]["predicted"] == UNREADABLE).any() for method in methods):
        answers.append(UNREADABLE)
    places = _panels_for(results, methods)
    figure, all_axes = panels([place.title for place in places], "True label", columns=len(methods))
    side = 0.9 + 0.4 * min(len(answers), MOST_WRITTEN)  # of a panel, in inches
    figure.set_size_inches(0.7 + side * len(methods), 0.3 + side * len(results.views))
    header = ["Corpus", "Method", "True label", *(f"Said {answer}" for answer in answers), "Right (%)"]
    table = Table("confusion", "Answers by true label", header, left=3)
    table.notes.append("Transcripts, as a mean over any seeds. errors.csv names every method's errors.")
    for (view, method, title), axes in zip(places, all_axes, strict=True):
        counts = results.confusion(view, method)[answers]
        shares = counts.div(counts.sum(axis="columns"), axis="index")
        _draw_matrix(axes, counts, shares)
        axes.set_title(short(title, round(11 * side)))
        for label in target.labels:
            right = number("recall", shares.loc[label, label])
            table.add(str(view), method, label, *map(mean_count, counts.loc[label]), right)
    which = f" of {len(methods)} of the methods" if len(methods) < len(results.methods) else ""
    return Exhibit([table], Plot("confusion", f"Confusion matrices{which}. The shade is the share of the row.", figure))


def _draw_matrix(axes: Axes, counts: pd.DataFrame, shares: pd.DataFrame) -> None:
    labels, answers = counts.axes
    axes.pcolormesh(*cell_edges(shares.shape), shares, cmap="Blues", vmin=0, vmax=1)
    if len(labels) <= MOST_WRITTEN:
        for (row, column), count in np.ndenumerate(counts.to_numpy()):
            colour = "white" if shares.iloc[row, column] > 0.6 else "black"
            axes.text(column, row, mean_count(count), ha="center", va="center", color=colour)
    axes.set(xticks=range(len(answers)), xticklabels=[short(answer, 10) for answer in answers], xlabel="Answer")
    axes.set(
        yticks=range(len(labels)), yticklabels=[short(label, 14) for label in labels], ylim=(len(labels) - 0.5, -0.5)
    )
    axes.tick_params(length=0)
    axes.tick_params("x", labelrotation=90 if max(map(len, answers)) > 7 else 0)
    axes.spines[:].set_visible(False)


@_exhibit.register
def _estimates(target: Quantity, results: Results, methods: Sequence[str]) -> Exhibit:
    what = column_title(target.column)
    header = ["Corpus", "Method", f"True {what}", "Transcripts", "Mean error", "MAE"]
    table = Table("estimates", f"Errors by the true {what}", header, left=3)
    table.notes.append(
        f"The true values are cut into thirds, each named by its mean; one of fewer than {FEWEST} people is not shown. "
        "An error is the estimate less the truth. errors.csv has each transcript's, the largest first."
    )
    for view, method, _ in _panels_for(results, methods):
        rows = results.labelled(view, method)
        for title, ids in thirds(results, view).items():
            in_third = rows[rows["id"].isin(ids)]
            errors = in_third["predicted"] - in_third["label"]
            table.add(str(view), method, title, str(len(ids)), f"{errors.mean():+z.2f}", f"{errors.abs().mean():.2f}")
    return Exhibit([table] if table.rows else [])
