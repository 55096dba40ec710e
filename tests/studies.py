"""Study folders for tests, and two ways to run them."""

import csv
import io
import json
import os
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
import yaml
from helpers import transcripts
from inline import execute, inputs_of
from typer.testing import CliRunner

from da4icl.cli import app
from da4icl.config.loading import load_settings
from da4icl.engine.lock import ModelLock
from da4icl.report.table import frame_as_csv
from da4icl.study.inputs import Inputs
from da4icl.study.keys import jobs_of
from da4icl.study.plan import records_of_damage
from da4icl.study.results_folder import STAMP
from da4icl.study.stages.results import statistics
from da4icl.study.study import Study

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
STARTUP = str(ROOT / "tests/startup")
ENV = os.environ | {
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), STARTUP])),
}
RULES = (
    "listen transcribe preprocess validate embed train index extract_vectors tune score linear noise infer report"
).split()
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


def study_of(**overrides):
    lock = ModelLock()
    study = Study.of(load_settings(overrides), lock)
    lock.save()
    return study


def planned_jobs(**overrides):
    """The study's jobs, in an order in which they can run."""
    return sorted(jobs_of(study_of(**overrides)), key=lambda job: RULES.index(job.rule))


def scores_of(name, **overrides):
    """The file of a method's scores."""
    jobs = planned_jobs(**overrides)
    (part,) = jobs[0].study.parts[name]
    (job,) = (job for job in jobs if job.rule in ("score", "linear") and part in job.parts)
    return job.artifact.folder / "scores.parquet"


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
    """Runs the study in this process, up to the jobs of the rule `until`. Gives the jobs that ran, and the tokens.

    Like Snakemake, it runs a job that has no output, and one that reads the output of a job that has run.
    """
    jobs = planned_jobs(**overrides)
    for record in records_of_damage(jobs):
        record.unlink()
    ran = []
    with counting_tokens() as tokens:
        for job in jobs:
            if RULES.index(job.rule) > RULES.index(until):
                break
            is_done = job.artifact.is_done and (job.rule != "report" or Path(STAMP.format(key=job.key)).exists())
            read = {Path(file).parent for file in inputs_of(jobs, job)}
            if not is_done or any(earlier.artifact.path in read for earlier in ran):
                execute(jobs, job)
                ran.append(job)
                if job.rule == "validate":
                    Path("artifacts/gate").touch()
    return ran, sum(tokens)


def statistics_of(**overrides):
    """The tables of the statistics by name, without building a report."""
    run_here("infer", **overrides)
    jobs = planned_jobs(**overrides)
    return statistics(jobs[-1].study, Inputs.of(jobs[-1], inputs_of(jobs, jobs[-1])))


def predictions_of(**overrides):
    return statistics_of(**overrides)["predictions"]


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


def table_text(name, folder="results"):
    """One of the report's tables, as CSV."""
    return zipfile.Path(f"{folder}/tables/all.zip", f"{name}.csv").read_text()


def read_results(name):
    """A table of results. Predictions and metrics are read from Parquet, since CSV files have four decimals."""
    if name in ("predictions", "metrics"):
        return pd.read_csv(io.StringIO(frame_as_csv(pd.read_parquet(f"results/{name}.parquet"))), dtype={"id": str})
    is_of_report = name.startswith("tables/")
    source = io.StringIO(table_text(name.removeprefix("tables/"))) if is_of_report else f"results/{name}.csv"
    return pd.read_csv(source, dtype={"id": str})


def make_cohort(model, size=24, **config):
    make_study(model, size, corpora=[{"name": "train", "path": "train.csv"}], **{"folds": 3, "seeds": 1} | config)


def flipped(items, ids):
    return [replace(t, label={"AD": "HC", "HC": "AD"}[t.label]) if t.id in ids else t for t in items]


def jobs_named(rule, **overrides):
    return [job for job in planned_jobs(**overrides) if job.rule == rule]
