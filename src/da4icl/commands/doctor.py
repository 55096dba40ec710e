"""`da4icl doctor`: tries the study's models on this machine, or in a SLURM job, before a run depends on them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from da4icl.commands.check import Preview
from da4icl.config.study import Settings
from da4icl.engine.loading import ways_to_shrink
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError
from da4icl.prompt import LOW_MASS, low_mass_warning
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings
from da4icl.study.estimates import Measured, keep_measured, size_in_words
from da4icl.study.job import peak_memory

if TYPE_CHECKING:
    from da4icl.checks.trial import Trial

FROM_JOB = Path("logs/doctor.json")  # the output of the rule `doctor`
FIGURES = ("model", "device", "driver", "precision", "margin_error", "tokens_per_second", "peak_memory", "label_mass")
NO_SHARING = "the model's own; prompts cannot share prefixes here, which costs only time"

Report = dict[str, Any]  # what --json prints


def _tolerance(locked: LockedModel, loaded: Any) -> float:
    """How far a margin may lie from a plain forward pass's.

    In 16 bits a split prompt rounds differently, and in 8 the activations are quantised along with their pack.
    """
    if getattr(loaded, "is_loaded_in_8bit", False):
        return 2.0
    return 1e-3 if locked.dtype == "float32" and not getattr(loaded, "is_quantized", False) else 0.5


def _support(preview: Preview) -> list[Transcript]:
    """The labelled support transcripts, with the classes in turn."""
    settings = preview.settings
    transcripts = [Transcript(row["corpus"], row["id"], row["text"], row["label"]) for row in preview.rows]
    if not settings.prediction_target.labels:  # the trial's demos need some label, and any will do
        transcripts = [replace(t, label=name) for t, name in zip(transcripts, cycle(settings.label_names))]
    support = [transcript for transcript in transcripts if transcript.corpus == settings.support]
    classes = [[t for t in support if t.label == name] for name in settings.label_names]
    return [transcript for turn in zip_longest(*classes) for transcript in turn if transcript]


def _check_margins(trial: "Trial", locked: LockedModel, limit: float) -> None:
    if not trial.margin_error <= limit:  # NaN too
        remedy = "Set model.dtype to float32 and model.quantize to none, or take" if locked.rounds_coarsely else "Take"
        raise StudyError(
            f"Margins differ from a plain forward pass's by up to {trial.margin_error:.2g}, and {limit} "
            f"is the limit in {locked.precision}. Do not use this setup. {remedy} another model or build of torch."
        )


def _trial_warnings(trial: "Trial", settings: Settings) -> Iterator[str]:
    if trial.label_mass_with_demos < LOW_MASS:
        yield low_mass_warning("prompts with demos", settings.prompt)
    elif trial.label_mass_zero_shot < LOW_MASS:
        yield low_mass_warning("zero-shot prompts", settings.prompt)


def _examine_model(preview: Preview, where: ModelSettings, locked: LockedModel, longest: int, report: Report) -> None:
    """Tries one model. It fills in the report as it goes, so that a failure still shows what was learned."""
    import torch

    from da4icl.checks.trial import try_model
    from da4icl.engine import devices
    from da4icl.engine.loading import load_model

    gpu = devices.nvidia_gpu()
    report |= {"model": locked.name, "precision": locked.precision, "driver": (gpu and gpu.driver) or None}
    device = devices.pick_device(where.device)
    report |= {"device": devices.device_name(device), "torch": torch.__version__}
    if where.device == "auto" and (problem := devices.unusable_gpu()):
        report["warnings"].append(f"{problem} Until then the model runs on the CPU.")

    prompter = preview.prompters[where]
    loaded = load_model(locked, where.device, where.threads, prompter.info.parameters)
    support = _support(preview)
    fitting = [transcript for transcript in support if not prompter.too_long([], transcript)]
    try:
        trial = try_model(loaded, prompter, fitting or support, longest, locked.rounds_coarsely)
    except (RuntimeError, MemoryError) as error:
        if not devices.is_out_of_memory(error):
            raise
        ways = ways_to_shrink(locked.dtype, locked.quantize != "none")
        raise StudyError(
            f"Out of memory on {report['device']}: the weights fit, but the study's prompts of up to {longest:,} "
            f"tokens do not. Set max_transcript_tokens, or use {ways}, or a larger GPU."
        ) from None
    peak = peak_memory()
    report |= trial._asdict() | {
        "label_mass": min(trial.label_mass_zero_shot, trial.label_mass_with_demos),
        "peak_memory": peak.get("peak_gpu", peak["peak_ram"]),
        "device_memory": devices.total_memory(device),
        "threads": torch.get_num_threads(),
    }

    _check_margins(trial, locked, _tolerance(locked, loaded))
    report["warnings"] += _trial_warnings(trial, preview.settings)
    if device.type == "cpu" and locked.dtype == "float32" and devices.cpu_has_bfloat16():
        report["notes"].append(
            "This CPU has bfloat16 instructions, so `model: {dtype: bfloat16}` may be faster. It moves the margins a "
            "little, which can change the answers of those near zero."
        )
    figures = {name: report[name] for name in ("device", "device_memory", "tokens_per_second")}
    keep_measured(Measured(model=locked, in_slurm="SLURM_JOB_ID" in os.environ, **figures))


def _blank_report(problems: Sequence[str] = ()) -> Report:
    return {"ok": not problems} | dict.fromkeys(FIGURES) | {"problems": list(problems), "warnings": [], "notes": []}


def examine(settings: Settings) -> Report:
    """The first model's report, with those of any others in `further_models`. `ok` is for all."""
    preview = Preview(settings)
    if not preview.study or not _support(preview):
        return _blank_report(preview.findings.errors or ["The training corpus has no labelled transcript to try."])
    sizes = preview.sizes(preview.study)
    reports = []
    for where, setup in preview.study.language_models().items():
        locked = cast(LockedModel, setup.model)
        report = _blank_report()
        try:
            _examine_model(preview, where, locked, sizes.models[locked.name].longest, report)
        except StudyError as error:
            report |= {"ok": False, "problems": [str(error)]}
        reports.append(report)
    first, *further = reports or [_blank_report() | {"notes": ["No method of this study uses a language model."]}]
    if preview.findings.errors:
        first["warnings"].append("The study's input has problems that stop a run. `da4icl check` lists them.")
    return first | {"ok": all(report["ok"] for report in reports), "further_models": further}


