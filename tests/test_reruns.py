"""What runs again after a change, counted in the tokens that enter the model."""

import os
import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import tiny
import torch
from helpers import prompter_for, transcripts
from studies import (
    ROOT,
    SHORT_PROMPT,
    command,
    configure,
    make_study,
    manifests,
    plan_of,
    predictions_of,
    read_results,
    run_here,
    snakemake,
    write_corpus,
)

from da4icl.errors import StudyError
from da4icl.study.job import execute
from da4icl.study.stages.preprocess import preprocess

MODEL_STAGES = ("embed", "index", "extract_vectors", "score")


def run(**overrides):
    ran, tokens = run_here("statistics", **overrides)
    return [f"{node.stage} {node.title}" for node in ran if node.stage in MODEL_STAGES], tokens


def assert_as_from_scratch():
    kept = predictions_of()
    shutil.rmtree("artifacts")
    pd.testing.assert_frame_equal(kept, predictions_of(), atol=1e-4)
    return kept


@pytest.fixture
def study(llama):
    make_study(llama, seeds=10)
    assert run()[1] > 0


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
    jobs, tokens = run()
    assert "embed train" not in jobs and not any(job.startswith("extract_vectors") for job in jobs)
    index = pd.concat(pd.read_parquet(a.file()) for a in plan_of().nodes if a.stage == "index")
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
    "support transcript": edit_support,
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


def test_a_change_to_the_code_reaches_both_the_artifacts_and_the_memo(study):
    shutil.copytree(ROOT / "src", "src")
    equations = Path("src/da4icl/anchoring.py")
    equations.write_text(equations.read_text().replace("h + gamma * projection", "h + 0 * projection"))
    script = "import studies; studies.predictions_of().to_parquet('changed.parquet')"
    command(sys.executable, "-c", script, env={"PYTHONPATH": os.pathsep.join(["src", str(ROOT / "tests")])})
    for table, anchored in ((predictions_of(), True), (pd.read_parquet("changed.parquet"), False)):
        ours, plain = (table.query("method == @name")["margin"].to_numpy() for name in ("da4icl", "icl-dcr"))
        assert (ours != pytest.approx(plain, abs=1e-4)) == anchored


def test_an_input_edited_after_planning_fails_its_job(llama):
    make_study(llama)
    node = next(node for node in plan_of().nodes.values() if node.stage == "preprocess")
    edit_support()
    with pytest.raises(StudyError, match="changed after this run was planned"):
        execute(preprocess, node)
    assert not node.artifact.is_done


def test_the_plan_imports_no_torch(llama):
    make_study(llama)
    script = "import sys; from da4icl.study.workflow import Study; Study({}, True); print(*sys.modules)"
    assert not {"torch", "transformers", "pandas"} & set(command(sys.executable, "-c", script).stdout.split())


def test_snakemake_reruns_the_same_with_and_without_its_own_records(llama):
    def step(*arguments, forget=False):
        before = manifests()
        if forget:
            shutil.rmtree(".snakemake")
        output = snakemake(*arguments)
        new = [manifest for key, manifest in manifests().items() if key not in before]
        jobs = [f"{m['node']['stage']} {m['node']['title']}" for m in new if m["node"]["stage"] in MODEL_STAGES]
        return jobs, sum(m["facts"].get("tokens", 0) for m in new), output

    make_study(llama, seeds=1)
    _, tokens, output = step()
    first = read_results("predictions")
    assert tokens > 0 and "Results on test: 4 transcripts" in output.stdout
    for forget in (False, True):
        assert "Nothing to be done" in step(forget=forget)[2].stderr

    for forget, gamma in ((False, 0.5), (True, 0.7)):
        jobs, tokens, _ = step("--config", f"gamma={gamma}", forget=forget)
        assert jobs == ["score da4icl"] and tokens > 0
        assert f'"gamma": {gamma}' in Path("results/run.json").read_text() and not read_results("predictions").equals(
            first
        )
        assert step(forget=forget)[:2] == ([], 0) and read_results("predictions").equals(first)

    write_corpus("test.csv", transcripts("queries", 5))
    os.utime("test.csv", (1, 1))
    jobs, tokens, _ = step(forget=True)
    assert sorted(jobs) == ["embed test", "index dcr main demos", "score da4icl", "score icl-dcr"]
    assert 0 < tokens < 500 and len(read_results("predictions")) == 10

    (scores,) = plan_of().scores["icl-dcr"]
    Path(scores.outputs[0]).write_bytes(b"PAR1")
    assert step()[:2] == (["score icl-dcr"], 0)

    snakemake("--report", "snakemake.html")
    assert "report.html" in Path("snakemake.html").read_text()


def test_a_cluster_run_is_known_when_planning_and_ignores_the_login_nodes_precision(llama):
    make_study(llama)
    configure(model={"name": str(llama)})
    shutil.copytree(ROOT / "profiles/slurm", "elsewhere/profile")
    study = Path.cwd()
    with chdir("elsewhere"):
        planned = command("snakemake", "-s", ROOT / "Snakefile", "--profile", "profile", "--directory", study, "-n")
    assert "rule noise" in planned.stdout  # which only half precision has
    assert "rule noise" not in snakemake("-n").stdout or torch.accelerator.is_available()
    assert not Path("model.lock").exists()
