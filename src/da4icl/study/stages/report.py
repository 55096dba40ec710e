"""All that `results/` will hold, built under a digest."""

import platform
import shutil
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd

from da4icl.corpus.problems import Findings
from da4icl.report.results import Cost, Results, States
from da4icl.report.writing import write_results
from da4icl.settings import Settings, parse_settings
from da4icl.study import store
from da4icl.study.job import Job
from da4icl.study.node import FORMAT, Artifact, Node

PACKAGES = ("da4icl", "snakemake", "torch", "transformers", "tokenizers", "peft", "numpy", "scipy", "scikit-learn")


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


class _Lineage:
    """The manifests of every artifact of the run."""

    def __init__(self, job: Job) -> None:
        manifests = {a: a.manifest() for group in job.node.parents.values() for a in group}
        self.facts = {artifact: manifest["facts"] for artifact, manifest in manifests.items()}
        self.nodes = {artifact: Node.from_dict(manifest["node"]) for artifact, manifest in manifests.items()}

    def ancestry(self, artifacts: Sequence[Artifact]) -> set[Artifact]:
        parents = [parent for a in artifacts for group in self.nodes[a].parents.values() for parent in group]
        return {*artifacts, *(self.ancestry(parents) if parents else ())}

    def cost(self, scores: Sequence[Artifact]) -> Cost:
        jobs = [
            self.facts[a] for a in self.ancestry(scores) if a.stage in ("embed", "extract_vectors", "train", "score")
        ]
        sums = (sum(facts.get(key, 0) for facts in jobs) for key in ("tokens_cold", "tokens", "seconds"))
        peaks = (max(facts.get(key, 0) for facts in jobs) for key in ("peak_ram", "peak_gpu"))
        return Cost(*sums, *peaks)

    def states(self, settings: Settings, scores: dict[str, list[Artifact]]) -> States | None:
        """The task vectors of the first method that has some, one for each demo."""
        for method in settings.methods:
            if method.sub_index:
                vectors = store.read_vectors(self.nodes[scores[method.name][0]].parents["vectors"][0])
                by_id = {id_: vector for (id_, _), vector in vectors.rows.items()}
                return States(method.name, list(by_id), np.array(list(by_id.values())))
        return None


def _run_record(job: Job, lineage: _Lineage) -> dict[str, Any]:
    inputs, model = job.params["inputs"], job.params["inputs"]["model"] or {}
    devices = sorted({device for facts in lineage.facts.values() for device in facts.get("devices", ())})
    corpora = [lineage.facts[corpus] for corpus in job.parents("preprocess")]
    noise = [lineage.facts[artifact]["noise"] for artifact in job.parents("noise")]
    return {
        "format_version": FORMAT,
        "config": job.params["config"],
        "model": model.get("name"),
        "revision": model.get("revision"),
        "dtype": model.get("dtype"),
        "device": ", ".join(devices) or None,
        "margin_noise": noise[0] if noise else None,
        "encoders": inputs["encoders"],
        "versions": {"python": platform.python_version()} | {package: _version(package) for package in PACKAGES},
        "input_checksums": {k: v for facts in corpora for k, v in facts["checksums"].items()} | inputs["files"],
        "scores": job.params["scores"],
    }


def report(job: Job) -> None:
    settings, lineage = parse_settings(job.params["config"]), _Lineage(job)
    scores = {name: [Artifact(*shard) for shard in shards] for name, shards in job.params["scores"].items()}
    names = ("transcripts", "predictions", "metrics", "runs", "comparisons")
    results = Results(
        settings=settings,
        run=_run_record(job, lineage),
        findings=Findings(**lineage.facts[job.parent("validate")]["findings"]),
        overlap=pd.read_parquet(job.parent("validate").file()),
        costs={name: lineage.cost(shards) for name, shards in scores.items()},
        method_facts={name: [lineage.facts[shard] for shard in shards] for name, shards in scores.items()},
        states=lineage.states(settings, scores),
        **{name: pd.read_parquet(job.parent("statistics").file(f"{name}.parquet")) for name in names},
    )
    shutil.rmtree(job.folder, ignore_errors=True)
    write_results(results, job.folder)
