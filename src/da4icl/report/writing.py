"""Writes every file of `results/`."""

import base64
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from da4icl.files import write_json
from da4icl.hashing import digest
from da4icl.methods.registry import caveats_of
from da4icl.report import (
    accuracy,
    card,
    cohort,
    comparisons,
    follow_up,
    pages,
    paper_figures,
    paper_tables,
    people,
    performance,
    predictions,
    provenance,
    speech,
    sweeps,
)
from da4icl.report.plotting import save, style_for
from da4icl.report.results import Results
from da4icl.report.run_record import ALL_TABLES
from da4icl.report.table import Table, as_csv, as_latex, frame_as_csv, rounded

TableMakers = Mapping[str, Callable[[Results], Iterable[Table]]]
FigureMakers = Mapping[str, Callable[[Results], Figure | None]]

# By the name under which a template finds them. A table without rows, or a figure that is None, is left out.
TABLES: TableMakers = {
    "overview": performance.overview_tables,
    "results": performance.results_tables,
    "verdicts": comparisons.comparison_tables,
    "differences": comparisons.differences_tables,
    "baselines": comparisons.baseline_tables,
    "subgroups": performance.subgroup_tables,
    "measures": speech.measures_tables,
    "confusion": accuracy.confusion_tables,
    "accuracy": accuracy.accuracy_tables,
    "estimates": predictions.estimates_tables,
    "follow_up": follow_up.change_tables,
    "development": card.development_tables,
    "calibration": accuracy.calibration_tables,
    "participants": cohort.participants_tables,
    "cohort": lambda results: [cohort.people_table(results.transcripts, results.settings)],
    "flow": cohort.flow_tables,
    "choices": sweeps.choices_tables,
    "gamma_auto": sweeps.gamma_auto_tables,
    "gamma": sweeps.gamma_tables,
    "gamma_schedules": sweeps.schedules_tables,
    "models": sweeps.models_tables,
    "paper": paper_tables.paper_tables,
    "accuracy_tests": paper_tables.accuracy_test_tables,
    "diagnostics": provenance.diagnostics_tables,
    "costs": provenance.cost_tables,
    "jobs": provenance.jobs_tables,
    "run": provenance.run_tables,
}
# These names are also those of their files.
FIGURES: FigureMakers = {
    "overview": performance.overview_figure,
    "words": speech.words_figure,
    "measures": speech.measures_figure,
    "scores": predictions.scores_figure,
    "estimates": predictions.estimates_figure,
    "roc": accuracy.roc_figure,
    "reliability": accuracy.calibration_figure,
    "visits": follow_up.visits_figure,
    "gamma_auto": sweeps.gamma_auto_figure,
    "gamma": sweeps.gamma_figure,
    "gamma_schedules": sweeps.schedules_figure,
    "scale": sweeps.scale_figure,
    "figure_4": paper_figures.figure_4,
    "figure_5": paper_figures.figure_5,
    "figure_7": paper_figures.figure_7,
    "figure_10": paper_figures.figure_10,
    "layers": paper_figures.layers_figure,
}
CONFIDENTIAL_TABLES: TableMakers = {
    "missed": people.missed_tables,
    "changed": follow_up.changed_tables,
    "paths": people.paths_tables,
    "transcripts": people.transcripts_tables,
}
CONFIDENTIAL_FIGURES: FigureMakers = {"estimates": people.estimates_figure, "cohort": people.cohort_figure}

# The fields of `Results` that become CSV files as they are.
FRAMES = "predictions metrics runs comparisons differences subgroups confounds added errors baselines overlap".split()
FRAMES += ["scores", "measures", "measure_effects", "heard"]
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
    for name, frame in {
        "transcripts": transcripts,
        "predictions": results.predictions,
        "metrics": results.metrics,
    }.items():
        _with_note_column(results, frame).to_parquet(folder / f"{name}.parquet", index=False)
    frames = {name: getattr(results, name) for name in FRAMES}
    frames["words"] = results.word_effects
    frames["diagnostics"] = provenance.diagnostics(results)
    frames |= {name: getattr(results, name) for name in ("accuracy", "visits") if len(getattr(results, name))}
    if results.layers is not None:
        frames["layers"] = results.layers
    if results.settings.folds:
        frames["folds"] = transcripts[["corpus", "id", "participant", "fold"]].dropna(subset="fold")
    for name, frame in frames.items():
        _write(folder / f"{name}.csv", frame_as_csv(rounded(_with_note_column(results, frame))))


