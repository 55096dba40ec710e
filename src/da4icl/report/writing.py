"""Writes every file of `results/`."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import matplotlib
import pandas as pd

from da4icl.files import write_json
from da4icl.methods.abilities import caveats_of
from da4icl.report.contents import sections
from da4icl.report.page import page, run_table
from da4icl.report.protocol import paragraph
from da4icl.report.render import formats
from da4icl.report.render.saving import save, style_for
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.sections import answer, confounds
from da4icl.report.sections.metrics import diagnostics, results_tables

FRAMES = "predictions metrics runs comparisons differences subgroups confounds added errors baselines overlap".split()
TABLE_FORMATS = {"csv": formats.as_csv, "md": formats.as_markdown, "tex": formats.as_latex}


def _noted(results: Results, frame: pd.DataFrame) -> pd.DataFrame:
    """With a column `note`, if the study or one of its methods has something that every output must say."""
    caveats = {method.name: caveats_of(method) for method in results.settings.methods if caveats_of(method)}
    if caveats and (columns := [column for column in ("method", "reference", "best") if column in frame]):
        own = ([text for name in names for text in caveats.get(name, ())] for names in frame[columns].to_numpy())
        return frame.assign(note=[" ".join([*texts, *filter(None, [results.note])]) or None for texts in own])
    return frame.assign(note=results.note) if results.note else frame


def _write_data(results: Results, folder: Path) -> None:
    transcripts = results.transcripts.drop(
        columns=["named_participant", "group", "synthetic", "text"]
    )  # `publish` adds it
    for name, frame in {"transcripts": transcripts, "predictions": results.predictions}.items():
        _noted(results, frame).to_parquet(folder / f"{name}.parquet", index=False)
    frames = {name: getattr(results, name) for name in FRAMES}
    frames["diagnostics"] = diagnostics(results)
    if results.settings.folds:
        frames["folds"] = transcripts[["corpus", "id", "participant", "fold"]].dropna(subset="fold")
    for name, frame in frames.items():
        (folder / f"{name}.csv").write_text(formats.frame_as_csv(_noted(results, frame)), encoding="utf-8")


def _summary(results: Results, confounded: Sequence[str], cautions: Sequence[str]) -> str:
    """What a run prints at its end."""
    views = results.views
    remarks = [
        *confounded,
        "The report is results/report.html.",
        *cautions,
        *(answer.sentence(results, v) for v in views),
    ]
    remarks += [text for view in views for text in answer.primary(results, view)]
    remarks += [answer.headline(results, view) for view in views if not results.settings.quantity]
    tables = [formats.as_text(table) for table in results_tables(results)]
    lines = ["", *(textwrap.fill(remark, 110, break_on_hyphens=False) for remark in remarks), "", *tables]
    return "\n".join(lines) + (f"{results.note}\n" if results.note else "")


def _write_table(results: Results, table: Table, folder: Path) -> None:
    """Programs read the CSV, so there a method keeps its name in the config."""
    words = " ".join([table.title, *table.notes, *(cell.text for row in table.rows for cell in row)])
    caveats = [caveat for method in results.settings.methods if method.name in words for caveat in caveats_of(method)]
    noted = replace(table, notes=[*table.notes, *caveats, *filter(None, [results.note])])
    for suffix, write in TABLE_FORMATS.items():
        text = write(noted if suffix == "csv" else noted.reworded(results.titled))
        (folder / f"{table.name}.{suffix}").write_text(text, encoding="utf-8")


def _names(results: Results) -> list[str]:
    """The user's words that may stand in a figure."""
    settings = results.settings
    own = [*results.methods, *settings.label_names, *settings.covariate_names, settings.quantity or ""]
    return [*own, *(corpus.name for corpus in settings.corpora), *results.subgroups["group"].unique()]


def write_results(results: Results, folder: Path) -> None:
    for part in ("tables", "figures"):
        (folder / part).mkdir(parents=True)
    _write_data(results, folder)
    style, boxes = style_for(_names(results))
    with matplotlib.rc_context(style):
        contents = sections(results)
        exhibits = [exhibit for section in contents for exhibit in section.exhibits]
        images = {each.plot.name: save(each.plot, folder / "figures", results.note) for each in exhibits if each.plot}
    for table in (*(table for exhibit in exhibits for table in exhibit.tables), run_table(results)):
        _write_table(results, table, folder / "tables")
    confounded, cautions = list(confounds.warnings(results)), answer.cautions(results)
    if boxes:
        cautions.append(
            f"No installed font has {boxes[:10]}, so the files in figures/ show boxes there; the report uses the "
            "browser's fonts. Install one, such as Noto Sans CJK, delete artifacts/report, and run again."
        )
    texts = {"report.html": page(results, contents, images, confounded, cautions)}
    texts |= {"summary.txt": _summary(results, confounded, cautions), "methods.txt": paragraph(results) + "\n"}
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    write_json(folder / "run.json", results.run | {"note": results.note, "findings": vars(results.findings)})
