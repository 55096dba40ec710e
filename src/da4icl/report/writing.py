"""Writes every file of `results/`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import matplotlib
import pandas as pd

from da4icl.files import write_json
from da4icl.hashing import digest
from da4icl.methods.abilities import caveats_of
from da4icl.report import people_page, protocol
from da4icl.report.contents import page_of
from da4icl.report.diagnostics import diagnostics
from da4icl.report.render import formats
from da4icl.report.render.page import Page, as_html
from da4icl.report.render.saving import as_svg, save, style_for
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.sections.heard_plots import strongest_words
from da4icl.report.summary import summary

# The fields of `Results` that become CSV files as they are.
FRAMES = "predictions metrics runs comparisons differences subgroups confounds added errors baselines overlap".split()
FRAMES += ["measures", "measure_effects", "heard"]
_COLUMNS_OF_METHODS = ("method", "reference", "best")


def _with_study_note(results: Results, notes: Sequence[str]) -> list[str]:
    return [*notes, results.note] if results.note else list(notes)


def _with_note_column(results: Results, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with a column `note`, if the study or one of its methods has something that every output must say."""
    caveats = {method.name: caveats_of(method) for method in results.settings.methods}
    columns = [column for column in _COLUMNS_OF_METHODS if column in frame]
    if not columns or not any(caveats.values()):
        return frame.assign(note=results.note) if results.note else frame
    notes = []
    for names in frame[columns].to_numpy():
        of_row = [caveat for name in names for caveat in caveats.get(name, ())]
        notes.append(" ".join(_with_study_note(results, of_row)) or None)
    return frame.assign(note=notes)


def _write_data(results: Results, folder: Path) -> None:
    transcripts = results.transcripts.assign(text_digest=results.transcripts["text"].map(digest))
    transcripts = transcripts.drop(columns=["named_participant", "synthetic", "text"])
    for name, frame in {"transcripts": transcripts, "predictions": results.predictions}.items():
        _with_note_column(results, frame).to_parquet(folder / f"{name}.parquet", index=False)
    frames = {name: getattr(results, name) for name in FRAMES}
    frames["words"] = results.word_effects
    frames["diagnostics"] = diagnostics(results)
    if results.layers is not None:
        frames["layers"] = results.layers
    if results.settings.folds:
        frames["folds"] = transcripts[["corpus", "id", "participant", "fold"]].dropna(subset="fold")
    for name, frame in frames.items():
        _write(folder / f"{name}.csv", formats.frame_as_csv(_with_note_column(results, frame)))


def _trimmed(results: Results, table: Table) -> Table:
    """The table with no column that says nothing."""
    return table.trimmed([] if results.names_corpora else ["Corpus"])


def _for_readers(results: Results, table: Table) -> Table:
    return _trimmed(results, table.reworded(results.titled))


def _write_table(results: Results, table: Table, folder: Path) -> None:
    """Writes a table in each format. Programs read the CSV, so it keeps all its columns and the methods' names."""
    words = " ".join([table.title, *table.notes, *(cell.text for row in table.rows for cell in row)])
    caveats = caveats_of(*(method for method in results.settings.methods if method.name in words))
    table = replace(table, notes=_with_study_note(results, [*table.notes, *caveats]))
    for_readers = _for_readers(results, table)
    _write(folder / f"{table.name}.csv", formats.as_csv(table.reworded(results.paths)))
    _write(folder / f"{table.name}.md", formats.as_markdown(for_readers))
    _write(folder / f"{table.name}.tex", formats.as_latex(for_readers))


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")


def _users_names(results: Results) -> list[str]:
    """The user's words that may stand in a figure."""
    settings = results.settings
    return [
        *results.methods,
        *settings.label_names,
        *settings.covariate_names,
        results.target.column,
        *(corpus.name for corpus in settings.corpora),
        *results.subgroups["group"].unique(),
        *(measure.title for measure in results.measure_table.values()),
        *(word for corpus in results.heard_corpora for word in strongest_words(results, corpus)["word"]),
    ]


def _save_figures(page: Page, folder: Path) -> dict[str, bytes]:
    """Saves every figure. Returns those of the page as SVG, by name."""
    for plot in filter(None, (exhibit.plot for exhibit in page.filed)):
        save(plot, folder, page.note, for_page=False)
    return {plot.name: save(plot, folder, page.note) for plot in filter(None, (exhibit.plot for exhibit in page.shown))}


def _people_html(results: Results) -> str:
    """The confidential page. Its tables and figures get no files, and its methods keep their names from the config."""
    page = people_page.page_of(results)
    images = {exhibit.plot.name: as_svg(exhibit.plot) for exhibit in page.shown if exhibit.plot}
    return as_html(page, images, str, partial(_trimmed, results))


def write_results(results: Results, folder: Path) -> None:
    """Writes the data, the figures, the tables, the pages and the texts into the folder."""
    (folder / "tables").mkdir(parents=True)
    (folder / "figures").mkdir()
    _write_data(results, folder)
    style, unprintable = style_for(_users_names(results))
    with matplotlib.rc_context(style):
        page = page_of(results, unprintable)
        images = _save_figures(page, folder / "figures")
        if results.settings.report.details:
            _write(folder / "people.html", _people_html(results))
    for table in page.tables:
        _write_table(results, table, folder / "tables")
    _write(folder / "report.html", as_html(page, images, results.titled, partial(_for_readers, results)))
    _write(folder / "summary.txt", summary(results))
    _write(folder / "methods.txt", " ".join(_with_study_note(results, [protocol.paragraph(results)])) + "\n")
    write_json(folder / "run.json", {**results.run, "note": results.note, "findings": results.findings.by_kind()})
