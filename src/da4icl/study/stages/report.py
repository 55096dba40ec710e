"""All that `results/` will hold, built under a digest."""

import json
import platform
import shutil
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pandas as pd

from da4icl.corpus.problems import Findings
from da4icl.hashing import digest
from da4icl.report.results import Results
from da4icl.report.writing import write_results
from da4icl.settings import Settings, parse_settings
from da4icl.study.job import Job
from da4icl.study.lineage import Lineage
from da4icl.study.node import FORMAT, Artifact

PACKAGES = ("da4icl", "snakemake", "torch", "transformers", "tokenizers", "peft", "numpy", "scipy", "scikit-learn")


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _models(job: Job, settings: Settings, lineage: Lineage) -> list[dict[str, Any]]:
    """Each language model that ran, the study's own first, with the methods that ran on it."""
    inputs, models = job.params["inputs"], []
    by_key = ({"": inputs["model"]} if inputs["model"] else {}) | inputs["own_models"]
    for locked in {digest(locked): locked for locked in by_key.values()}.values():
        card = next(a for a in job.parents("describe") if lineage.nodes[a].params["model"] == locked | {"dtype": ""})
        noise = (lineage.facts[a]["noise"] for a in job.parents("noise") if lineage.nodes[a].params["model"] == locked)
        users = [m.name for m in settings.methods if any(p.uses_llm and by_key[p.model_key] == locked for p in m.parts)]
        models.append(
            {key: locked[key] for key in ("name", "revision", "dtype")}
            | {"parameters": json.loads(card.file().read_bytes())["parameters"]}
            | {"margin_noise": next(noise, None), "methods": users}
        )
    return models


def _run_record(job: Job, settings: Settings, lineage: Lineage) -> dict[str, Any]:
    inputs, models = job.params["inputs"], _models(job, settings, lineage)
    model = models[0] if models else {}
    devices = sorted({device for facts in lineage.facts.values() for device in facts.get("devices", ())})
    corpora = [lineage.facts[corpus] for corpus in job.parents("preprocess")]
    return {
        "format_version": FORMAT,
        "config": job.params["config"],
        "model": model.get("name"),
        "revision": model.get("revision"),
        "dtype": model.get("dtype"),
        "device": ", ".join(devices) or None,
        "margin_noise": model.get("margin_noise"),
        "models": models,
        "encoders": inputs["encoders"],
        "versions": {"python": platform.python_version()} | {package: _version(package) for package in PACKAGES},
        "input_checksums": {k: v for facts in corpora for k, v in facts["checksums"].items()} | inputs["files"],
        "scores": job.params["scores"],
    }


def report(job: Job) -> None:
    settings = parse_settings(job.params["config"])
    lineage = Lineage(artifact for group in job.node.parents.values() for artifact in group)
    scores = {name: [Artifact(*shard) for shard in shards] for name, shards in job.params["scores"].items()}
    names = ("transcripts", "predictions", "metrics", "runs", "comparisons")
    results = Results(
        settings=settings,
        run=_run_record(job, settings, lineage),
        findings=Findings(**lineage.facts[job.parent("validate")]["findings"]),
        overlap=pd.read_parquet(job.parent("validate").file()),
        costs={name: lineage.cost(shards) for name, shards in scores.items()},
        method_facts={name: lineage.score_facts(shards) for name, shards in scores.items()},
        states=lineage.states(settings.methods, scores),
        choices=[choice for method in settings.methods for choice in lineage.choices(method, scores[method.name])],
        gamma_curves=[
            curve for method in settings.methods for curve in lineage.gamma_curves(method, scores[method.name])
        ],
        **{name: pd.read_parquet(job.parent("statistics").file(f"{name}.parquet")) for name in names},
    )
    shutil.rmtree(job.folder, ignore_errors=True)
    write_results(results, job.folder)
