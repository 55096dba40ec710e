"""What a run leaves in a git repository, how many cores it takes, and what it says on a full disk."""

import re
from pathlib import Path

import joblib
import pytest
from layouts import write
from studies import command, configure, make_study, snakemake


def offered_by_git():
    lines = command("git", "status", "--porcelain", "--untracked-files=all").stdout.splitlines()
    return {Path(line[3:]).parts[0] for line in lines}


@pytest.mark.skipif(joblib.cpu_count(only_physical_cores=True) < 2, reason="needs two cores")
def test_a_job_takes_the_users_omp_num_threads_and_git_is_offered_no_folder_of_ours(llama):
    make_study(llama, methods=["icl-zero"], seeds=1, n_queries=1)
    configure(model={"name": str(llama), "device": "cpu"})
    command("git", "init")
    write(".gitignore", "*.csv\n")
    snakemake("-n")
    assert offered_by_git() == {".gitignore", "config.yaml"}
    snakemake("--until", "score", env={"OMP_NUM_THREADS": "1"})
    (log,) = Path("logs/score").glob("*.log")
    assert "with 1 threads" in log.read_text()
    assert offered_by_git() == {".gitignore", "config.yaml", "model.lock"}


@pytest.mark.parametrize("blocks", [0, 4])
def test_a_disk_that_takes_no_more_is_named_with_the_way_out(blocks):
    make_study("no model is needed", methods=["tfidf"], seeds=1)
    failed = command("bash", "-c", f"ulimit -f {blocks}; PYTHONDONTWRITEBYTECODE=1 da4icl run", ok=False)
    assert re.search(r"Error: .*The disk is full.*da4icl clean", failed.stderr) and "Traceback" not in failed.stderr
