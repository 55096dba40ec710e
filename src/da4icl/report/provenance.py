"""How the results came about: how the methods answered, what they cost, and the run's settings."""

import math
from collections.abc import Iterator

import pandas as pd

from da4icl.methods.base import Method
from da4icl.methods.ensemble import margin_is_logit
from da4icl.methods.in_context import fits_readout
from da4icl.prompt import LOW_MASS
from da4icl.report.about_methods import random_demos_for
from da4icl.report.paper_tables import about_the_run, published
from da4icl.report.results import Results
from da4icl.report.table import Cell, Table, grouped
from da4icl.report.wording import BLANK, with_spread
from da4icl.settings import UNREADABLE

GPU_OF_TABLE = {9: "RTX 8000", 10: "A100"}


def _within_noise(results: Results, method: Method) -> float:
    """How many margins lie as near their threshold as rounding can move them."""
    noise = results.models_of(method.name)[0]["margin_noise"] if margin_is_logit(method) else None
    if noise is None:
        return math.nan
    rows = results.by_method[method.name]
    return int(((rows["margin"] - rows["threshold"].fillna(0)).abs() <= noise).sum())


def _diagnose(results: Results, method: Method) -> dict[str, object]:
    rows = results.by_method[method.name]
    labels = results.target.labels
    shards = results.method_facts[method.name]
    facts = shards[0]  # what concerns the support set is the same in every shard
    return {
        "method": method.name,
        "answers": len(rows),
        "positive_share": (rows["predicted"] == labels[0]).mean() if labels else math.nan,
        "unreadable": int((rows["predicted"] == UNREADABLE).sum()),
        "median_label_mass": rows["label_mass"].median() if rows["label_mass"].notna().any() else math.nan,
        "within_noise": _within_noise(results, method),
        "layer": facts.get("layer", math.nan),
        "mean_gate": facts.get("mean_gate", math.nan),
        "cut_by_encoder": facts.get("support_cut", math.nan) + sum(shard.get("queries_cut", 0) for shard in shards),
    }


def diagnostics(results: Results) -> pd.DataFrame:
    """diagnostics.csv: a row for each method, over all corpora and repeats. What does not apply to a method is NaN."""
    return pd.DataFrame([_diagnose(results, method) for method in results.settings.methods])


def diagnostics_tables(results: Results) -> Iterator[Table]:
    frame = diagnostics(results).set_index("method").dropna(axis="columns", how="all")
    titles = {
        "answers": "Answers",
        "positive_share": f"Share {results.settings.label_names[0]}",
        "unreadable": "Unreadable",
        "median_label_mass": "Median label mass",
        "within_noise": "Margins within noise",
        "layer": "Layer",
        "mean_gate": "Mean share of noise, P",
        "cut_by_encoder": "Cut to 512 tokens",
    }
    shares = ("positive_share", "median_label_mass", "mean_gate")
    note = "Over all corpora and repeats. An unreadable answer counts as wrong."
    if "median_label_mass" in frame:
        note += (
            " Label mass is the probability that the model gives the labels' deciding tokens; below "
            f"{LOW_MASS} it would rather write something else."
        )
    if results.settings.folds and "layer" in frame:
        note += " The layer is that of the whole training set."
    table = Table("diagnostics", "How the methods answered", ["Method", *(titles[key] for key in frame)], notes=[note])
    for method, row in frame.iterrows():
        table.add(method, *(with_spread(value, digits=2 if key in shares else 0) for key, value in row.items()))
    yield table


