"""How the results came about: how the methods answered, what they cost, and the run's settings."""

from collections.abc import Iterator
from typing import NamedTuple

from da4icl.prompt import LOW_MASS
from da4icl.report.diagnostics import diagnostics
from da4icl.report.paper.cost_table import cost_table
from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.render.table import BLANK, Table, with_spread
from da4icl.report.results import Results


def section(results: Results) -> Section:
    tables = [_diagnostics_table(results), cost_table(results)]
    exhibits = [Exhibit([table], is_folded=results.is_crowded) for table in tables if table.rows]
    return Section("costs", "Diagnostics, costs and the run", [*exhibits, Exhibit([_run_table(results)])])


class _Column(NamedTuple):
    key: str
    title: str
    digits: int = 0


def _diagnostics_table(results: Results) -> Table:
    frame = diagnostics(results).dropna(axis="columns", how="all")
    columns = [
        _Column("answers", "Answers"),
        _Column("positive_share", f"Share {results.settings.label_names[0]}", digits=2),
        _Column("unreadable", "Unreadable"),
        _Column("median_label_mass", "Median label mass", digits=2),
        _Column("within_noise", "Margins within noise"),
        _Column("layer", "Block"),
        _Column("mean_gate", "Mean share of noise, P", digits=2),
        _Column("cut_by_encoder", "Cut to 512 tokens"),
    ]
    columns = [column for column in columns if column.key in frame]
    note = "Over all corpora and seeds. An unreadable answer counts as wrong."
    if "median_label_mass" in frame:
        note += (
            " Label mass is the probability that the model gives the labels' deciding tokens; below "
            f"{LOW_MASS} it would rather write something else."
        )
    if results.settings.folds and "layer" in frame:
        note += " The block is that of the whole support set."
    header = ["Method", *(column.title for column in columns)]
    table = Table("diagnostics", "How the methods answered", header, notes=[note])
    for row in frame.to_dict("records"):
        table.add(row["method"], *(with_spread(row[column.key], digits=column.digits) for column in columns))
    return table


class _Setting(NamedTuple):
    title: str
    ours: object
    papers: str = BLANK


def _settings(results: Results) -> Iterator[_Setting]:
    """The run's settings. One that no method has, or that is as in any study, is left out."""
    settings = results.settings
    run = results.run
    in_use = {key for part in settings.parts for key in type(part).model_fields}
    yield _Setting("Model", run["model"] and results.paths.of_model(run["model"]), "Llama-3.1-8B-Instruct")
    yield _Setting("Revision", run["revision"], "not stated")
    yield _Setting("Precision", next((model["precision"] for model in run["models"]), None), "not stated")
    yield _Setting("Device", run["device"], "Quadro RTX 8000")
    for model in run["models"][1:]:
        name = results.paths.of_model(model["name"])
        yield _Setting("Further model", f"{name} at {model['revision']}, {model['precision']}")
    yield _Setting("Support corpus", settings.support, "ADReSS train")
    if settings.folds:
        yield _Setting("Folds", settings.folds)
    if "order" in in_use:
        yield _Setting("Demo order", settings.order, "Eq. 25; read as listed")
    if any(part.needs.main_index and part.needs.main_index.is_random for part in settings.parts):
        yield _Setting("Random demos drawn for each", settings.draw, "not stated; read as seed")
    tokens = settings.max_transcript_tokens or "no limit"
    yield _Setting("Tokens a transcript", tokens, "Table 5's 512; read as for each transcript")
    yield _Setting("Answer's turn", settings.prompt.answer_turn, "not stated")
    if "decode" in in_use:
        decoding = f"{settings.decode}, temperature {settings.temperature:g}"
        yield _Setting("Decoding", decoding, "0.1, top-k 50; read as generate")
    if settings.calibrate and results.target.labels:
        yield _Setting("Calibration", "a fitted threshold decides, not sampling", "none")
    if "sub_exclude" in in_use:
        reading = "Eq. 5 precomputes them, B.2 excludes main demos; read as self"
        yield _Setting("Sub-demos exclude", settings.sub_exclude, reading)
    if "gamma" in in_use:
        yield _Setting("γ", settings.gamma, "(1.0, 0.2, 0.2, 1.0)")
    if settings.blocks != "all":
        yield _Setting("Anchored blocks", settings.blocks, "all")
    yield _Setting("Seeds", settings.seeds, "10")
    yield _Setting("Versions", ", ".join(f"{name} {version}" for name, version in run["versions"].items() if version))


def _run_table(results: Results) -> Table:
    """The run's settings. With `report.published`, the paper's protocol stands beside ours."""
    beside_paper = results.settings.report.published
    header = ["Setting", "The paper", "This run"] if beside_paper else ["Setting", "This run"]
    table = Table("run", "The run", header, left=3)
    table.notes.append("These are the study's defaults; a method may override them.")
    for setting in _settings(results):
        ours = BLANK if setting.ours is None else str(setting.ours)
        if beside_paper:
            table.add(setting.title, setting.papers, ours)
        else:
            table.add(setting.title, ours)
    return table
