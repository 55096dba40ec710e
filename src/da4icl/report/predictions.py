"""Each transcript's score under the primary method, and for a number the errors by its true value."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.evaluation.covariates import bands
from da4icl.evaluation.sample import KEYS
from da4icl.report.plotting import COLOURS, DOTTED, legend, name_rows, panels, short
from da4icl.report.privacy import FEWEST, band_titles
from da4icl.report.results import Results, View
from da4icl.report.table import Table
from da4icl.report.wording import column_title

DOTS_ACROSS = 45  # as many as fit side by side in a panel
MOST_METHODS = 3  # in the table of errors


def outcomes(results: Results, view: View) -> pd.DataFrame:
    """By id: the `label` and the `score`; and in the repeat that is counted, what was `predicted` and who `missed`."""
    rows = results.counted(view, results.primary).merge(results.scores[[*KEYS, "method", "score"]]).set_index("id")
    return rows[["label", "score", "predicted"]].assign(missed=rows["predicted"] != rows["label"])


def estimates(results: Results, view: View) -> pd.DataFrame:
    """By id: the true value as `label`, and the mean estimate as `predicted`."""
    return results.labelled(view, results.primary).groupby("id")[["label", "predicted"]].mean()


def _thirds(results: Results, view: View) -> dict[str, pd.Index]:
    """The ids in each third of the true values that has enough people to be shown, by its title."""
    truth = estimates(results, view)["label"]
    people = results.with_truth(view.corpus).set_index("id")["group"][truth.index]
    band_of = bands(truth, people)
    return {title: truth.index[band_of == band] for band, title in band_titles(truth, people).items()}


def dots(results: Results) -> dict[View, pd.DataFrame]:
    """For each view that can be drawn, each transcript's `score`, and as its `label` the name of its row of dots.

    For a number the rows are thirds of the truth, since a plot against the truth would show each person's own.
    """
    by_view = {}
    for view in results.headline_views:
        if results.target.labels:
            rows = outcomes(results, view)
            if np.isfinite(rows["score"]).all():  # imported answers may come without scores
                by_view[view] = rows
        elif thirds := _thirds(results, view):
            scores = estimates(results, view)["predicted"]
            by_view[view] = pd.concat(pd.DataFrame({"label": row, "score": scores[ids]}) for row, ids in thirds.items())
    return by_view


def stacked(values: pd.Series, width: float) -> np.ndarray:
    """For each value, how far above or below its row to draw it, so that those within `width` stand apart."""
    places = values.groupby(np.floor(values.to_numpy(float) / width)).cumcount().to_numpy()
    steps = (places + 1) // 2 * np.where(places % 2, 1, -1)
    return np.asarray(steps * min(0.13, 0.4 / np.abs(steps).max(initial=1)))


def _draw_dots(axes: Axes, classes: Sequence[str], rows: pd.DataFrame) -> None:
    names = classes or list(rows["label"].unique())
    width = np.ptp([*rows["score"], 0] if classes else rows["score"]) / DOTS_ACROSS or 1
    # In order of score, so that the order of the dots in a figure's file does not tell whose they are.
    rows = rows.sort_values("score").assign(height=0.0)
    for place, name in enumerate(names):
        is_in_row = rows["label"] == name
        rows.loc[is_in_row, "height"] = place + stacked(rows["score"][is_in_row], width)
    name_rows(axes, [short(name, 14) for name in names])
    size = 22 if len(rows) <= 200 else 8
    found = rows[~rows["missed"]] if classes else rows
    axes.scatter(found["score"], found["height"], size, COLOURS[0], linewidths=0, label="right answer")
    if classes:
        missed = rows[rows["missed"]]
        axes.scatter(
            missed["score"], missed["height"], size, COLOURS[3], marker="D", linewidths=0, label="wrong answer"
        )
        axes.axvline(0, **DOTTED)


def _dots_figure(results: Results) -> Figure | None:
    by_view = dots(results)
    if not by_view:
        return None
    classes = results.target.labels
    what = "class" if classes else column_title(results.target.column)
    figure, all_axes = panels(list(map(results.name_of, by_view)), f"True {what}", share=False, columns=1)
    most_rows = len(classes) or max(rows["label"].nunique() for rows in by_view.values())
    figure.set_size_inches(4.8, 0.4 + len(by_view) * (0.7 + 0.6 * most_rows))
    for rows, axes in zip(by_view.values(), all_axes, strict=True):
        _draw_dots(axes, classes, rows)
    x_label = f"Estimated {what}"
    if classes:
        x_label = f"Score, from more like {classes[-1]} to more like {classes[0] if len(classes) == 2 else 'another'}"
    all_axes[-1].set_xlabel(short(x_label, 60))
    if classes:
        legend(figure, all_axes)
    return figure


def scores_figure(results: Results) -> Figure | None:
    """Each transcript's score, by class."""
    return _dots_figure(results) if results.target.labels else None


def estimates_figure(results: Results) -> Figure | None:
    """The estimates of a number, by thirds of its true values."""
    return None if results.target.labels else _dots_figure(results)


def estimates_tables(results: Results) -> Iterator[Table]:
    if results.target.labels:
        return
    what = column_title(results.target.column)
    header = ["Corpus", "Method", f"True {what}", f"{results.nouns.transcript.title()}s", "Mean error", "MAE"]
    table = Table("estimates", f"Errors by the true {what}", header, left=3)
    table.notes.append(
        f"The true values are cut into thirds, each named by its mean; one of fewer than {FEWEST} "
        f"{results.nouns.people} is not shown. An error is the estimate minus the truth. "
        "errors.csv has each one, the largest first."
    )
    for view, method in product(results.views, results.featured[:MOST_METHODS]):
        rows = results.labelled(view, method)
        for title, ids in _thirds(results, view).items():
            errors = (rows["predicted"] - rows["label"])[rows["id"].isin(ids)]
            table.add(str(view), method, title, str(len(ids)), f"{errors.mean():+z.2f}", f"{errors.abs().mean():.2f}")
    yield table
