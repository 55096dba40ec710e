"""Kills, locks, damaged files and full disks."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from cluster import wait_for
from helpers import SMALL_MODEL
from layouts import write
from studies import (
    ENV,
    ROOT,
    STARTUP,
    command,
    configure,
    invoke,
    make_study,
    predictions_of,
    run_here,
    scores_of,
    snakemake,
)

from da4icl.commands.explain import explain
from da4icl.commands.run import run as run_study
from da4icl.errors import StudyError
from da4icl.study import artifacts, run_state


@pytest.fixture
def study(llama, copy_finished_study):
    copy_finished_study(llama, until="infer")


def test_a_killed_run_finishes_with_the_results_of_an_unbroken_one(llama):
    make_study(llama, seeds=1, methods=["icl-dcr"])
    run_here("validate")
    run = subprocess.Popen(["da4icl", "run"], env=ENV, start_new_session=True, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: any(Path("artifacts/memo").rglob("*.npz")))
        for words in (["run"], ["clean", "--yes", "--all"]):
            assert "still running" in command("da4icl", *words, ok=False).stderr
    finally:
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
    assert any(run_state.LOCKS.iterdir())
    assert "Results on test for 4 participants" in command("da4icl", "run").stdout
    resumed = pd.read_parquet("results/predictions.parquet")
    shutil.rmtree("artifacts")
    pd.testing.assert_frame_equal(resumed, predictions_of(), atol=1e-4)


def test_a_lock_stays_while_a_job_outlives_its_run_or_on_another_host():
    lock = write(run_state.LOCKS / "0.output.lock", "results")
    run_state.record_run(cluster=False)
    job = write(".snakemake/scripts/tmp.score.py", "import sys; print(flush=True); sys.stdin.read()")
    with subprocess.Popen([sys.executable, job], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as orphan:
        orphan.stdout.readline()
        with pytest.raises(StudyError, match=f"process {orphan.pid}"):
            run_state.ensure_idle()
    write(run_state.RUNNER, json.dumps({"host": "elsewhere", "pid": 7}))
    with pytest.raises(StudyError, match=r"process 7 on elsewhere.*--unlock"):
        run_state.ensure_idle()
    assert lock.exists()
    run_state.record_run(cluster=False)
    run_state.ensure_idle()
    assert not lock.exists()


@pytest.mark.parametrize("pattern", ["vectors/*/*.h5", "index/*/*.parquet", "embed/*/*.parquet", "score/*/node.json"])
def test_a_truncated_artifact_is_recomputed(study, pattern):
    before = predictions_of()
    for path in Path("artifacts").glob(pattern):
        path.write_bytes(path.read_bytes()[:200])
    ran, tokens = run_here("infer")
    assert ran and tokens == 0 and predictions_of().equals(before)


def test_a_changed_byte_in_a_large_file_is_named_and_nothing_is_deleted(llama, monkeypatch):
    monkeypatch.setattr(artifacts, "QUICK_BYTES", 1000)
    make_study(llama)
    run_here("infer")
    (path,) = Path("artifacts/vectors").glob("*/*.h5")
    data = path.read_bytes()
    path.write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    with pytest.raises(StudyError, match=r"vectors\.h5 is missing or damaged\. Delete it"):
        run_here("infer", gamma=0.5)
    path.unlink()
    assert "extract_vectors" in [job.rule for job in run_here("infer", gamma=0.5)[0]]


@pytest.mark.parametrize("writes", range(2, 22, 4))
def test_a_disk_that_fills_at_any_write_leaves_nothing_wrong(study, monkeypatch, writes):
    unbroken = predictions_of()
    shutil.rmtree("artifacts")
    Path("model.lock").unlink()
    left = iter(range(writes))

    def fsync(descriptor):
        if next(left, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        run_here("infer")
    pd.testing.assert_frame_equal(predictions_of(), unbroken, atol=1e-4)


def test_a_job_whose_config_changed_writes_nothing(llama):
    make_study(llama)
    scores = scores_of("da4icl")
    configure(gamma=0.5)
    assert "is not in the plan" in snakemake("--", scores, ok=False).stderr
    assert not any(Path("artifacts").glob("*/*"))


def test_a_results_folder_that_is_not_ours_is_left_alone(llama):
    make_study(llama)
    mine = write("results/report.html", "a year's work")
    assert "was not made by da4icl" in snakemake(ok=False).stderr
    assert mine.read_text() == "a year's work"


def test_clean_lists_and_deletes_only_what_nothing_uses(llama):
    make_study(llama)
    run_here("infer", gamma=0.3)
    run_here(gamma=0.5)
    run_here("infer")
    unused, weights = scores_of("da4icl", gamma=0.3).parent, write("artifacts/train/abc/seed-0.safetensors", "w")
    assert f"MB  {unused}" in invoke("clean").stdout and unused.exists()
    assert invoke("clean", "--yes").exit_code == 0
    assert not unused.exists() and weights.exists() and Path("artifacts/memo").exists()
    assert invoke("clean", "--yes", "--all").exit_code == 0
    assert not weights.exists() and not Path("artifacts/memo").exists()
    assert run_here("infer") == run_here("score", gamma=0.5) == ([], 0) and explain("q00")["gamma"][0] == 0.5


def test_after_fetch_a_run_needs_no_network(tmp_path):
    make_study(SMALL_MODEL, n_support=2, n_queries=2, methods=["icl-zero"], seeds=1)
    assert invoke("fetch").exit_code == 0
    script = (
        "import socket; socket.socket.connect = socket.getaddrinfo = lambda *a, **k: __import__('os')._exit(9)\n"
        "import studies; print(len(studies.predictions_of()))"
    )
    env = {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT / "tests"), STARTUP])}
    assert command(sys.executable, "-c", script, env=env).stdout == "2\n"


def test_of_two_runs_that_start_together_one_is_turned_away_before_it_touches_anything(llama):
    make_study(llama)
    with run_state.alone(), pytest.raises(StudyError, match="still running: another `da4icl run`"):
        run_study([], slurm=False, verbose=False)
    assert not Path("logs").exists() and not run_state.RUNNER.exists()
