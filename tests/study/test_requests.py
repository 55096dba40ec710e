"""What a job asks of a cluster: its GPUs, its partition, its precision, and room for its longest prompt."""

import json
import logging
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import snakemake.workflow
import tiny
import torch
from helpers import prompter_for, transcripts
from layouts import write
from snakemake.api import SnakemakeApi
from snakemake.iocontainers import Wildcards
from snakemake.resources import Resources
from snakemake.settings.types import OutputSettings, ResourceSettings
from snakemake_executor_plugin_slurm.utils import set_gres_string
from studies import ROOT, SHORT_PROMPT, configure, jobs_named, make_study, planned_jobs, run_here

from da4icl.commands.check import Preview, check
from da4icl.config.loading import load_settings, parse_settings
from da4icl.engine import devices
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.prompt import ModelInfo
from da4icl.study import job as running
from da4icl.study.estimates import ModelSizes, device_bytes
from da4icl.study.plan import Plan
from da4icl.study.run_state import PROGRESS
from da4icl.study.study import Study

# GPUs and partitions


def score_resources(llama, defaults, for_rule=""):
    """Those of a job with a model, and of one without, as the workflow's own rule evaluates them."""
    make_study(llama, methods=["icl-zero", "tfidf"], seeds=1)
    configure(model={"name": str(llama), "dtype": "float32"})
    settings = ResourceSettings(
        cores=1,
        default_resources=Resources.parse(defaults.split(), allow_expressions=True),
        overwrite_resources={"score": Resources.parse(for_rule.split(), allow_expressions=True)},
    )
    # Snakefiles run in that module's globals, where the workflow of `run_here` keeps its own study.
    with patch.dict(vars(snakemake.workflow)), SnakemakeApi(OutputSettings(dryrun=True)) as api:
        workflow = api.workflow(settings, snakefile=ROOT / "Snakefile")._workflow
        workflow.globals["study"].jobs = jobs = {job.key: job for job in planned_jobs()}
        scoring = [job for job in jobs.values() if job.rule in ("score", "linear")]
        return [
            workflow.get_rule(job.rule).expand_resources(Wildcards(fromdict=job.wildcards), [], 1) for job in scoring
        ]


@pytest.mark.parametrize(
    ("defaults", "for_rule", "with_model", "without_model"),
    [
        ("", "", "--gpus=1", ""),
        ("gpu_model=a100", "gpu=2", "--gpus=a100:2", ""),
        ("gres=gpu:1", "", "--gres=gpu:1", ""),
        ("", "gres=gpu:v100:2", "--gres=gpu:v100:2", ""),
        ("gres=gpu:1 gpu_model=a100", "", "--gres=gpu:a100:1", ""),
        ("gres=gpu:a100:1", "gpu=2", "--gpus=a100:2", ""),
        ("gres=scratch:10G", "", "--gres=scratch:10G --gpus=1", "--gres=scratch:10G"),
        ("gpu_partition=gpu", "", "-p gpu --gpus=1", ""),
        ("gpu_partition=gpu slurm_partition=short", "", "-p gpu --gpus=1", "-p short"),
        ("gpu_partition=gpu", "slurm_partition=long", "-p long --gpus=1", ""),
        ("slurm_partition=gpu", "", "-p gpu --gpus=1", "-p gpu"),
    ],
)
def test_what_sbatch_is_given(llama, monkeypatch, defaults, for_rule, with_model, without_model):
    def options(resources):
        partition = f"-p {resources.slurm_partition}" if resources.get("slurm_partition") else ""
        return (partition + set_gres_string(SimpleNamespace(resources=resources))).strip()

    monkeypatch.setattr(Plan, "on_cluster", True)
    assert list(map(options, score_resources(llama, defaults, for_rule))) == [with_model, without_model]


def test_off_a_cluster_gpu_stays_the_counter_of_model_jobs(llama, monkeypatch):
    monkeypatch.setattr(Plan, "on_cluster", False)
    assert [resources.gpu for resources in score_resources(llama, "gres=gpu:1")] == [1, 0]


# Time limits


def test_a_limit_is_capped_and_grows_only_after_an_attempt_that_started(llama):
    make_study(llama, methods=["icl-random"])
    run_here("validate")
    workflow = Plan({}, None)
    workflow.jobs = {job.key: job for job in planned_jobs()}
    (job,) = jobs_named("score")
    runtime = workflow.resources("score")["runtime"]

    def limits():
        return [runtime(Wildcards(fromdict=job.wildcards), [], attempt) for attempt in (1, 2, 3, 9)]

    assert limits() == [15] * 4
    write(f"logs/score/{job.artifact.path.name}.log", "")  # as Snakemake leaves it after a job that never started
    assert limits() == [15] * 4
    write(f"logs/score/{job.artifact.path.name}.log", "It started.")
    assert limits() == [15, 30, 60, 240]


def test_on_a_login_node_check_gives_the_clusters_forecast(llama, monkeypatch):
    make_study(llama, methods=["da4icl"])
    configure(model={"name": str(llama)})
    monkeypatch.setattr("shutil.which", lambda program: f"/usr/bin/{program}")
    assert "A run would take" in check(load_settings())[0]
    assert "On the cluster" in check(load_settings(), slurm=True)[0]
    monkeypatch.setattr(devices, "total_memory", lambda device: 1000)
    report, _ = check(load_settings())
    assert "On the cluster" in report and "in bfloat16" in report and "NOT fit" not in report