def _trimmed(results: Results, table: Table) -> Table:
    """The table with no column that says nothing."""
    return table.trimmed([] if results.names_corpora else ["Corpus"])


def _for_readers(results: Results, table: Table) -> Table:
    return _trimmed(results, table.reworded(results.titled))


def _with_caveats(results: Results, table: Table) -> Table:
    words = " ".join([table.title, *table.notes, *(cell.text for row in table.rows for cell in row)])
    caveats = caveats_of(*(method for method in results.settings.methods if method.name in words))
    return replace(table, notes=_with_study_note(results, [*table.notes, *caveats]))


def _to_publish(results: Results, tables: pages.Tables) -> list[str]:
    """The names of the tables that get files of their own: those of the main page, of all methods, and the paper's."""
    chosen = [*tables["overview"][:1], *(tables["participants"] or tables["cohort"]), *tables["results"]]
    chosen += [*tables["accuracy"], *tables["follow_up"]]
    chosen += [table for table in tables["paper"] if table.name.startswith("table_")]
    if results.settings.report.published:
        chosen += [*tables["cohort"], *tables["costs"]]
    return [table.name for table in chosen]


def _write_tables(results: Results, tables: pages.Tables, folder: Path) -> None:
    """Programs read the CSV, so it keeps all its columns and the methods' names."""
    to_publish = _to_publish(results, tables)
    with zipfile.ZipFile(folder / ALL_TABLES, "w") as archive:
        for table in (_with_caveats(results, table) for of_kind in tables.values() for table in of_kind):
            text = as_csv(table.reworded(results.paths))
            archive.writestr(zipfile.ZipInfo(f"{table.name}.csv"), text)  # with no date, so that equal runs agree
            if table.name in to_publish:
                _write(folder / f"tables/{table.name}.csv", text)
                _write(folder / f"tables/{table.name}.tex", as_latex(_for_readers(results, table)))


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")


def _users_names(results: Results) -> list[str]:
    """The user's words that may stand in a figure."""
    settings = results.settings
    return [
        *results.methods,
        *settings.label_names,
        *settings.measured_columns,
        results.target.column,
        *(corpus.name for corpus in settings.corpora),
        *results.subgroups["group"].unique(),
        *(measure.title for measure in results.measure_table.values()),
        *(word for corpus in results.described_corpora for word in speech.strongest_words(results, corpus)["word"]),
    ]


def _images(results: Results, makers: FigureMakers, folder: Path | None = None) -> pages.Images:
    """Draws the figures for a page. With a folder, they also get their files."""
    images = {}
    for name, make in makers.items():
        if figure := make(results):
            svg = save(figure, folder and folder / name, results.note)
            images[name] = round(100 * figure.get_figwidth()), base64.b64encode(svg).decode()
    return images


def _tables(results: Results, makers: TableMakers) -> dict[str, list[Table]]:
    return {kind: [table for table in make(results) if table.rows] for kind, make in makers.items()}


def _write_report(results: Results, folder: Path, unprintable: str) -> None:
    """Writes the files that get passed on."""
    tables = _tables(results, TABLES)
    _write_tables(results, tables, folder)
    shown = {kind: [_for_readers(results, table) for table in tables[kind]] for kind in tables}
    images = _images(results, FIGURES, folder / "figures")
    _write(folder / "report.html", pages.report_html(results, shown, images, unprintable))
    _write(folder / "methods.txt", "\n\n".join(_with_study_note(results, pages.methods_paragraphs(results))) + "\n")
    _write(folder / "summary.txt", pages.summary(results))


def _write_people_page(results: Results, folder: Path) -> None:
    """On the confidential page, methods keep their names from the config."""
    tables = _tables(results, CONFIDENTIAL_TABLES)
    shown = {kind: [_trimmed(results, table) for table in tables[kind]] for kind in tables}
    _write(folder / "people.html", pages.people_html(results, shown, _images(results, CONFIDENTIAL_FIGURES)))


def write_results(results: Results, folder: Path) -> None:
    """Writes the data, the figures, the tables, the pages and the texts into the folder."""
    (folder / "tables").mkdir(parents=True)
    (folder / "figures").mkdir()
    _write_data(results, folder)
    style, unprintable = style_for(_users_names(results))
    with matplotlib.rc_context(style):
        _write_report(results, folder, unprintable)
        if results.has_people_page:
            _write_people_page(results, folder)
    added = {
        "note": results.note,
        "findings": results.findings.by_kind(),
        "limitations": pages.limitation_texts(results),
    }
    write_json(folder / "run.json", {**results.run, **added})
