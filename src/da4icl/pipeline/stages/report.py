"""All that `results/` will hold, built under a key."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from da4icl.config.study import Settings
from da4icl.corpus.problems import Findings
from da4icl.pipeline.plan.fingerprints import Fingerprints
from da4icl.pipeline.storage.artifacts import FORMAT, Artifact, StrPath, checked
from da4icl.pipeline.storage.lineage import Lineage, Origins
from da4icl.pipeline.storage.schemas import read_texts
from da4icl.report.results import Results
from da4icl.report.writing import write_results

PACKAGES = "python da4icl snakemake torch transformers tokenizers peft numpy scipy scikit-learn".split()


def _models(settings: Settings, found: Fingerprints, lineage: Lineage) -> list[dict[str, Any]]:
    """Each language model that ran, the study's own first, with the methods that ran on it."""
    cards = {str(a.params["model"]): a for a in lineage.facts if a.stage == "describe"}
    noise = {str(a.params["setup"]["model"]): a.facts["noise"] for a in lineage.facts if a.stage == "noise"}
    models = []
    for locked in dict.fromkeys(found.models.values()):
        card = json.loads(cards[str(asdict(replace(locked, dtype="")))].file("card.json").read_bytes())
        users = [
            m
            for m in settings.methods
            if any(p.needs.language_model and found.models[p.needs.model_key] == locked for p in m.parts)
        ]
        models.append(
            {"name": locked.name, "revision": locked.revision, "dtype": locked.dtype}
            | {"quantize": locked.quantize, "precision": locked.precision}
            | {key: card[key] for key in ("parameters", "blocks")}
            | {"margin_noise": noise.get(str(asdict(locked))), "methods": [method.name for method in users]}
        )
    return models


def _run_record(settings: Settings, found: Fingerprints, lineage: Lineage) -> dict[str, Any]:
    models, recorded = _models(settings, found, lineage), lineage.facts.values()
    model = models[0] if models else {}
    return {
        "format_version": FORMAT,
        "config": settings.model_dump(mode="json"),
        "model": model.get("name"),
        "revision": model.get("revision"),
        "dtype": model.get("dtype"),
        "quantize": model.get("quantize"),
        "device": ", ".join(sorted({device for facts in recorded for device in facts.get("devices", ())})) or None,
        "margin_noise": model.get("margin_noise"),
        "models": models,
        "encoders": {name: asdict(encoder) for name, encoder in found.encoders.items()},
        "recognisers": {corpus: asdict(model) for corpus, model in found.recognisers.items()},
        "versions": dict.fromkeys(PACKAGES) | lineage.versions(),
        "input_checksums": {k: v for facts in recorded for k, v in facts.get("checksums", {}).items()} | found.files,
    }


def report(
    tables: Sequence[StrPath],
    overlap: StrPath,
    records: Sequence[StrPath],
    settings: Settings,
    found: Fingerprints,
    parts: Origins,
    scores: Mapping[str, Sequence[Artifact]],
    page: StrPath,
) -> None:
    """Every other file goes beside the page."""
    lineage, methods = Lineage(settings, map(Artifact.holding, records), parts, scores), settings.methods
    frames = {Path(table).stem: pd.read_parquet(checked(table)) for table in tables}
    texts, people = read_texts(each for each in lineage.facts if each.stage == "preprocess"), frames["transcripts"]
    people["text"] = [texts[key] for key in zip(people["corpus"], people["id"], strict=True)]
    results = Results(
        settings=settings,
        run=_run_record(settings, found, lineage) | {"scores": scores, "parts": parts},
        findings=Findings(**Artifact.holding(overlap).facts["findings"]),
        overlap=pd.read_parquet(checked(overlap)),
        costs={method.name: lineage.cost(method) for method in methods},
        method_facts={method.name: lineage.score_facts(method) for method in methods},
        excluded={facts["corpus"]: facts["excluded"] for facts in lineage.facts.values() if "excluded" in facts},
        seconds=sum(facts["seconds"] for facts in lineage.facts.values()),
        states=lineage.states(),
        choices=[choice for method in methods for choice in lineage.choices(method)],
        gamma_curves=[curve for method in methods for curve in lineage.gamma_curves(method)],
        **frames,
    )
    write_results(results, Path(page).parent)
