"""The primary method's scores over the visits of those who came more than once."""

from collections.abc import Iterator
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from da4icl.evaluation.accuracy import Bounded
from da4icl.evaluation.visits import agreement, mean_change
from da4icl.report.plotting import COLOURS, DOTTED, legend, legend_label, panels
from da4icl.report.results import Results, View
from da4icl.report.table import Table
from da4icl.report.wording import BLANK, column_title, ranged

EVERYONE = "All"  # the one course of a number


def _of_primary(results: Results, view: View) -> pd.DataFrame:
    """The primary method's rows of visits.csv."""
    return results.visits[(results.visits["corpus"] == view.corpus) & (results.visits["method"] == results.primary)]


def visits(results: Results, view: View) -> pd.DataFrame:
    """A row for each labelled visit: its `participant`, `number` from 1, `label` and `score`, and that one's `course`.

    A course goes from the first visit's label to the last one's. Only those with two visits or more are here.
    """
    rows = _of_primary(results, view)
    rows = rows[rows["id"].isin(results.labelled(view, results.primary)["id"])].dropna(subset="score")
    rows = rows.merge(results.transcripts[["corpus", "id", "visit_order"]])
    rows = rows.groupby(["participant", "visit_order"], as_index=False).agg({"label": "first", "score": "mean"})
    rows = rows[rows.duplicated("participant", keep=False)]
    labels = rows.groupby("participant")["label"]
    course = labels.transform("first").astype(str) + " to " + labels.transform("last").astype(str)
    return rows.assign(
        number=labels.cumcount() + 1,
        course=course if results.target.labels else EVERYONE,
        is_stable=labels.transform("nunique") == 1,
    )


def followed_views(results: Results) -> list[View]:
    return [view for view in results.headline_views if len(visits(results, view))]


def unordered(results: Results, view: View) -> int:
    """How many participants have several transcripts whose order in time is not known."""
    rows = results.analysed(view.corpus)
    return int(rows.loc[rows["visit_order"].isna(), "participant"].value_counts().gt(1).sum())


def retest(results: Results, view: View) -> tuple[int, Bounded]:
    """How many kept their label, and the agreement of the scores at their first two visits."""
    rows = visits(results, view).query("is_stable and number <= 2")
    pairs = rows["score"].to_numpy(float).reshape(-1, 2)
    return len(pairs), agreement(pairs)


def _by_course(results: Results, view: View) -> list[tuple[str, pd.DataFrame]]:
    """The visits of each course, in the order of the labels."""
    rows = visits(results, view)
    labels = results.target.labels
    courses = [f"{first} to {last}" for first in labels for last in labels] or [EVERYONE]
    return [(course, rows[rows["course"] == course]) for course in courses if (rows["course"] == course).any()]


def _score_title(results: Results) -> str:
    return "score" if results.target.labels else f"estimated {column_title(results.target.column)}"


def change_tables(results: Results) -> Iterator[Table]:
    for view in followed_views(results):
        header = ["Course", "Participants", "First visit", "Last visit", "Change"]
        title = f"Mean {_score_title(results)} at the first and the last visit{results.on(view)}"
        table = Table(f"follow_up_{results.file_names[view]}", title, header)
        table.notes.append("In brackets are 95% intervals over participants.")
        if _of_primary(results, view)["label"].isna().any():
            table.notes.append(f"Only visits with a {column_title(results.target.column)} count.")
        if results.target.labels:
            table.notes.append("A course goes from the class at the first visit to that at the last.")
        for course, rows in _by_course(results, view):
            scores = rows.groupby("participant")["score"]
            first, last = scores.first(), scores.last()
            change = ranged("rmse", *mean_change((last - first).to_numpy(float)), sign="+")
            table.add(course, str(len(first)), f"{first.mean():z.2f}", f"{last.mean():z.2f}", change)
        yield table


def visits_figure(results: Results) -> Figure | None:
    """Each participant's scores over their visits."""
    views = followed_views(results)
    if not views:
        return None
    figure, all_axes = panels(list(map(results.name_of, views)), _score_title(results).capitalize())
    courses = dict.fromkeys(course for view in views for course, _ in _by_course(results, view))
    colours = dict(zip(courses, cycle(COLOURS), strict=False))
    for view, axes in zip(views, all_axes, strict=True):
        for course, rows in _by_course(results, view):
            width = 0.8 if rows["is_stable"].all() else 1.6
            # In order of score, so that the order of the lines in a figure's file does not tell whose they are.
            for scores in sorted(rows.groupby("participant")["score"].agg(list)):
                numbers = range(1, len(scores) + 1)
                axes.plot(numbers, scores, ".-", color=colours[course], linewidth=width, label=legend_label(course))
        if results.target.labels:
            axes.axhline(0, **DOTTED)
        axes.locator_params("x", integer=True)
        axes.set_xlabel("Visit")
    if results.target.labels:
        legend(figure, all_axes)
    return figure


def changed_tables(results: Results) -> Iterator[Table]:
    """For the confidential page: each visit of those whose label changed."""
    for view in followed_views(results) if results.target.labels else ():
        changed = visits(results, view).query("not is_stable")["participant"]
        header = ["Participant", "Visit", "Id", "Label", "Score", "Change"]
        table = Table(f"changed_{results.file_names[view]}", f"Whose label changed{results.on(view)}", header, left=4)
        rows = _of_primary(results, view)
        for row in rows[rows["participant"].isin(changed)].fillna({"visit": BLANK, "label": BLANK}).itertuples():
            table.add(row.participant, row.visit, row.id, row.label, f"{row.score:+z.2f}", f"{row.change:+z.2f}")
        yield table
