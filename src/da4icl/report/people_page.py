"""`people.html`: all that is shown person by person, and all that names a file. It is confidential."""

import pandas as pd

from da4icl.evaluation.subgroups import categories
from da4icl.methods.abilities import caveats_of
from da4icl.report.render.exhibit import Exhibit, Paragraph, Plot, Section
from da4icl.report.render.page import Page
from da4icl.report.render.plotting import COLOURS, panels
from da4icl.report.render.table import BLANK, Table
from da4icl.report.results import Results, View
from da4icl.report.sections import missed
from da4icl.report.sections.people import describing_columns, people_table
from da4icl.report.wording import capitalised, column_title
from da4icl.target import Classes

MOST_SHOWN = 20  # rows of a table, before the rest is folded away
MOST_LISTED = 100


def page_of(results: Results) -> Page:
    """All that the page says."""
    has_text = results.settings.report.transcripts
    held = "their diagnoses, their scores and what they said" if has_text else "their diagnoses and their scores"
    return Page(
        title="da4icl: the people of this study",
        contents=f"Confidential. This file identifies participants, with {held}. Keep it as you keep the "
        "transcripts, and pass on report.html instead.",
        is_confidential=True,
        note=results.note,
        questions=[_missed(results), _findings(results), _cohort(results)],
        appendix=[_paths(results), *([_transcripts(results)] if has_text else [])],
        footnote=" ".join(caveats_of(*results.settings.methods)),
        config=results.run["config"],
    )


# Who was missed


def _missed(results: Results) -> Section:
    target = results.target
    views = results.headline_views
    if isinstance(target, Classes):
        by_view = {view: missed.outcomes(target, results, view) for view in views}
        opening = [Paragraph(_who(results, view, rows)) for view, rows in by_view.items()]
        tables = [_wrong_table(results, view, rows) for view, rows in by_view.items() if rows["wrong"].any()]
        return Section("missed", missed.TITLE, [Exhibit(tables)] if tables else [], opening)
    tables = [_errors_table(results, view) for view in views]
    return Section("missed", missed.TITLE, [Exhibit(tables, _estimates_plot(results))] if views else [])


def _corpus(results: Results, view: View) -> pd.DataFrame:
    return results.transcripts[results.transcripts["corpus"] == view.corpus].set_index("id")


def _who(results: Results, view: View, rows: pd.DataFrame) -> str:
    """How many were missed, and how their MMSE compares with that of the others of the first class."""
    sentence = missed.how_many(results, view, rows)
    label = results.target.labels[0]
    mmse = _corpus(results, view)["mmse"].astype(float)[rows.index][rows["label"] == label].dropna()
    is_missed = rows["wrong"] >= missed.MOSTLY
    of_missed, of_found = mmse[is_missed], mmse[~is_missed]
    if of_missed.empty or of_found.empty:
        return sentence
    span = " to ".join(dict.fromkeys(f"{end:g}" for end in (of_missed.min(), of_missed.max())))
    return (
        f"{sentence} The participants with {label} who were missed had an MMSE of {span}, and those who were found a "
        f"median of {of_found.median():g}."
    )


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
    errors = results.errors[(results.errors["corpus"] == view.corpus) & (results.errors["method"] == results.lead)]
    wrong = errors.set_index("id").join(rows["score"], how="inner")
    wrong = wrong.sort_values(["wrong_share", "score"], key=abs, ascending=False, kind="stable")
    scores = wrong["score"].map("{:+z.2f}".format, na_action="ignore")
    cells = pd.DataFrame({"Label": wrong["label"], "Answer": wrong["predicted"], "Score": scores})
    if not results.answers_vary(view, results.lead):
        return _table(results, view, "The missed", cells, left=3)
    times = (wrong["wrong_share"] * wrong["n_seeds"]).round().astype(int)
    cells = cells.rename(columns={"Answer": "Wrong answer", "Score": "Mean score"})
    cells["How often"] = times.astype(str) + " of " + wrong["n_seeds"].astype(str)
    return _table(results, view, f"The missed in any of the {results.repeats(view)}", cells, left=3)


def _errors_table(results: Results, view: View) -> Table:
    rows = missed.estimates(results, view)
    errors = (rows["predicted"] - rows["label"]).sort_values(key=abs, ascending=False, kind="stable")
    cells = {
        f"True {column_title(results.target.column)}": rows["label"],
        "Estimate": rows["predicted"].map("{:z.2f}".format),
        "Error": errors.map("{:+z.2f}".format),
    }
    return _table(results, view, f"The largest errors of {results.lead}", pd.DataFrame(cells).loc[errors.index], left=1)


def _estimates_plot(results: Results) -> Plot:
    what = column_title(results.target.column)
    figure, all_axes = panels(list(map(results.name_of, results.headline_views)), f"Estimated {what}")
    for view, axes in zip(results.headline_views, all_axes, strict=True):
        rows = missed.estimates(results, view)
        ends = [rows["label"].min(), rows["label"].max()]
        axes.plot(ends, ends, color="0.7", linewidth=0.8)
        axes.scatter(rows["label"], rows["predicted"], 18, COLOURS[0], alpha=0.7, linewidths=0)
        axes.set_xlabel(f"True {what}")
    caption = f"Each dot is a transcript's estimate by {results.lead}, against the truth. Right ones lie on the line."
    return Plot("estimates", caption, figure)


# The input


def _findings(results: Results) -> Section:
    findings = results.findings
    by_heading = {
        "Warning": [warning.text for warning in findings.ranked_warnings()],
        "Left out": findings.left_out,
        "Note": findings.notes,
    }
    points = [f"{heading}: {results.as_shown(text)}" for heading, texts in by_heading.items() for text in texts]
    return Section("input", "Warnings and notes on the input", points=points)


def _cohort(results: Results) -> Section:
    table = people_table(results.transcripts, results.settings, fewest=1)
    return Section("cohort", "Who took part?", [Exhibit([table])])


def _paths(results: Results) -> Section:
    table = Table("paths", "The report names no file or folder", ["It says", "For"], left=2)
    for path, stand_in in results.paths.stand_ins.items():
        table.add(stand_in, path)
    return Section("paths", "The files behind the report's names", [Exhibit([table])] if table.rows else [])


def _transcripts(results: Results) -> Section:
    table = Table("texts", "As the methods read them", ["Corpus", "Id", "Label", "Cleaned text"], left=4)
    for row in results.transcripts[["corpus", "id", "label", "text"]].fillna(BLANK).itertuples(index=False):
        table.add(*row)
    return Section("transcripts", "Transcripts", [Exhibit([table])])
