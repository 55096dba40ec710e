"""What a job's key covers: all the settings that decide its result, and no others."""

import random
import shutil
from pathlib import Path

import h5py
import pandas as pd
import pytest
import yaml
from studies import ROOT, SHORT_PROMPT, configure, jobs_named, make_cohort, make_study, planned_jobs, run_here

PAPER = yaml.safe_load((ROOT / "src/da4icl/commands/templates/paper.yaml").read_text())
BERTS = ("bert-cls", "bert-pool", "spz")


def new_jobs(before, **overrides):
    known = {job.key for job in before}
    return sorted({(job.rule, job.words.get("methods")) for job in planned_jobs(**overrides) if job.key not in known})


@pytest.mark.parametrize("gamma", [0, 0.1, 0.3, [1, 0]])
def test_in_the_papers_study_a_new_gamma_changes_only_the_keys_of_what_reads_it(llama, gamma):
    make_study(llama, methods=[entry for entry in PAPER["methods"] if not any(use in str(entry) for use in BERTS)])
    changed = new_jobs(planned_jobs(), gamma=gamma)
    # With γ = 0 the variants with other sub-demos need no vectors.
    fewer_vectors = [("extract_vectors", None)] if gamma == 0 else []
    assert changed == [*fewer_vectors, ("infer", None), ("report", None), ("score", "da4icl"), ("validate", None)]


def test_the_order_of_the_methods_and_their_names_are_in_no_model_jobs_key(llama):
    methods = ["da4icl", "icl-random", "icl-semantic", "probe", {"use": "tv-add", "calibrate": True}]
    make_study(llama, methods=methods)
    renamed = [{"use": "da4icl", "name": "ours"}, *reversed(methods[1:])]
    assert {rule for rule, _ in new_jobs(planned_jobs(), methods=renamed)} == {"validate", "infer", "report"}


METHODS = [
    {"use": "da4icl", "retrieval": "random", "sub_retrieval": "semantic"},
    {"use": "icl-semantic", "calibrate": True},
    {"use": "blend", "of": ["probe", "tfidf"]},
]
CHANGES = {
    "gamma": [0, 0.5],
    "pairs": [1, 2],
    "order": ["listed", "shuffled"],
    "draw": ["query", "seed"],
    "sub_exclude": ["self", "main"],
    "mu": ["support", "prompt"],
    "blocks": ["all", "first 1"],
    "seeds": [1, 2],
    "folds": [2, 3],
    "redraw_folds": [False, True],
    "temperature": [0, 5],
    "max_transcript_tokens": [None, 6],
    "prompt": [SHORT_PROMPT, SHORT_PROMPT | {"system": "Another."}],
}


def stored_tables():
    """What the jobs of today's config have written."""
    files = (file for job in planned_jobs()[:-1] for file in sorted(job.artifact.folder.glob("*.parquet")))
    return {file: pd.read_parquet(file).drop(columns=["embedding", "norm_sums"], errors="ignore") for file in files}


def test_after_any_changes_of_settings_the_artifacts_are_those_of_a_fresh_run(llama):
    make_cohort(llama, 24, methods=METHODS, **{name: values[0] for name, values in CHANGES.items()} | {"gamma": 0.5})
    run_here("infer")
    names = random.Random(0).sample(sorted(CHANGES), len(CHANGES))
    for name in names:
        configure(**{name: CHANGES[name][1]})
        run_here("infer")
    kept = stored_tables()
    for folder in Path("artifacts").glob("*/"):
        if folder.name != "memo":
            shutil.rmtree(folder)
    assert run_here("infer")[1] == 0
    for file, table in stored_tables().items():
        pd.testing.assert_frame_equal(kept[file], table, obj=str(file))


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
