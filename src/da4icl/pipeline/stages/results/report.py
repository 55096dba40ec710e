"""All that `results/` will hold, built under a key."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import pandas as pd

from da4icl.config.recorded import own_records
from da4icl.config.study import Settings
from da4icl.engine.lock import LockedModel
from da4icl.evaluation.layers import layer_table
from da4icl.findings import Findings
from da4icl.methods.base import Method
from da4icl.pipeline.pins import Pins
from da4icl.pipeline.storage.artifacts import FORMAT, Artifact, StrPath, checked
from da4icl.pipeline.storage.lineage import Lineage, Origins
from da4icl.pipeline.storage.schemas import read_texts
from da4icl.report.results import Results
from da4icl.report.run_record import ModelRecord, PinRecord, RunRecord
from da4icl.report.writing import write_results

PACKAGES = "python da4icl snakemake torch transformers tokenizers peft numpy scipy scikit-learn".split()


def _runs_on(method: Method, model: LockedModel, pins: Pins) -> bool:
    return any(part.needs.language_model and pins.models[part.needs.model_key] == model for part in method.parts)


def _model_record(model: LockedModel, methods: Iterable[Method], lineage: Lineage) -> ModelRecord:
    in_any_dtype = asdict(replace(model, dtype=""))
    description = next(job for job in lineage.jobs("describe") if job.params["model"] == in_any_dtype)
    card = json.loads(description.file("card.json").read_bytes())
    noises = (job.facts["noise"] for job in lineage.jobs("noise") if job.params["setup"]["model"] == asdict(model))
    return {
        "name": model.name,
        "is_folder": model.is_folder,
        "revision": model.revision,
        "dtype": model.dtype,
        "quantize": model.quantize,
        "precision": model.precision,
        "parameters": card["parameters"],
        "blocks": card["blocks"],
        "margin_noise": next(noises, None),
        "methods": [method.name for method in methods],
    }


def _pin_records(models: Mapping[str, LockedModel]) -> dict[str, PinRecord]:
    return {name: cast(PinRecord, asdict(model)) for name, model in models.items()}


def _run_record(settings: Settings, pins: Pins, lineage: Lineage) -> RunRecord:
    models = []
    for model in dict.fromkeys(pins.models.values()):  # the study's own first
        methods = [method for method in settings.methods if _runs_on(method, model, pins)]
        models.append(_model_record(model, methods, lineage))
    first = models[0] if models else None
    devices: set[str] = set()
    checksums: dict[str, str] = {}
    for facts in lineage.facts.values():
        devices.update(facts.get("devices", ()))
        checksums |= facts.get("checksums", {})
    record: RunRecord = {
        "format_version": FORMAT,
        "config": settings.model_dump(mode="json"),
        "model": first["name"] if first else None,
        "revision": first["revision"] if first else None,
        "dtype": first["dtype"] if first else None,
        "quantize": first["quantize"] if first else None,
        "device": ", ".join(sorted(devices)) or None,
        "margin_noise": first["margin_noise"] if first else None,
        "models": models,
        "encoders": _pin_records(pins.encoders),
        "recognisers": _pin_records(pins.recognisers),
        "versions": dict.fromkeys(PACKAGES) | lineage.versions(),
        "input_checksums": checksums | pins.files,
        "scores": lineage.scores,
        "parts": lineage.parts,
    }
    if own_methods := list(own_records(settings)):
        record["own_methods"] = own_methods
    return record


def report(
    tables: Sequence[StrPath],
    overlap: StrPath,
    records: Sequence[StrPath],
    settings: Settings,
    pins: Pins,
    parts: Origins,
    scores: Mapping[str, Sequence[Artifact]],
    page_file: StrPath,
) -> None:
    """Writes the page, and every other file beside it."""
    lineage = Lineage(settings, map(Artifact.holding, records), parts, scores)
    frames = {Path(table).stem: pd.read_parquet(checked(table)) for table in tables}
    texts = read_texts(lineage.jobs("preprocess"))
    transcripts = frames["transcripts"]
    transcripts["text"] = [texts[key] for key in zip(transcripts["corpus"], transcripts["id"], strict=True)]
    methods = settings.methods
    results = Results(
        settings=settings,
        run=_run_record(settings, pins, lineage),
        findings=Findings.from_json(Artifact.holding(overlap).facts["findings"]),
        overlap=pd.read_parquet(checked(overlap)),
        costs={method.name: lineage.cost(method) for method in methods},
        method_facts={method.name: lineage.score_facts(method) for method in methods},
        excluded={facts["corpus"]: facts["excluded"] for facts in lineage.facts.values() if "excluded" in facts},
        seconds=sum(facts["seconds"] for facts in lineage.facts.values()),
        states=lineage.states(),
        choices=[choice for method in methods for choice in lineage.choices(method)],
        gamma_curves=[curve for method in methods for curve in lineage.gamma_curves(method)],
        layers=layer_table(lineage.layers(), transcripts, settings.label_names) if settings.report.layers else None,
        **frames,
    )
    write_results(results, Path(page_file).parent)
