"""The tables and the figures of `people.html`, which show single people. They get no files of their own."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from da4icl.evaluation.covariates import categories, one_row_each
from da4icl.report.cohort import NO_LABEL, describing_columns, word_counts
from da4icl.report.plotting import COLOURS, name_rows, panels, short
from da4icl.report.predictions import DOTS_ACROSS, estimates, outcomes, stacked
from da4icl.report.results import Results, View
from da4icl.report.table import Table
from da4icl.report.wording import BLANK, capitalised, column_title

MOST_SHOWN = 20  # rows of a table, before the rest is folded away
MOST_LISTED = 100


def _corpus(results: Results, view: View) -> pd.DataFrame:
    return results.transcripts[results.transcripts["corpus"] == view.corpus].set_index("id")


def mmse_of_first_class(results: Results, view: View) -> tuple[pd.Series, pd.Series]:
    """The known MMSE of those who were missed, and of those who were found."""
    rows = outcomes(results, view).join(_corpus(results, view)["mmse"].astype(float)).dropna(subset="mmse")
    rows = rows[rows["label"] == results.target.labels[0]]
    return rows["mmse"][rows["missed"]], rows["mmse"][~rows["missed"]]


def _value(value: object) -> str:
    if pd.isna(value):
        return BLANK
    return f"{value:g}" if isinstance(value, float) else str(value)


def _table(results: Results, view: View, title: str, cells: pd.DataFrame, left: int) -> Table:
    """A row for each id of `cells`, with those and what describes the speaker. The worst must come first."""
    corpus = _corpus(results, view)
    columns = [name for name in describing_columns(corpus, results.settings) if name != results.target.column]
    descriptions = corpus[columns].infer_objects()
    for name in descriptions.select_dtypes(exclude="number"):
        descriptions[name] = categories(descriptions[name], corpus["participant"])
    header = ["Id", *cells.columns, *(capitalised(column_title(name)) for name in columns)]
    name = f"missed_{results.file_names[view]}"
    table = Table(name, title + results.on(view), header, left=left, most_shown=MOST_SHOWN)
    for row in cells.head(MOST_LISTED).join(descriptions.add_prefix("speaker ")).itertuples():
        table.add(*map(_value, row))
    if len(cells) > MOST_LISTED:
        table.notes.append(f"These are the first {MOST_LISTED}; errors.csv has all.")
    return table


def _wrong_table(results: Results, view: View, rows: pd.DataFrame) -> Table:
    wrong = rows[rows["missed"]].sort_values("score", key=abs, ascending=False, kind="stable")
    scores = wrong["score"].map("{:+z.2f}".format, na_action="ignore")
    cells = pd.DataFrame({"Label": wrong["label"], "Answer": wrong["predicted"], "Score": scores})
    if results.answers_vary(view, results.primary):
        every = results.labelled(view, results.primary)
        times = (every["predicted"] != every["label"]).groupby(every["id"]).sum()
        cells["Wrong in"] = times.astype(str) + f" of {every['seed'].nunique()} repeats"
    return _table(results, view, "The wrong answers", cells, left=3)


def _errors_table(results: Results, view: View) -> Table:
    rows = estimates(results, view)
    errors = (rows["predicted"] - rows["label"]).sort_values(key=abs, ascending=False, kind="stable")
    cells = {
        f"True {column_title(results.target.column)}": rows["label"],
        "Estimate": rows["predicted"].map("{:z.2f}".format),
        "Error": errors.map("{:+z.2f}".format),
    }
    return _table(
        results, view, f"The largest errors of {results.primary}", pd.DataFrame(cells).loc[errors.index], left=1
    )


def estimates_figure(results: Results) -> Figure | None:
    if results.target.labels or not results.headline_views:
        return None
    what = column_title(results.target.column)
    figure, all_axes = panels(list(map(results.name_of, results.headline_views)), f"Estimated {what}")
    for view, axes in zip(results.headline_views, all_axes, strict=True):
        rows = estimates(results, view)
        ends = [rows["label"].min(), rows["label"].max()]
        axes.plot(ends, ends, color="0.7", linewidth=0.8)
        axes.scatter(rows["label"], rows["predicted"], 18, COLOURS[0], alpha=0.7, linewidths=0)
        axes.set_xlabel(f"True {what}")
    return figure


def cohort_figure(results: Results) -> Figure | None:
    """A dot for each participant's age, education, MMSE and number of words, so that an outlier or a typo shows."""
    transcripts = results.transcripts.assign(words=word_counts(results.transcripts))
    corpora = []
    for corpus, rows in transcripts.groupby("corpus", sort=False):
        labels = rows["label"].fillna(NO_LABEL) if results.target.labels else "All"
        people = one_row_each(rows.assign(label=labels))
        corpora.append(people.assign(row=people["label"] + results.on(corpus)))
    people = pd.concat(corpora).infer_objects()
    names = [name for name in (*describing_columns(people, results.settings), "words") if people[name].dtype == float]
    rows = list(people["row"].unique())
    figure, all_axes = panels([""] * len(names), "")
    figure.set_figheight(math.ceil(len(names) / (2 if len(names) == 4 else 3)) * (0.7 + 0.55 * len(rows)))
    for name, axes in zip(names, all_axes, strict=True):
        for place, row in enumerate(rows):
            values = people[name][people["row"] == row].dropna()
            heights = place + stacked(values, np.ptp(people[name].dropna()) / DOTS_ACROSS or 1)
            axes.scatter(values, heights, 12, COLOURS[0], linewidths=0)
        name_rows(axes, [short(row, 16) for row in rows])
        axes.set_xlabel(capitalised(column_title(name)))
    return figure


def missed_tables(results: Results) -> Iterator[Table]:
    for view in results.headline_views:
        if not results.target.labels:
            yield _errors_table(results, view)
        elif (rows := outcomes(results, view))["missed"].any():
            yield _wrong_table(results, view, rows)


def paths_tables(results: Results) -> Iterator[Table]:
    table = Table("paths", "The report names no file or folder", ["It says", "For"], left=2)
    for path, stand_in in results.paths.stand_ins.items():
        table.add(stand_in, path)
    yield table


def transcripts_tables(results: Results) -> Iterator[Table]:
    if results.settings.report.transcripts:
        table = Table("texts", "As the methods read them", ["Corpus", "Id", "Label", "Cleaned text"], left=4)
        for row in results.transcripts[["corpus", "id", "label", "text"]].fillna(BLANK).itertuples(index=False):
            table.add(*row)
        yield table
