"""Who was missed? How many, and each transcript's score under the lead method. people.html names them."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.evaluation.subgroups import bands
from da4icl.report.privacy import band_titles
from da4icl.report.render.exhibit import Exhibit, Paragraph, Plot, Section
from da4icl.report.render.plotting import COLOURS, DOTTED, legend, panels, short
from da4icl.report.results import Results, View
from da4icl.report.wording import column_title, counted, listed
from da4icl.target import Classes, ManyClasses, Quantity, Target, TwoClasses

TITLE = "Who was missed?"
MOSTLY = 0.5  # of the seeds: a transcript that is wrong in so many counts as missed
DOTS_ACROSS = 45  # as many as fit side by side in a panel


def section(results: Results) -> Section:
    return _section(results.target, results) if results.headline_views else Section("missed", TITLE)


@singledispatch
def _section(target: Target, results: Results) -> Section:
    raise NotImplementedError


# Rows of dots


def stacked(scores: np.ndarray, width: float) -> np.ndarray:
    """For each score, how many steps above or below its row to draw it, so that those within `width` stand apart."""
    columns = pd.Series(np.floor(scores / width))
    places = columns.groupby(columns).cumcount().to_numpy()
    return np.asarray((places + 1) // 2 * np.where(places % 2, 1, -1))


def _lay_out_rows(axes: Axes, names: Sequence[str], rows: pd.DataFrame, span: float) -> pd.DataFrame:
    """Names a row of the axes for each `label`, and gives each `score` its `height` there.

    The result is in order of score, so that the order of the dots in a figure's file does not tell whose they are.
    """
    rows = rows.sort_values("score").assign(height=0.0)
    for place, name in enumerate(names):
        is_in_row = rows["label"] == name
        steps = stacked(rows["score"][is_in_row].to_numpy(), span / DOTS_ACROSS or 1)
        rows.loc[is_in_row, "height"] = place + steps * min(0.13, 0.4 / max(np.abs(steps).max(initial=0), 1))
    axes.set(yticks=range(len(names)), yticklabels=[short(name, 14) for name in names], ylim=(len(names) - 0.5, -0.5))
    axes.tick_params("y", length=0)
    return rows


def _dot_size(rows: pd.DataFrame) -> int:
    return 22 if len(rows) <= 200 else 8


def _dot_panels(results: Results, views: Sequence[View], y_label: str, rows: int) -> tuple[Figure, list[Axes]]:
    figure, all_axes = panels(list(map(results.name_of, views)), y_label, share=False, columns=1)
    figure.set_size_inches(4.8, 0.4 + len(views) * (0.7 + 0.6 * rows))
    return figure, all_axes


# Classes


@singledispatch
def _scores(target: Classes, predictions: pd.DataFrame) -> pd.Series:
    """Each prediction's score, on a scale where the answer changes at 0."""
    raise NotImplementedError


@_scores.register
def _margins_above_the_threshold(target: TwoClasses, predictions: pd.DataFrame) -> pd.Series:
    return predictions["margin"] - predictions["threshold"].fillna(0)


@_scores.register
def _leads_of_the_true_class(target: ManyClasses, predictions: pd.DataFrame) -> pd.Series:
    values = predictions[target.score_columns].to_numpy(float)
    is_true = predictions["label"].to_numpy()[:, None] == np.array(target.labels)
    return pd.Series(values[is_true] - np.where(is_true, -np.inf, values).max(1), predictions.index)


def outcomes(target: Classes, results: Results, view: View) -> pd.DataFrame:
    """By id: the `label`, the lead method's mean `score`, and the share of seeds in which it was `wrong`."""
    rows = results.labelled(view, results.lead)
    rows = rows.assign(score=_scores(target, rows), wrong=rows["predicted"] != rows["label"])
    return rows.groupby("id").agg(label=("label", "first"), score=("score", "mean"), wrong=("wrong", "mean"))


@_section.register
def _of_classes(target: Classes, results: Results) -> Section:
    by_view = {view: outcomes(target, results, view) for view in results.headline_views}
    opening = [Paragraph(how_many(results, view, rows)) for view, rows in by_view.items()]
    plot = _dot_plot(target, results, by_view)
    return Section("missed", TITLE, [Exhibit(plot=plot)] if plot else [], opening)


def how_many(results: Results, view: View, rows: pd.DataFrame) -> str:
    """How many of each class the lead method missed. `rows` has its `outcomes`."""
    is_missed = rows["wrong"] >= MOSTLY
    how_often = f" in half the {results.repeats(view)} or more" if results.answers_vary(view, results.lead) else ""
    if not is_missed.any():
        return results.said_of(view, f"the method {results.lead} missed no one{how_often}.")
    counts = rows["label"][is_missed].value_counts()
    by_class = listed(f"{counts[label]} {label}" for label in results.target.labels if label in counts)
    missed = f"missed {is_missed.sum()} of {counted(len(rows), 'transcript')}{how_often}: {by_class}"
    return results.said_of(view, f"the method {results.lead} {missed}.")


