"""Who was missed? Each transcript's score under the lead method, and the people whom it got wrong."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from da4icl.evaluation.subgroups import categories
from da4icl.report.render.exhibit import Exhibit, Paragraph, Plot, Section
from da4icl.report.render.plotting import COLOURS, DOTTED, legend, panels, short
from da4icl.report.render.table import BLANK, Table
from da4icl.report.results import Results, View
from da4icl.report.sections.people import describing_columns
from da4icl.report.wording import capitalised, column_title, counted, listed
from da4icl.target import Classes, ManyClasses, Quantity, Target, TwoClasses

TITLE = "Who was missed?"
MOST_SHOWN = 8  # rows of a table, before the rest is folded away
MOST_LISTED = 100
MOSTLY = 0.5  # of the seeds: a transcript that is wrong in so many counts as missed
DOTS_ACROSS = 45  # as many as fit side by side in a panel


def section(results: Results) -> Section:
    return _section(results.target, results) if results.views else Section("missed", TITLE)


@singledispatch
def _section(target: Target, results: Results) -> Section:
    raise NotImplementedError


# What the tables say of each person


def _with_descriptions(results: Results, view: View, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Rows by id, with the columns that describe each one's speaker; and the names of those columns."""
    corpus = results.transcripts[results.transcripts["corpus"] == view.corpus].set_index("id")
    columns = [name for name in describing_columns(corpus, results.settings) if name != results.target.column]
    descriptions = corpus[columns].infer_objects()
    for name in descriptions.select_dtypes(exclude="number"):
        descriptions[name] = categories(descriptions[name], corpus["participant"])
    return rows.join(descriptions.add_prefix("speaker ")), columns


def _value(value: object) -> str:
    if pd.isna(value):
        return BLANK
    return f"{value:g}" if isinstance(value, float) else str(value)


def _table(results: Results, view: View, title: str, cells: pd.DataFrame, left: int) -> Table:
    """A row for each id of `cells`, with those and what describes the speaker. The worst must come first."""
    rows, columns = _with_descriptions(results, view, cells.head(MOST_LISTED))
    header = ["Id", *cells.columns, *(capitalised(column_title(name)) for name in columns)]
    name = f"missed_{results.file_names[view]}"
    table = Table(name, title + results.on(view), header, left=left, most_shown=MOST_SHOWN)
    for row in rows.itertuples():
        table.add(*map(_value, row))
    if len(cells) > MOST_LISTED:
        table.notes.append(f"These are the first {MOST_LISTED}; errors.csv has all.")
    return table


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
    by_view = {view: outcomes(target, results, view) for view in results.whole_views}
    opening = [Paragraph(_who(results, view, rows)) for view, rows in by_view.items()]
    tables = []
    if results.settings.report.details:
        tables = [_wrong_table(results, view, rows) for view, rows in by_view.items() if rows["wrong"].any()]
    plot = _dot_plot(target, results, by_view)
    return Section("missed", TITLE, [Exhibit(tables, plot)] if tables or plot else [], opening)


def _who(results: Results, view: View, rows: pd.DataFrame) -> str:
    """How many of each class the lead method missed, and how their MMSE compares with the others' of that class."""
    is_missed = rows["wrong"] >= MOSTLY
    how_often = f" in half the {results.repeats(view)} or more" if results.answers_vary(view, results.lead) else ""
    if not is_missed.any():
        return results.said_of(view, f"the method {results.lead} missed no one{how_often}.")
    counts = rows["label"][is_missed].value_counts()
    by_class = listed(f"{counts[label]} {label}" for label in results.target.labels if label in counts)
    missed = f"missed {is_missed.sum()} of {counted(len(rows), 'transcript')}{how_often}: {by_class}"
    sentences = [results.said_of(view, f"the method {results.lead} {missed}.")]
    if results.settings.report.details:
        mmse = results.transcripts[results.transcripts["corpus"] == view.corpus].set_index("id")["mmse"].astype(float)
        label = results.target.labels[0]
        of_class = mmse[rows.index][rows["label"] == label].dropna()
        of_missed, of_found = of_class[is_missed], of_class[~is_missed]
        if len(of_missed) and len(of_found):
            span = " to ".join(dict.fromkeys(f"{end:g}" for end in (of_missed.min(), of_missed.max())))
            sentences.append(
                f"The missed {label} had an MMSE of {span}, and the {label} who were found a median of "
                f"{of_found.median():g}."
            )
    return " ".join(sentences)