def examine_in_slurm(arguments: Sequence[str]) -> Report:
    """The same report from a job of the workflow, which gets the account, partition, GPU and environment of a run."""
    from da4icl.commands.run import run

    FROM_JOB.unlink(missing_ok=True)
    if not run([str(FROM_JOB), "--retries", "0", *arguments], slurm=True, verbose=False, summary=False):
        problem = "The SLURM job did not finish; the cause is above. Its own log is in .snakemake/slurm_logs/."
        return _blank_report([problem])
    return dict(json.loads(FROM_JOB.read_bytes()))


def _figures(report: Report) -> dict[str, str]:
    """What a trial measured, in words."""
    threads = f", on {report['threads']} threads" if report["device"] == "cpu" else ""
    zero_shot, with_demos = report["label_mass_zero_shot"], report["label_mass_with_demos"]
    return {
        "margins": f"within {report['margin_error']:.1e} of a plain forward pass, anchored and sharing prefixes",
        "attention": f"the {report['attention']} kernel" if report["attention"] else NO_SHARING,
        "answer": repr(report["sample"]) if report["sample"] is not None else "",
        "speed": f"{report['tokens_per_second']:,.0f} tokens a second{threads}",
        "peak memory": f"{size_in_words(report['peak_memory'])} of {size_in_words(report['device_memory'])}",
        "label mass": f"{zero_shot:.2f} zero-shot, {with_demos:.2f} with demos",
    }


def _lines(report: Report) -> Iterator[str]:
    rows = {name: report.get(name) for name in ("model", "device", "driver", "torch", "precision")}
    if report["margin_error"] is not None:
        rows |= _figures(report)
    yield from (f"{name:<12} {value}" for name, value in rows.items() if value)
    for key, kind in {"notes": "Note", "warnings": "Warning", "problems": "Problem"}.items():
        yield from (f"\n{kind}: {message}" for message in report[key])


def as_text(report: Report) -> str:
    """What `da4icl doctor` prints."""
    models = ["\n".join(_lines(of_model)).strip() for of_model in (report, *report.get("further_models", ()))]
    verdict = "The model works here." if report["ok"] else "The model cannot be used here as it is."
    return "\n\n".join([*models, verdict])