def _draw_dots(axes: Axes, labels: Sequence[str], rows: pd.DataFrame) -> None:
    """Draws a row of dots for each class."""
    rows = _lay_out_rows(axes, labels, rows, np.ptp([*rows["score"], 0]))
    found, missed = rows[rows["wrong"] < MOSTLY], rows[rows["wrong"] >= MOSTLY]
    axes.scatter(found["score"], found["height"], _dot_size(rows), COLOURS[0], linewidths=0, label="found")
    axes.scatter(missed["score"], missed["height"], _dot_size(rows), COLOURS[3], marker="D", lw=0, label="missed")
    axes.axvline(0, **DOTTED)


def _is_parted_at_zero(target: Classes, rows: pd.DataFrame) -> bool:
    """Whether the missed are those on the wrong side of 0. Answers that were sampled or imported may not be."""
    towards_truth = rows["score"].mask((rows["label"] != target.labels[0]) & target.is_binary, -rows["score"])
    is_missed = rows["wrong"] >= MOSTLY
    return bool((towards_truth[is_missed] <= 0).all() and (towards_truth[~is_missed] >= 0).all())


def _dot_plot(target: Classes, results: Results, by_view: dict[View, pd.DataFrame]) -> Plot | None:
    scored = {view: rows for view, rows in by_view.items() if np.isfinite(rows["score"]).all()}
    if not scored:
        return None  # imported answers may come without scores
    figure, all_axes = _dot_panels(results, list(scored), "True class", len(target.labels))
    for rows, axes in zip(scored.values(), all_axes, strict=True):
        _draw_dots(axes, target.labels, rows)
    all_axes[-1].set_xlabel(short(results.words.score_axis, 60))
    legend(figure, all_axes)
    is_parted = all(_is_parted_at_zero(target, rows) for rows in scored.values())
    line = "The answer changes at the dotted line." if is_parted else "The dotted line is a score of 0."
    caption = f"Each dot is a transcript's score under {results.lead}{_as_a_mean(results, list(scored))}. {line}"
    return Plot("scores", caption, figure)


def _as_a_mean(results: Results, views: Sequence[View]) -> str:
    for view in views:
        scores_vary = results.settings.varies_by_seed(results.lead, view.corpus, scores_only=True)
        if scores_vary and results.repeat_count(view, results.lead) > 1:
            return f", as a mean over {results.repeats(view)}"
    return ""


# A number


def estimates(results: Results, view: View) -> pd.DataFrame:
    """By id: the true value as `label`, and the lead method's mean estimate as `predicted`."""
    return results.labelled(view, results.lead).groupby("id")[["label", "predicted"]].mean()


def thirds(results: Results, view: View) -> dict[str, pd.Index]:
    """The ids in each third of the true values that has enough people to be shown, by its title."""
    truth = estimates(results, view)["label"]
    people = results.with_truth(view.corpus).set_index("id")["group"][truth.index]
    band_of = bands(truth, people)
    return {title: truth.index[band_of == band] for band, title in band_titles(truth, people).items()}


@_section.register
def _of_a_number(target: Quantity, results: Results) -> Section:
    what = column_title(target.column)
    opening = []
    for view in results.headline_views:
        # Over each seed's own estimates, since their mean is an ensemble's, and nearer the truth.
        predictions = results.labelled(view, results.lead)
        usual = (predictions["predicted"] - predictions["label"]).abs().median()
        sentence = f"half of the estimates of {results.lead} lie within {usual:.2f} of the true {what}."
        opening.append(Paragraph(results.said_of(view, sentence)))
    plot = _estimates_plot(results, what)
    return Section("missed", TITLE, [Exhibit(plot=plot)] if plot else [], opening)


def _estimates_plot(results: Results, what: str) -> Plot | None:
    """The estimates in a row for each third of the truth. A plot against the truth would show each person's own."""
    by_view = {view: by_title for view in results.headline_views if (by_title := thirds(results, view))}
    if not by_view:
        return None
    figure, all_axes = _dot_panels(results, list(by_view), f"True {what}", max(map(len, by_view.values())))
    for (view, by_title), axes in zip(by_view.items(), all_axes, strict=True):
        scores = estimates(results, view)["predicted"]
        rows = pd.concat(pd.DataFrame({"label": title, "score": scores[ids]}) for title, ids in by_title.items())
        rows = _lay_out_rows(axes, list(by_title), rows, np.ptp(rows["score"]))
        axes.scatter(rows["score"], rows["height"], _dot_size(rows), COLOURS[0], linewidths=0)
    all_axes[-1].set_xlabel(f"Estimated {what}")
    caption = (
        f"Each dot is a transcript's estimate by {results.lead}{_as_a_mean(results, list(by_view))}. The rows are "
        f"thirds of the true {what}."
    )
    return Plot("estimates", caption, figure)