def cost_tables(results: Results) -> Iterator[Table]:
    """The tokens of each method that prompts the model, in place of the times in the paper's Tables 9 and 10."""
    # The readout of hidden states is ours, and in none of the paper's tables.
    names = [name for name, tokens in results.tokens.items() if tokens and not fits_readout(results.methods[name])]
    if not names:
        return
    beside_paper = results.settings.report.published
    table = Table("table_9_10", "Cost", ["Method", "Tokens if run alone"])
    table.notes.append(
        "These are the tokens that a method takes alone and with an empty cache, after prefix reuse. They cover all "
        "corpora and repeats, with the embedding and the task vectors that it needs, and without sampled answers."
    )
    if beside_paper:
        table.header += [
            grouped(f"Published, {gpu}", unit) for gpu in GPU_OF_TABLE.values() for unit in ("Seconds", "GPU MB")
        ]
        table.title += " (as in the paper's Tables 9 and 10)"
        table.notes += [*about_the_run(results, names), "Published figures are for one run."]
    row_of = {name: row for row, name in results.paper_rows.items()}
    for name in names:
        printed = [
            Cell(with_spread(published(number, row_of.get(name, ""), "", key)[0], digits=0), "published")
            for number in (GPU_OF_TABLE if beside_paper else ())
            for key in ("seconds", "peak_mb")
        ]
        table.add(name, f"{results.tokens[name]:,}", *printed)
    yield table


def jobs_tables(results: Results) -> Iterator[Table]:
    """The time and the memory that were observed."""
    header = ["Rule", "Jobs", "Tokens run", "Seconds", "Peak RAM, MB", "Peak GPU, MB"]
    note = "Each job is counted as it last ran, so one that found its passes in the cache took less."
    table = Table("jobs", "What the jobs took", header, notes=[note])
    for rule, jobs in results.jobs.groupby("rule", sort=False):
        peaks = (with_spread(jobs[name].max() / 2**20, digits=0) for name in ("peak_ram", "peak_gpu"))
        table.add(str(rule), str(len(jobs)), f"{jobs['tokens'].sum():,}", f"{jobs['seconds'].sum():,.1f}", *peaks)
    yield table


def _settings(results: Results) -> Iterator[tuple[str, object, str]]:
    """Each setting's title, value, and value in the paper. One that no method has, or that is usual, is left out."""
    settings = results.settings
    run = results.run
    in_use = {key for part in settings.parts for key in type(part).model_fields}
    yield "Model", run["model"] and results.paths.of_model(run["model"]), "Llama-3.1-8B-Instruct"
    yield "Revision", run["revision"], "not stated"
    yield "Precision", next((model["precision"] for model in run["models"]), None), "not stated"
    yield "Device", run["device"], "Quadro RTX 8000"
    for model in run["models"][1:]:
        name = results.paths.of_model(model["name"])
        yield "Further model", f"{name} at {model['revision']}, {model['precision']}", BLANK
    yield "Training corpus", settings.support, "ADReSS train"
    if settings.folds:
        yield "Folds", settings.folds, BLANK
    if "order" in in_use:
        yield "Demo order", settings.order, "Eq. 25; read as listed"
    if any(map(random_demos_for, settings.parts)):
        yield "Random demos drawn for each", settings.draw, "not stated; read as seed"
    tokens = settings.max_transcript_tokens or "no limit"
    yield f"Tokens a {results.nouns.transcript}", tokens, "Table 5's 512; read as for each transcript"
    yield "Answer's turn", settings.prompt.answer_turn, "not stated"
    if "decode" in in_use:
        yield "Decoding", f"{settings.decode}, temperature {settings.temperature:g}", "0.1, top-k 50; read as generate"
    if settings.calibrate and results.target.labels:
        yield "Calibration", "a fitted threshold decides, not sampling", "none"
    if "sub_exclude" in in_use:
        yield "Sub-demos exclude", settings.sub_exclude, "Eq. 5 precomputes them, B.2 excludes main demos; read as self"
    if "gamma" in in_use:
        yield "γ", settings.gamma, "(1.0, 0.2, 0.2, 1.0)"
    if settings.blocks != "all":
        yield "Anchored layers", settings.blocks, "all"
    yield "Repeats", settings.seeds, "10"
    yield "Versions", ", ".join(f"{name} {version}" for name, version in run["versions"].items() if version), BLANK


def run_tables(results: Results) -> Iterator[Table]:
    """The run's settings. With `report.published`, the paper's protocol stands beside ours."""
    beside_paper = results.settings.report.published
    header = ["Setting", "The paper", "This run"] if beside_paper else ["Setting", "This run"]
    table = Table("run", "The run", header, left=3)
    table.notes.append("These are the study's defaults; a method may override them.")
    for title, ours, papers in _settings(results):
        table.add(title, *([papers] if beside_paper else []), BLANK if ours is None else str(ours))
    yield table
