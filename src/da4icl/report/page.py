"""`report.html`: one file that needs no network."""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import jinja2
import yaml
from markupsafe import Markup, escape

from da4icl.report import protocol
from da4icl.report.contents import Section
from da4icl.report.render.table import BLANK, Table
from da4icl.report.results import Results
from da4icl.report.sections import answer

PAGE_LETTERS, NAME_LETTERS = 135, 30


def run_table(results: Results) -> Table:
    """With `report.published`, the paper's protocol stands beside ours."""
    settings, run = results.settings, results.run
    rows = [
        ("Model", run["model"], "Llama-3.1-8B-Instruct"),
        ("Revision", run["revision"], "not stated"),
        ("Precision", next((model["precision"] for model in run["models"]), None), "not stated"),
        ("Device", run["device"], "Quadro RTX 8000"),
        *(("Further model", "{name} at {revision}, {precision}".format(**model), BLANK) for model in run["models"][1:]),
        ("Support corpus", settings.support, "ADReSS train"),
        *[("Folds", settings.folds, BLANK)] * bool(settings.folds),
        ("Demo order", settings.order, "Eq. 25; read as listed"),
        (
            "Tokens a transcript",
            settings.max_transcript_tokens or "no limit",
            "Table 5's 512; read as for each transcript",
        ),
        ("Answer's turn", settings.prompt.answer_turn, "not stated"),
        ("Decoding", f"{settings.decode}, temperature {settings.temperature:g}", "0.1, top-k 50; read as generate"),
        *[("Calibration", "a fitted threshold decides, not sampling", "none")] * settings.calibrate,
        ("Sub-demos exclude", settings.sub_exclude, "Eq. 5 precomputes them, B.2 excludes main demos; read as self"),
        ("γ", settings.gamma, "(1.0, 0.2, 0.2, 1.0)"),
        *[("Anchored blocks", settings.blocks, "all")] * (settings.blocks != "all"),
        ("Seeds", settings.seeds, "10"),
        ("Versions", ", ".join(f"{name} {number}" for name, number in run["versions"].items() if number), BLANK),
    ]
    header = ["Setting", *["The paper"] * settings.report.published, "This run"]
    table = Table(
        "run", "The run", header, left=3, notes=["These are the study's defaults; a method may override them."]
    )
    taken = {key for part in settings.parts for key in type(part).model_fields}
    keys = {"Demo order": "order", "Decoding": "decode", "Sub-demos exclude": "sub_exclude", "γ": "gamma"}
    for name, ours, theirs in (row for row in rows if row[0] not in keys or keys[row[0]] in taken):
        table.add(name, *[theirs] * settings.report.published, BLANK if ours is None else str(ours))
    return table


def _transcripts_table(results: Results) -> Table:
    table = Table("transcripts", "Transcripts", ["Corpus", "Id", "Label", "Cleaned text"], left=4)
    for row in results.transcripts[["corpus", "id", "label", "text"]].fillna(BLANK).itertuples(index=False):
        table.add(*row)
    return table


def pieces(table: Table) -> list[Table]:
    """A table that is wider than a page, as several that repeat its names."""
    columns = list(zip(table.header, *([cell.text for cell in row] for row in table.rows), strict=True))
    widths = [3 + max([*map(len, name.split()), *map(len, cells)], default=0) for name, *cells in columns]
    names, groups = (
        sum(min(width, NAME_LETTERS) for width in widths[: table.left]),
        len(widths[table.left :]) // table.together,
    )
    count = math.ceil(sum(widths[table.left :]) / max(PAGE_LETTERS - names, NAME_LETTERS))
    if count < 2 or groups < 2:
        return [table]
    size = table.together * math.ceil(groups / count)
    spans = [slice(first, first + size) for first in range(table.left, len(widths), size)]
    return [
        replace(
            table,
            header=table.header[: table.left] + table.header[span],
            rows=[row[: table.left] + row[span] for row in table.rows],
        )
        for span in spans
    ]


def _with_code(text: str) -> Markup:
    """Messages put settings and commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def page(
    results: Results,
    contents: Sequence[Section],
    images: Mapping[str, bytes],
    confounded: Sequence[str],
    cautions: Sequence[str],
) -> str:
    """`images` has each figure's SVG, by its name."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    templates.filters |= {"titled": results.titled, "pieces": lambda table: pieces(table.reworded(results.titled))}
    templates.filters["coded"] = _with_code
    return templates.get_template("report.html.j2").render(
        note=results.note,
        answers=[answer.sentence(results, view) for view in results.views],
        confounded=confounded,
        cautions=cautions,
        sections=contents,
        images={name: base64.b64encode(svg).decode() for name, svg in images.items()},
        paragraph=protocol.paragraph(results),
        yours=protocol.YOURS,
        run=run_table(results),
        notes=results.findings.notes,
        config=yaml.safe_dump(results.run["config"], sort_keys=False, allow_unicode=True, default_flow_style=None),
        transcripts=_transcripts_table(results) if results.settings.report.transcripts else None,
    )