def test_a_job_writes_its_progress_at_most_once_a_second(llama, monkeypatch):
    make_study(llama)
    PROGRESS.mkdir(parents=True)
    handler = running._ProgressFile(jobs_named("score")[0])
    clock = iter(np.arange(0, 100, 0.001))
    monkeypatch.setattr(running.time, "monotonic", lambda: next(clock))
    with patch.object(Path, "write_text") as writes:
        for step in range(5000):
            handler.emit(logging.makeLogRecord({"levelno": logging.DEBUG, "msg": "tokens", "progress": step / 5000}))
    assert 5 <= writes.call_count <= 6


# The recogniser's precision


@pytest.mark.parametrize(
    ("cluster", "model", "audio", "pinned"),
    [
        (True, "float16", "auto", "float16"),
        (True, "auto", "auto", "bfloat16"),
        (True, "float16", "float32", "float32"),
        (False, "float16", "auto", "bfloat16"),
    ],
)
def test_on_a_cluster_the_recogniser_follows_float16_and_jobs_find_that_pin(
    recogniser, monkeypatch, cluster, model, audio, pinned
):
    def dtypes(cluster):
        lock = ModelLock()
        recognisers = Study.of(settings, lock, cluster).recognisers
        lock.save()
        return [locked.dtype for locked in recognisers.values()]

    monkeypatch.setattr(devices, "best_dtype", lambda device: "bfloat16")
    Path("audio").mkdir()
    corpus = {"path": "audio", "audio": {"model": recogniser, "dtype": audio}}
    corpora = [corpus | {"name": name} for name in ("train", "test")]
    settings = parse_settings({"model": {"dtype": model}, "corpora": corpora, "methods": ["tfidf"]})
    assert dtypes(cluster) == dtypes(cluster=False) == dtypes(cluster) == [pinned] * 2
    assert json.loads(Path("model.lock").read_text())["models"][recogniser]["dtype"] == pinned


# The longest prompt


def bound_of(model):
    preview = Preview(load_settings())
    return preview.sizes(preview.study).models[str(model)].longest


@pytest.mark.parametrize(
    "entry",
    [
        "icl-zero",
        "probe",
        {"use": "lora-cls", "epochs": 1},
        {"use": "lora-gen", "epochs": 1},
        {"use": "icl-random", "pairs": 8},
        {"use": "icl-random", "pairs": 8, "decode": "generate"},
        {"use": "tv-add", "pairs": 7},
        {"use": "da4icl", "retrieval": "random", "pairs": 1, "sub_retrieval": "dcr"},
    ],
    ids=str,
)
def test_the_bound_is_above_and_near_the_longest_prompt_that_the_model_sees(llama, entry):
    make_study(llama, 16, 2, methods=[entry], seeds=1)
    lengths = []

    def note(module, args, options, output):
        if isinstance(module, tiny.tf.LlamaForCausalLM):
            positions = options.get("position_ids")
            lengths.append(options["input_ids"].shape[1] if positions is None else int(positions.max()) + 1)

    with torch.nn.modules.module.register_module_forward_hook(note, with_kwargs=True):
        run_here("infer")
    assert max(lengths) <= bound_of(llama) <= 1.25 * max(lengths)


@pytest.mark.parametrize("answer_turn", ["user", "assistant"])
def test_the_bound_is_that_of_every_choice_and_order_of_demos(answer_turn):
    model = tiny.save_model("model", chat_template=tiny.CHATML.replace("'\n' + m.content", "': ' + m.content"))
    prompt = SHORT_PROMPT | {"answer_turn": answer_turn}
    make_study(model, 6, 2, methods=[{"use": "icl-random", "pairs": 2}], prompt=prompt)
    prompter, support = prompter_for(model, **prompt), transcripts("support", 6)
    choices = [demos for demos in permutations(support, 4) if sum(demo.label == "AD" for demo in demos) == 2]
    lasts = [*support, *transcripts("queries", 2)]
    longest = max(len(prompter.build(demos, last).tokens) for demos in choices for last in lasts) + len(prompter.shared)
    assert prompter.info.user_indent and longest <= bound_of(model) <= longest + 2


def test_each_model_has_the_bound_of_its_own_methods(llama, model_of):
    other = model_of("qwen2")
    make_study(llama, methods=["icl-dcr", {"use": "probe", "model": str(other)}])
    assert bound_of(llama) > 4 * bound_of(other)


# Memory


@pytest.mark.parametrize(
    ("family", "heads"), [("llama", 0), ("gemma4", 0), ("gemma2", 4), ("gpt-oss", 4), ("bloom", 4)]
)
def test_a_card_has_the_heads_whose_scores_are_dense(model_of, family, heads):
    assert prompter_for(model_of(family)).info.dense_heads == heads


@pytest.mark.parametrize(("heads", "gigabytes"), [(16, 11), (64, 43)])
def test_the_estimate_has_dense_attention_at_the_heads_of_gemma_2_and_gpt_oss(heads, gigabytes):
    def estimate(**fields):
        info = ModelInfo(42, 3584, 4096, 8192, 9 * 10**9, [], "", [], "", [], **fields)
        return device_bytes(
            ModelSizes(query=0, demo=0, longest=8192, info=info), LockedModel("", "", "bfloat16", False)
        )

    assert (estimate(suits_flash=False, dense_heads=heads) - estimate()) / 1e9 == pytest.approx(gigabytes, abs=0.5)
