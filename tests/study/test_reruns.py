"""What runs again after a change, counted in the tokens that enter the model."""

import os
import re
import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import tiny
import torch
from helpers import prompter_for, transcripts
from inline import execute
from studies import (
    ROOT,
    SHORT_PROMPT,
    STARTUP,
    command,
    configure,
    jobs_named,
    make_study,
    planned_jobs,
    predictions_of,
    read_results,
    run_here,
    snakemake,
    write_corpus,
)

from da4icl.commands.init import init_study
from da4icl.errors import StudyError
from da4icl.fitting import models

MODEL_STAGES = ("embed", "index", "extract_vectors", "score")


def run(**overrides):
    ran, tokens = run_here("infer", **overrides)
    return [f"{job.rule} {job.words.get('methods', '')}" for job in ran if job.rule in MODEL_STAGES], tokens


def assert_as_from_scratch():
    kept = predictions_of()
    shutil.rmtree("artifacts")
    pd.testing.assert_frame_equal(kept, predictions_of(), atol=1e-4)
    return kept


@pytest.fixture
def study(llama, copy_finished_study):
    assert copy_finished_study(llama, until="infer", seeds=10) > 0


def test_gamma_reruns_only_anchored_scores_and_going_back_is_free(study):
    assert run() == ([], 0)
    first = predictions_of()
    jobs, tokens = run(gamma=0.5)
    assert jobs == ["score da4icl"] and tokens > 0
    assert not predictions_of(gamma=0.5).equals(first)
    assert run() == ([], 0) and predictions_of().equals(first)
    assert run(gamma=0) == (["score da4icl"], 0)


def test_more_seeds_another_temperature_or_a_new_name_cost_nothing(study):
    assert run(seeds=20) == run(temperature=1) == run(methods=[{"name": "ours", "use": "da4icl"}]) == ([], 0)
    assert predictions_of(seeds=20).query("seed < 10").reset_index(drop=True).equals(predictions_of())


def test_shards_cost_nothing_and_change_nothing(study):
    assert run(shards=7)[1] == 0
    assert predictions_of(shards=7).equals(predictions_of())


@pytest.mark.parametrize("added", [False, True])
def test_one_query_costs_only_its_own_passes_even_with_an_older_date(study, llama, added):
    queries = transcripts("queries", 4 + added)
    queries[-1] = replace(queries[-1], text="the window is over the sink.")
    write_corpus("test.csv", queries)
    os.utime("test.csv", (1, 1))
    tokens = run()[1]
    index = pd.read_parquet(jobs_named("index")[0].artifact.file("demos.parquet"))
    support = {t.id: t for t in transcripts("support", 12)}
    demos = [support[id_] for id_ in index["demo_id"][index["id"] == queries[-1].id]]
    prompter = prompter_for(llama, **SHORT_PROMPT)
    assert tokens == prompter.size([], queries[-1]) + 2 * prompter.size(demos, queries[-1])
    assert_as_from_scratch()


def edit_support():
    write_corpus("train.csv", [replace(t, text="a plate.") if t.id == "s03" else t for t in transcripts("support", 12)])


CHANGES = {
    "prompt": lambda: configure(prompt=SHORT_PROMPT | {"system": "Another."}),
    "label text": lambda: configure(labels=[{"name": "AD", "text": "sink"}, {"name": "HC", "text": "HEALTHY CONTROL"}]),
    "model": lambda: tiny.save_model("model", seed=1),
    "precision": lambda: configure(model={"name": "model", "dtype": "bfloat16", "threads": 1}),
    "training transcript": edit_support,
    "cut": lambda: configure(max_transcript_tokens=5),
}


@pytest.mark.parametrize("change", CHANGES)
def test_nothing_stale_is_served(change):
    make_study(tiny.save_model("model"))
    before = predictions_of()
    CHANGES[change]()
    assert run()[1] > 0
    assert not assert_as_from_scratch()["margin"].equals(before["margin"])


def test_a_retrieval_functions_source_is_part_of_the_digest(llama):
    source = "def pick(query, support, pairs, seed):\n    return [t.id for t in support[:{}]]"
    Path("mine.py").write_text(source.format(2))
    make_study(llama, methods=[{"use": "da4icl", "retrieval": "mine.py:pick"}])
    before = predictions_of()
    Path("mine.py").write_text(source.format(4))
    assert not assert_as_from_scratch()["margin"].equals(before["margin"])


def test_a_change_to_the_package_runs_the_model_only_for_an_edit_whose_arithmetic_changed(llama):
    make_study(llama, methods=["da4icl", "icl-dcr", {"name": "added", "use": "da4icl", "anchoring": "add"}])
    before = predictions_of()
    shutil.copytree(ROOT / "src", "src", ignore=shutil.ignore_patterns("__pycache__"))
    equations = Path("src/da4icl/anchoring.py")
    reworded = re.sub(r'(?m)^( *)"""(?=\w)', r'\1# A comment.\n\1"""Reworded. ', equations.read_text())
    equations.write_text(reworded.replace("EPSILON = 1e-8", "EPSILON = 1e30"))
    env = {"PYTHONPATH": os.pathsep.join(["src", str(ROOT / "tests"), STARTUP])}
    script = "import studies as s; print(s.run_here('infer')[1]); s.predictions_of().to_parquet('changed.parquet')"
    tokens = int(command(sys.executable, "-c", script, env=env).stdout)
    old, new = (dict(iter(table.groupby("method")["margin"])) for table in (before, pd.read_parquet("changed.parquet")))
    assert new["da4icl"].tolist() == pytest.approx(old["icl-dcr"].tolist(), abs=1e-4) != old["da4icl"].tolist()
    assert new["added"].equals(old["added"]) and tokens == run(methods=["da4icl"], gamma=0.7)[1]