def _wrong_table(results: Results, view: View, rows: pd.DataFrame) -> Table:
    errors = results.errors[(results.errors["corpus"] == view.corpus) & (results.errors["method"] == results.lead)]
    wrong = errors.set_index("id").join(rows["score"])
    wrong = wrong.sort_values(["wrong_share", "score"], key=abs, ascending=False, kind="stable")
    scores = wrong["score"].map("{:+z.2f}".format, na_action="ignore")
    cells = pd.DataFrame({"Label": wrong["label"], "Answer": wrong["predicted"], "Score": scores})
    if not results.answers_vary(view, results.lead):
        return _table(results, view, "The missed", cells, left=3)
    times = (wrong["wrong_share"] * wrong["n_seeds"]).round().astype(int)
    cells = cells.rename(columns={"Answer": "Wrong answer", "Score": "Mean score"})
    cells["How often"] = times.astype(str) + " of " + wrong["n_seeds"].astype(str)
    return _table(results, view, f"The missed in any of the {results.repeats(view)}", cells, left=3)


def stacked(scores: np.ndarray, width: float) -> np.ndarray:
    """For each score, how many steps above or below its row to draw it, so that those within `width` stand apart."""
    columns = pd.Series(np.floor(scores / width))
    places = columns.groupby(columns).cumcount().to_numpy()
    return np.asarray((places + 1) // 2 * np.where(places % 2, 1, -1))


def _draw_dots(axes: Axes, labels: Sequence[str], rows: pd.DataFrame) -> None:
    """Draws a row of dots for each class."""
    width = np.ptp([*rows["score"], 0]) / DOTS_ACROSS or 1
    heights = pd.Series(0.0, rows.index)
    for row, label in enumerate(labels):
        scores = rows["score"][rows["label"] == label].sort_values()
        steps = stacked(scores.to_numpy(), width)
        heights[scores.index] = row + steps * min(0.13, 0.4 / max(np.abs(steps).max(initial=0), 1))
    is_missed = rows["wrong"] >= MOSTLY
    size = 22 if len(rows) <= 200 else 8
    axes.scatter(rows["score"][~is_missed], heights[~is_missed], size, COLOURS[0], linewidths=0, label="found")
    axes.scatter(rows["score"][is_missed], heights[is_missed], size, COLOURS[3], marker="D", lw=0, label="missed")
    axes.axvline(0, **DOTTED)
    names = [short(label, 14) for label in labels]
    axes.set(yticks=range(len(labels)), yticklabels=names, ylim=(len(labels) - 0.5, -0.5))
    axes.tick_params("y", length=0)


def _dot_plot(target: Classes, results: Results, by_view: dict[View, pd.DataFrame]) -> Plot | None:
    scored = {view: rows for view, rows in by_view.items() if np.isfinite(rows["score"]).all()}
    if not scored:
        return None  # imported answers may come without scores
    figure, all_axes = panels(list(map(results.name_of, scored)), "True class", columns=1)
    figure.set_size_inches(4.8, 0.4 + len(scored) * (0.7 + 0.6 * len(target.labels)))
    for rows, axes in zip(scored.values(), all_axes, strict=True):
        _draw_dots(axes, target.labels, rows)
    all_axes[-1].set_xlabel(short(results.words.score_axis, 60))
    legend(figure, all_axes)
    repeated = [view for view in scored if results.settings.varies_by_seed(results.lead, view.corpus, scores_only=True)]
    mean = f", as a mean over {results.repeats(repeated[0])}" if repeated else ""
    caption = f"Each dot is a transcript's score under {results.lead}{mean}. The answer changes at the dotted line."
    return Plot("scores", caption, figure)


# A number


@_section.register
def _of_a_number(target: Quantity, results: Results) -> Section:
    what = column_title(target.column)
    figure, all_axes = panels(list(map(results.name_of, results.whole_views)), f"Estimated {what}")
    opening = []
    tables = []
    for view, axes in zip(results.whole_views, all_axes, strict=True):
        predictions = results.labelled(view, results.lead)
        rows = predictions.groupby("id")[["label", "predicted"]].mean()
        truth, estimates = rows["label"], rows["predicted"]
        ends = [truth.min(), truth.max()]
        axes.plot(ends, ends, color="0.7", linewidth=0.8)
        axes.scatter(truth, estimates, 18, COLOURS[0], alpha=0.7, linewidths=0)
        axes.set_xlabel(f"True {what}")
        errors = (estimates - truth).sort_values(key=abs, ascending=False, kind="stable")
        # Over each seed's own estimates, since their mean is an ensemble's, and nearer the truth.
        usual = (predictions["predicted"] - predictions["label"]).abs().median()
        sentence = f"half of the estimates of {results.lead} lie within {usual:.2f} of the true {what}."
        opening.append(Paragraph(results.said_of(view, sentence)))
        if results.settings.report.details:
            cells = {
                f"True {what}": truth,
                "Estimate": estimates.map("{:z.2f}".format),
                "Error": errors.map("{:+z.2f}".format),
            }
            worst = pd.DataFrame(cells).loc[errors.index[:MOST_SHOWN]]
            tables.append(_table(results, view, "The largest errors", worst, left=1))
    caption = f"Each dot is a transcript's estimate by {results.lead}, against the truth. Right ones lie on the line."
    return Section("missed", TITLE, [Exhibit(tables, Plot("estimates", caption, figure))], opening)
