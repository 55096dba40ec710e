"""What a job's key covers: all the settings that decide its result, and no others."""

import shutil
from pathlib import Path

import h5py
import pandas as pd
import pytest
import yaml
from inline import execute
from studies import (
    ROOT,
    SHORT_PROMPT,
    configure,
    jobs_named,
    make_cohort,
    make_study,
    planned_jobs,
    read_results,
    run_here,
)

from da4icl.errors import StudyError
from da4icl.study.artifacts import read_vectors

PAPER = yaml.safe_load((ROOT / "src/da4icl/commands/templates/paper.yaml").read_text())
BERTS = ("bert-cls", "bert-pool", "spz")


def new_jobs(before, **overrides):
    known = {job.key for job in before}
    return sorted({(job.rule, job.words.get("methods")) for job in planned_jobs(**overrides) if job.key not in known})


@pytest.mark.parametrize("gamma", [0, 0.1, 0.3, [1, 0]])
def test_in_the_papers_study_a_new_gamma_changes_only_the_keys_of_what_reads_it(llama, gamma):
    make_study(llama, methods=[entry for entry in PAPER["methods"] if not any(use in str(entry) for use in BERTS)])
    changed = new_jobs(planned_jobs(), gamma=gamma)
    # With γ = 0 the variants with other sub-demos need no vectors, nor a random draw for each seed.
    fewer_vectors = [("extract_vectors", None), ("index", None)] if gamma == 0 else []
    assert changed == [*fewer_vectors, ("infer", None), ("report", None), ("score", "da4icl"), ("validate", None)]


def test_the_order_of_the_methods_and_their_names_are_in_no_model_jobs_key(llama):
    methods = ["da4icl", "icl-random", "icl-semantic", "probe", {"use": "tv-add", "calibrate": True}]
    make_study(llama, methods=methods)
    renamed = [{"use": "da4icl", "name": "ours"}, *reversed(methods[1:])]
    assert {rule for rule, _ in new_jobs(planned_jobs(), methods=renamed)} == {"validate", "infer", "report"}


METHODS = [
    {"use": "da4icl", "retrieval": "random", "sub_retrieval": "semantic"},
    {"use": "icl-semantic", "calibrate": True},
    {"use": "probe", "layer": 1},
    {"use": "tfidf", "calibrate": True},
]
CHANGES = {
    "gamma": 0,
    "pairs": 2,
    "order": "shuffled",
    "draw": "seed",
    "sub_exclude": "main",
    "mu": "prompt",
    "seeds": 2,
    "folds": 3,
    "redraw_folds": True,
    "temperature": 5,
    "max_transcript_tokens": 6,
    "prompt": SHORT_PROMPT | {"system": "Another."},
}


def stored(job):
    """The tables and task vectors that a job has written."""
    tables = {file.name: pd.read_parquet(file).to_json() for file in job.artifact.folder.glob("*.parquet")}
    vectors = {file.name: repr(read_vectors(file)) for file in job.artifact.folder.glob("vectors.h5")}
    return tables | vectors


@pytest.mark.parametrize("name", CHANGES)
def test_a_job_whose_key_a_change_keeps_gives_what_it_gave_before(llama, copy_finished_study, name):
    cohort = {"corpora": [{"name": "train", "path": "train.csv"}], "folds": 2, "redraw_folds": False}
    copy_finished_study(llama, 24, until="linear", methods=METHODS, pairs=1, seeds=1, **cohort)
    configure(**{name: CHANGES[name]})
    before = {job.key: stored(job) for job in planned_jobs() if job.artifact.is_done}
    kept = [job for job in planned_jobs() if job.key in before]
    for job in kept:
        shutil.rmtree(job.artifact.folder)
    run_here(kept[-1].rule)
    assert {job.key: stored(job) for job in kept} == before


def test_each_model_has_one_index_and_files_say_what_they_hold(llama):
    make_cohort(llama, methods=["da4icl", "icl-random", "tfidf"])
    run_here("infer")
    (index,) = Path("artifacts/index").iterdir()
    demos = pd.read_parquet(index / "demos.parquet")
    choices = demos.groupby(["role", "retrieval"])["fold"].nunique()
    assert choices.to_dict() == {("main", "dcr"): 3, ("main", "random"): 3, ("sub", "dcr"): 3}
    assert (demos["demo_label"] == demos["demo_id"].map(lambda id_: ["AD", "HC"][int(id_[1:]) % 2])).all()
    assert demos.attrs["model"]["name"] == str(llama) and demos.attrs["labels"][0]["name"] == "AD"

    scores = pd.concat([pd.read_parquet(job.artifact.folder / "scores.parquet") for job in jobs_named("score")[:1]])
    (key,) = scores["method"].unique()
    assert scores.attrs["methods"][key]["gamma"] == [1, 0.2, 0.2, 1]
    with h5py.File(next(Path("artifacts/vectors").glob("*/vectors.h5"))) as vectors:
        assert '"retrieval": "dcr"' in vectors.attrs["sub_retrievals"] and set(vectors["labels"]) == {b"AD", b"HC"}


def test_vectors_do_not_depend_on_which_methods_the_study_had_before(llama):
    anchored = {"use": "da4icl", "sub_exclude": "main", "retrieval": "semantic", "sub_retrieval": "semantic"}
    both = [anchored, anchored | {"name": "plain", "gamma": 0, "retrieval": "random"}]
    make_study(llama, methods=[anchored], seeds=1, pairs=1)
    run_here("index", methods=both)
    run_here("extract_vectors")
    run_here(methods=both)
    assert Path("results/figures/figure_7.png").exists()


def test_a_job_refuses_a_fold_file_that_changed_after_planning_but_not_one_that_the_results_replace():
    make_cohort("no model is needed", methods=["length"])
    run_here()
    folds = Path("results/folds.csv")
    folds.write_bytes(folds.read_bytes().replace(b"\n", b"\r\n"))
    configure(fold_file=str(folds))
    run_here()
    jobs = planned_jobs()
    folds.write_text(folds.read_text().replace(",1\n", ",x\n").replace(",2\n", ",1\n").replace(",x\n", ",2\n"))
    with pytest.raises(StudyError, match=r"folds\.csv changed"):
        execute(jobs, next(job for job in jobs if job.rule == "linear"))


def test_a_job_that_sees_another_scikit_learn_than_the_plan_finds_its_inputs(monkeypatch):
    make_cohort("no model is needed", methods=["length"])
    run_here("linear")
    jobs = planned_jobs()
    monkeypatch.setattr("da4icl.study.study.version", lambda package: "1.0")
    execute(jobs, jobs[-1])
    assert len(read_results("predictions").query("method == 'length'")) == 24
    assert planned_jobs()[-1].key != jobs[-1].key
