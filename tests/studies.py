"""Study folders for tests, and two ways to run them."""

import csv
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
import yaml
from helpers import transcripts
from inline import execute
from typer.testing import CliRunner

from da4icl.cli import app
from da4icl.config.loading import load_settings
from da4icl.engine.lock import ModelLock
from da4icl.pipeline.plan.fingerprints import take_fingerprints
from da4icl.pipeline.plan.jobs import Plan
from da4icl.pipeline.stages.publish import publish
from da4icl.pipeline.storage.artifacts import RECORD
from da4icl.pipeline.workflow import damaged

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
ENV = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
SHORT_PROMPT = {"system": "Describe.", "demo": "{text} -> {label}", "query": "Now {text} ->"}
SHORT_LORA_PROMPT = {"system": "Talk.", "instruction": "As {label}:"}


def write_table(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def write_corpus(path, items):
    write_table(path, [("id", "label", "text"), *((t.id, t.label, t.text) for t in items)])


def configure(**changes):
    path = Path("config.yaml")
    config = yaml.safe_load(path.read_text()) if path.exists() else {}
    path.write_text(yaml.safe_dump(config | changes, sort_keys=False))


def make_study(model, n_support=12, n_queries=4, **config):
    """In the current folder."""
    write_corpus("train.csv", transcripts("support", n_support))
    write_corpus("test.csv", transcripts("queries", n_queries))
    configure(
        model={"name": str(model), "device": "cpu", "threads": 1},
        corpora=[{"name": "train", "path": "train.csv"}, {"name": "test", "path": "test.csv"}],
        methods=["da4icl", "icl-dcr"],
        prompt=SHORT_PROMPT,
        seeds=2,
    )
    configure(**config)


def plan_of(**overrides):
    settings, lock = load_settings(overrides), ModelLock()
    plan = Plan(settings, take_fingerprints(settings, lock))
    lock.save()
    return plan


def scores_of(name, **overrides):
    """The file of a method's scores."""
    (artifact,) = plan_of(**overrides).scores[name][1]
    return artifact.folder / "scores.parquet"


@contextmanager
def counting_tokens():
    """Counts what enters any causal model, without asking the engine."""
    seen = []

    def count(module, args):
        if isinstance(module, torch.nn.Embedding):
            seen.append(args[0].numel())

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        yield seen


def run_here(until="report", **overrides):
    """Runs the plan in this process, which saves each job's start-up, up to the last job of the stage `until`.

    Gives the nodes that ran, and the tokens.
    """
    plan = plan_of(**overrides)
    nodes = list(plan.nodes.values())
    while nodes[-1].stage != until:
        nodes.pop()
    stale = set(damaged(plan))
    ran = []
    with counting_tokens() as tokens:
        for node in nodes:
            if not node.artifact.is_done or node.artifact in stale:
                execute(plan, node)
                ran.append(node)
    if until == "report":
        publish(plan.report.folder / RECORD)
    return ran, sum(tokens)


def predictions_of(**overrides):
    """Without building a report."""
    run_here("statistics", **overrides)
    statistics = next(artifact for artifact in plan_of(**overrides).nodes if artifact.stage == "statistics")
    return pd.read_parquet(statistics.file("predictions.parquet"))


def invoke(*words):
    """Runs a command of da4icl in this process. A StudyError is raised, not printed."""
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def command(*words, ok=True, env=None, cwd=None):
    """Runs a program in a process of its own, which costs seconds of imports."""
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, env=ENV | (env or {}), cwd=cwd, check=False
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def snakemake(*arguments, **options):
    return command("snakemake", "-s", ROOT / "Snakefile", "--cores", "1", "--resources", "gpu=1", *arguments, **options)


def manifests():
    """By file and time of writing, so that a job that ran again shows."""
    return {
        (path, path.stat().st_mtime_ns): json.loads(path.read_text()) for path in Path("artifacts").rglob("node.json")
    }


def read_results(name):
    return pd.read_csv(f"results/{name}.csv", dtype={"id": str})


def make_cohort(model, size=24, **config):
    make_study(model, size, corpora=[{"name": "train", "path": "train.csv"}], **{"folds": 3, "seeds": 1} | config)


def flipped(items, ids):
    return [replace(t, label={"AD": "HC", "HC": "AD"}[t.label]) if t.id in ids else t for t in items]
