"""`doctor`, and the estimates that `check` and SLURM's requests take from it."""

import ast
import json
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from helpers import prompter_for, transcripts
from reference import Reference
from studies import SHORT_PROMPT, command, invoke, make_study, study_of

from da4icl.commands.check import Preview
from da4icl.config.loading import load_settings
from da4icl.engine import devices, forward, runner
from da4icl.study.estimates import MEASURED, Measured, job_tokens, keep_measured, memory_mb
from da4icl.study.keys import jobs_of
from da4icl.study.plan import MOST_MINUTES, minutes


def doctor(*words):
    done = invoke("doctor", "--json", *words)
    report = json.loads(done.stdout)
    assert done.exit_code == (not report["ok"])
    return report


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_sound_model_passes_with_low_mass_as_a_warning_and_pins_nothing(llama, dtype):
    make_study(llama)
    report = doctor("--config", f"model={{dtype: {dtype}}}")
    assert report["ok"] and (report["device"], report["precision"]) == ("cpu", dtype)
    assert report["margin_error"] < (1e-4 if dtype == "float32" else 0.5)
    assert report["tokens_per_second"] > 0 and report["peak_memory"] > 1e8
    assert "median label mass is below" in report["warnings"][0]
    assert {path.as_posix() for path in Path().rglob("*.*")} == {
        "config.yaml",
        "train.csv",
        "test.csv",
        "artifacts/doctor.json",
        "artifacts/.gitignore",
    }

    prompter, ref = prompter_for(llama, **SHORT_PROMPT), Reference(llama)
    chances = (ref.run(prompter.build([], t).tokens)[0].softmax(0) for t in transcripts("support", 12)[-3:])
    masses = sorted(float(each[list(prompter.deciding)].sum()) for each in chances)
    assert report["label_mass_zero_shot"] == pytest.approx(masses[1], rel=1e-3 if dtype == "float32" else 0.3)


def test_an_engine_that_loses_its_edits_fails(llama, monkeypatch):
    make_study(llama)
    monkeypatch.setattr(forward._Edits, "apply", lambda *_: None)
    report = doctor()
    assert not report["ok"] and report["margin_error"] > 1e-3 and "Do not use this setup" in report["problems"][0]
    assert not MEASURED.exists()


def test_a_failure_says_what_to_do(llama, monkeypatch):
    make_study(llama)
    monkeypatch.setattr(devices, "unusable_gpu", lambda: "Install another torch.")
    shown = invoke("doctor", "--config", "model={device: cuda}")
    assert shown.exit_code == 1 and "Problem: Install another torch." in shown.stdout
    assert "Check model.name" in doctor("--config", "model={name: ./no/such/folder}")["problems"][0]


def test_every_model_is_tried(llama, model_of):
    make_study(llama, methods=["icl-zero", {"name": "other", "use": "icl-zero", "model": str(model_of("bloom"))}])
    (other,) = doctor()["further_models"]
    assert other["ok"] and other["attention"] is None


def test_the_kernel_is_named_and_an_answer_is_sampled(llama, monkeypatch):
    make_study(llama, methods=["icl-zero"])
    monkeypatch.setattr(runner, "_sample", lambda *_: 20)
    shown = invoke("doctor").stdout
    assert re.search("attention +the by_branch kernel", shown)
    answer = ast.literal_eval(re.search("answer +(.*)", shown)[1])
    prompter = prompter_for(llama, **SHORT_PROMPT)
    assert answer == prompter.decode([20] * prompter.answer_room)


@pytest.mark.parametrize("place", ["da4icl.checks.trial.plain_margin", "da4icl.engine.runner.Forward"])
def test_running_out_of_memory_is_a_finding(llama, monkeypatch, place):
    make_study(llama)
    monkeypatch.setattr(place, Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory")))
    report = doctor()
    assert not report["ok"] and report["precision"] == "float32"
    assert re.search("Out of memory.*max_transcript_tokens", report["problems"][0])


def test_a_cpu_with_bfloat16_is_told(llama, monkeypatch):
    make_study(llama)
    for has in (True, False):
        monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda has=has: has)
        assert ("dtype: bfloat16" in invoke("doctor").stdout) == has


def test_check_takes_doctors_rate_and_memory_or_states_its_estimate(llama, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda program: None)  # with sbatch, this would be taken for a login node
    make_study(llama)
    shown = invoke("check").stdout
    assert (
        re.search(r"time .* an estimated 0.05 TFLOP/s on cpu", shown)
        and "which fits its" in shown
        and "This fits" in shown
    )
    model = study_of().all_parts[0].setup.model
    keep_measured(Measured(model=model, in_slurm=False, device="a GPU", device_memory=99, tokens_per_second=2))
    shown = invoke("check").stdout
    tokens = int(re.search(r"tokens +([\d,]+)", shown)[1].replace(",", ""))
    assert f"time    {(tokens / 2 + 4 * 15) / 60:.0f} minutes" in shown and "measured on a GPU" in shown
    assert "does NOT fit" in shown and "model.quantize" in shown
    with monkeypatch.context() as patch:
        patch.setattr("shutil.which", lambda program: program)
        assert "too small or too slow" in invoke("check").stdout
    MEASURED.write_text("[{}]")
    assert "an estimated" in invoke("check").stdout


def test_requests_grow_with_a_jobs_methods_and_follow_the_measured_rate(llama):
    def requests(*methods):
        make_study(llama, methods=list(methods), seeds=10)
        preview = Preview(load_settings())
        sizes = preview.sizes(preview.study).model_copy(update={"queries": 500})
        (job,) = (job for job in jobs_of(preview.study) if job.rule == "score")
        return memory_mb(job, sizes), minutes(job, sizes), job_tokens(job, sizes)

    make_study(llama)
    model = study_of().all_parts[0].setup.model
    keep_measured(Measured(model=model, in_slurm=True, device="", device_memory=1, tokens_per_second=1000))
    one, two = requests("icl-random"), requests("icl-random", "icl-ensemble")
    assert two[0] > one[0] and two[1] == round(15 + 2 * two[2] / 1000 / 60) > one[1]
    keep_measured(Measured(model=model, in_slurm=True, device="", device_memory=1, tokens_per_second=1))
    assert requests("icl-random")[1] == MOST_MINUTES


def test_listing_the_rules_is_no_run(llama):
    make_study(llama)
    assert "extract_vectors" in command("da4icl", "run", "--list-rules").stdout
    assert not Path("logs").exists() and not Path("artifacts").exists()
