"""The workflow on a real SLURM. Only `make test-slurm` runs these."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from cluster import running_cluster, wait_for
from studies import ROOT, configure, jobs_named, make_study, manifests, predictions_of

from da4icl.study.estimates import measurement

pytestmark = pytest.mark.slurm

QUICKLY = ["--slurm-init-seconds-before-status-checks", "3", "--seconds-between-status-checks", "3"]


@pytest.fixture
def cluster():
    with running_cluster() as cluster:
        yield cluster


def finish(run):
    return run.wait(900), Path("run.log").read_text()


def assert_same_as_a_local_run():
    on_cluster = pd.read_parquet("results/predictions.parquet")
    shutil.rmtree("artifacts")
    pd.testing.assert_frame_equal(on_cluster, predictions_of(shards=1), atol=1e-4)


def test_a_sharded_run_with_a_cancelled_job_gives_the_local_predictions(cluster, llama):
    make_study(llama, methods=["da4icl"], shards=2)
    configure(model={"name": str(llama), "dtype": "float32", "threads": 1})
    run = cluster.start("da4icl", "run", "--slurm", *QUICKLY, log="run.log")
    wait_for(lambda: run.poll() is not None or any(map(Path.read_text, Path("logs/extract_vectors").glob("*.log"))))
    (cancelled,) = [line.split()[0] for line in cluster.jobs("R", "%i %k") if "extract_vectors" in line]
    cluster.ask("scancel", cancelled)
    code, log = finish(run)
    assert code == 0, log

    jobs = [line.split() for line in cluster.jobs("all", "%i %k %m %l")]
    rules = sorted(comment.split("_wildcards")[0].removeprefix("rule_") for _, comment, *_ in jobs)
    assert rules == ["embed", "extract_vectors", "extract_vectors", "score", "score"]
    assert all("gpu:1" in cluster.ask("scontrol", "show", "job", job[0]) for job in jobs)
    first, retry = sorted((job for job in jobs if "extract_vectors" in job[1]), key=lambda job: int(job[0]))
    assert all(f"SLURM job {job[0]} is " in log for job in jobs)
    assert (first[3], retry[3]) == ("15:00", "30:00") and int(retry[2][:-1]) > int(first[2][:-1]) >= 3000
    assert_same_as_a_local_run()


def test_doctor_then_a_run_that_chooses_gamma_ask_for_one_node_and_only_the_cards_that_they_need(cluster, llama):
    make_study(llama, 20, methods=[{"use": "da4icl", "gamma": "auto", "gamma_candidates": [1]}, "tfidf"], seeds=1)
    configure(model={"name": str(llama), "dtype": "float32", "threads": 1})
    resources = ["--default-resources", "gpu_model=a100", *QUICKLY]
    code, log = finish(cluster.start("da4icl", "doctor", "--slurm", "--json", *resources, log="run.log"))
    assert code == 0, log
    report = json.loads(log.splitlines()[-1])
    assert report["ok"] and report["margin_error"] < 1e-4 and not any(Path("artifacts/memo").rglob("*.npz"))
    assert (
        measurement(jobs_named("embed")[0].settings["setup"].model, in_slurm=True).tokens_per_second
        == report["tokens_per_second"]
    )

    code, log = finish(cluster.start("da4icl", "run", "--slurm", *resources, log="run.log"))
    assert code == 0, log
    jobs = {line: cluster.ask("scontrol", "show", "job", line.split()[0]) for line in cluster.jobs("all", "%i %k")}
    rules = sorted(line.split()[1].split("_wildcards")[0].removeprefix("rule_") for line in jobs)
    assert rules == ["doctor", "embed", "extract_vectors", "linear", "score", "tune"]
    for line, shown in jobs.items():
        assert ("gpu:a100:1" in shown) == ("a100" in shown) == ("tfidf" not in line), shown
    assert Path("sbatch.log").read_text().count("--nodes=1") == len(jobs)
    assert_same_as_a_local_run()


def test_jobs_find_a_users_files_and_refuse_one_that_is_edited_while_they_wait(cluster, llama):
    shutil.copytree(ROOT / "examples", "ideas", ignore=shutil.ignore_patterns("train", "test"))
    methods = [
        {"use": "da4icl", "anchoring": "ideas/own_edit.py:turn", "retrieval": "ideas/own_retrieval.py:shared_words"},
        {"name": "nearest", "use": "ideas/own_method.py:Nearest"},
    ]
    make_study(llama, methods=methods, seeds=1)
    configure(model={"name": str(llama), "dtype": "float32", "threads": 1})
    cluster.ask("scontrol", "update", "PartitionName=gpu", "State=DOWN")
    words = ["da4icl", "run", "--slurm", "--retries", "0", *QUICKLY]
    run = cluster.start(*words, log="run.log")
    wait_for(lambda: run.poll() is not None or cluster.jobs("PD"))
    planned = [job.artifact for job in jobs_named("score")]
    for file in Path("ideas").glob("own_[em]*.py"):
        file.write_text(file.read_text() + "\nEDITED = True\n")
    cluster.ask("scontrol", "update", "PartitionName=gpu", "State=UP")
    code, log = finish(run)
    assert code != 0 and len(planned) == 2 and not any(artifact.is_done for artifact in planned), log

    code, log = finish(cluster.start(*words, log="run.log"))
    assert code == 0, log
    assert_same_as_a_local_run()


def test_a_config_edited_while_jobs_wait_poisons_nothing(cluster, llama):
    make_study(llama, methods=["icl-zero"], seeds=1)
    cluster.ask("scontrol", "update", "PartitionName=gpu", "State=DOWN")
    words = ["snakemake", "-s", ROOT / "Snakefile", "--profile", ROOT / "profiles/slurm", "--retries", "0", *QUICKLY]
    run = cluster.start(*words, log="run.log")
    wait_for(lambda: run.poll() is not None or cluster.jobs("PD"))
    planned = jobs_named("score")[0].artifact
    configure(prompt={"system": "Edited while the job waited."})
    cluster.ask("scontrol", "update", "PartitionName=gpu", "State=UP")
    code, log = finish(run)
    assert code != 0 and not planned.is_done and not any(Path("artifacts/memo").rglob("*.npz")), log
    assert any("is not in the plan" in path.read_text() for path in Path(".snakemake/slurm_logs").rglob("*.log"))

    code, log = finish(cluster.start(*words, log="run.log"))
    assert code == 0, log
    assert json.loads(Path("results/run.json").read_text())["config"]["prompt"]["system"].startswith("Edited")
    assert sum(manifest["rule"] == "score" for manifest in manifests().values()) == 1
    assert_same_as_a_local_run()


def test_a_limit_that_the_partition_refuses_is_named_and_never_answered_with_a_longer_one(cluster, llama):
    make_study(llama, methods=["icl-zero"], seeds=1)
    cluster.ask("scontrol", "update", "PartitionName=gpu", "MaxTime=10")
    run = cluster.start("da4icl", "run", "--slurm", "--retries", "1", *QUICKLY, log="run.log")
    for _ in range(2):
        (waiting,) = wait_for(lambda: cluster.jobs("PD"))
        wait_for(lambda: f"SLURM job {waiting} waits: PartitionTimeLimit" in Path("run.log").read_text())  # noqa: B023
        cluster.ask("scancel", waiting)
    assert finish(run)[0] != 0 and cluster.jobs("all", "%l") == ["15:00", "15:00"]


def test_the_manuals_controller_runs_as_a_batch_job(cluster, llama):
    make_study(llama, methods=["icl-semantic"], seeds=1)
    configure(model={"name": str(llama), "dtype": "float32", "threads": 1})
    (script,) = re.findall(r"(?s)```sh\n(#!/bin/bash.*?)```", (ROOT / "docs/workflow.md").read_text())
    for_this_cluster = {
        "source /path/to/.venv/bin/activate": "",
        "--mem=16G": "--mem=2G",
        "slurm_account=my_lab ": "",
        "cpus_per_task=4": f"cpus_per_task=2 {' '.join(QUICKLY)}",
    }
    for written, here in for_this_cluster.items():
        script = script.replace(written, here)
    Path("controller.sh").write_text(script)
    code, log = finish(cluster.start("sbatch", "--wait", "--output", "run.log", "controller.sh", log="submit.log"))
    assert code == 0 and len(cluster.jobs("all")) == 3, log
    assert_same_as_a_local_run()