def test_another_version_of_the_package_reruns_every_job_and_loads_no_model(llama, encoder, monkeypatch):
    bert = {"use": "bert-cls", "encoder": str(encoder), "epochs": 1}
    make_study(llama, methods=["da4icl", {"use": "lora-cls", "epochs": 1}, bert], seeds=1)
    before = predictions_of()
    for module in ("study", "job"):
        monkeypatch.setattr(f"da4icl.study.{module}.package_checksum", lambda: "another")
    loading = Mock(side_effect=AssertionError("a model was loaded"))
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", loading)
    ran, tokens = run_here("infer")
    assert len(ran) == len(planned_jobs()) - 1 and tokens == 0 and predictions_of().equals(before)


def test_an_added_method_costs_its_own_tokens_and_an_alias_costs_none(llama, encoder):
    trained = [
        {"use": "lora-cls", "epochs": 1, "calibrate": True},
        {"use": "bert-cls", "encoder": str(encoder), "epochs": 1},
    ]
    make_study(llama, seeds=1, methods=["da4icl", "icl-dcr", "probe", *trained])
    before = predictions_of()
    labels = [
        {"name": "AD", "text": "Alzheimer's Disease", "aliases": ["new"]},
        {"name": "HC", "text": "HEALTHY CONTROL"},
    ]
    assert run(labels=labels)[1] == 0 and predictions_of(labels=labels).equals(before)

    tokens = run(methods=["da4icl", "icl-dcr", "icl-random"])[1]
    run_here(methods=["icl-random"])
    assert tokens == int(read_results("tables/table_9_10")["Tokens if run alone"].astype(str)[0].replace(",", ""))


def test_a_cut_that_reaches_only_a_query_scores_it_again_and_trains_nothing(llama):
    make_study(llama, seeds=1, methods=[{"use": "lora-cls", "epochs": 1}])
    write_corpus("test.csv", [replace(t, text=t.text * 9) for t in transcripts("queries", 1)])
    before, (query,) = predictions_of(), transcripts("queries", 1)
    configure(max_transcript_tokens=30)
    assert run()[1] == prompter_for(llama, limit=30, **SHORT_PROMPT).size([], replace(query, text=query.text * 9))
    assert not assert_as_from_scratch()["margin"].equals(before["margin"])


@pytest.mark.parametrize(("kind", "jobs"), [("example", 4), ("cohort", 1)])
def test_how_often_the_templates_load_the_model(llama, kind, jobs, monkeypatch):
    write_corpus("cohort.csv", cohort := transcripts("support", 20))
    init_study(Path(), kind, Path("cohort.csv") if kind == "cohort" else None)
    configure(model={"name": str(llama), "threads": 1}, prompt=SHORT_PROMPT, max_transcript_tokens=30, seeds=1)
    loads = Mock(wraps=models._load)
    monkeypatch.setattr(models, "_load", loads)
    ran, tokens = run_here("infer")
    assert loads.call_count == sum(job.loads_model for job in ran) == jobs
    if kind == "cohort":
        assert tokens < 1.1 * sum(prompter_for(llama, **SHORT_PROMPT).size([], transcript) for transcript in cohort)


def test_an_input_edited_after_planning_fails_its_job(llama):
    make_study(llama)
    jobs = planned_jobs()
    edit_support()
    with pytest.raises(StudyError, match="changed after this run was planned"):
        execute(jobs, jobs[0])
    assert not jobs[0].artifact.is_done


def test_the_plan_imports_no_torch(llama):
    make_study(llama)
    log = snakemake("--rulegraph", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "da4icl.study.keys" in imported and not {"torch", "transformers", "sklearn"} & imported


def test_a_cluster_run_is_known_when_planning_and_ignores_the_login_nodes_precision(llama):
    no_cards = {"CUDA_VISIBLE_DEVICES": ""}  # on a card the login node would choose half precision too
    make_study(llama)
    configure(model={"name": str(llama)})
    shutil.copytree(ROOT / "profiles/slurm", "elsewhere/profile")
    study = Path.cwd()
    with chdir("elsewhere"):
        options = ["--profile", "profile", "--directory", study, "-n"]
        on_cluster = command("snakemake", "-s", ROOT / "Snakefile", *options, env=no_cards).stdout
    on_login_node = snakemake("-n", env=no_cards).stdout
    assert "rule score" in on_cluster and "rule score" in on_login_node
    assert "rule noise" in on_cluster  # which only half precision has
    assert ("rule noise" in on_login_node) == torch.backends.mps.is_available()  # Apple's GPU cannot be hidden
    assert not Path("model.lock").exists()


def test_a_blend_may_have_fewer_seeds_than_a_part_that_it_shares(llama):
    blend = {"name": "both", "use": "blend", "seeds": 2, "of": ["length", "icl-random"]}
    make_study(llama, 24, folds=2, redraw_folds=True, seeds=3, pairs=1, methods=["icl-random", blend])
    shared = predictions_of().query("method == 'both'").reset_index(drop=True)
    alone = predictions_of(methods=[blend], seeds=2).query("method == 'both'").reset_index(drop=True)
    assert set(shared["seed"]) == {0, 1}
    pd.testing.assert_frame_equal(shared, alone)
