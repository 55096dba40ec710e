"""Snakemake's own decisions. Jobs run in this process wherever they are not the subject."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from layouts import write
from studies import ROOT, command, configure, make_study, manifests, read_results, run_here, scores_of, snakemake

from da4icl.pipeline.storage import results_folder


def planned(*arguments):
    """The number of jobs of each rule."""
    table = snakemake("--dry-run", *arguments).stdout.rpartition("Job stats:")[2]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE) if rule != "total"}


def files():
    return {
        path: path.read_bytes() for top in ("artifacts", "results") for path in Path(top).rglob("*") if path.is_file()
    }


@pytest.fixture
def study(llama, copy_finished_study):
    copy_finished_study(llama, seeds=1)
    Path("artifacts/gate").touch()


def test_a_dry_run_names_jobs_by_corpus_model_method_and_seed(llama):
    make_study(llama)
    shown = snakemake("--dry-run").stdout
    for words in ("corpus=test", f"model={llama.name}", "methods=da4icl", "methods=icl-dcr", "seed=seed1", "role=sub"):
        assert words in shown
    assert not Path("model.lock").exists() and not Path("artifacts").exists()


def test_a_new_gamma_reruns_anchored_scoring_and_what_follows_whatever_the_dates(study):
    for path in Path("artifacts/preprocess").glob("*/*"):
        os.utime(path)
    assert planned() == {}
    following = dict.fromkeys(["validate", "gate", "score", "infer", "statistics", "report", "publish", "all"], 1)
    assert planned("--config", "gamma=0.5") == following


def test_a_file_of_results_as_a_target_is_never_served_stale(study):
    first, before = read_results("predictions"), manifests()
    done = command("da4icl", "run", "results/predictions.csv", "--config", "gamma=0.5")
    assert not read_results("predictions").equals(first) and '"gamma": 0.5' in Path("results/run.json").read_text()
    new = [record for key, record in manifests().items() if key not in before]
    assert [record["node"]["params"]["methods"][0]["use"] for record in new if record["facts"].get("tokens")] == [
        "da4icl"
    ]

    # What the user sees: a bar for the one model job, and the summary. The log is in a file.
    assert re.search(r"score \S+ da4icl 1of1 \[#+\] 100% done", done.stderr) and "Results on test" in done.stdout
    assert "Building DAG" not in done.stderr and "Building DAG" in Path("logs/snakemake.log").read_text()

    shutil.rmtree(".snakemake")
    assert "Building DAG" in command("da4icl", "run", "--verbose", "results/tables/table_3.md").stderr
    assert read_results("predictions").equals(first)


def test_edited_and_missing_results_are_repaired_and_a_users_file_stays(study):
    mine, whole = write("results/tables/mine.txt", "notes"), files()
    Path("results/metrics.csv").write_text("edited")
    Path("results/figures/roc.png").unlink()
    printed = snakemake("--", "results/metrics.csv").stdout
    kept = Path("results/metrics.csv.yours")
    assert files() == whole | {kept: b"edited"} and mine.exists()
    assert str(kept) in printed
    assert "does not make results/folds.csv" in snakemake("--", "results/folds.csv", ok=False).stderr


def test_a_dry_run_deletes_nothing_and_a_run_mends_damage_alone(study):
    scores = scores_of("icl-dcr")
    whole = scores.read_bytes()
    scores.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
    before = files()
    assert planned() == dict.fromkeys(["gate", "score", "publish", "all"], 1) and files() == before
    snakemake()
    assert scores.read_bytes() == whole
    snakemake("--report", "snakemake.html")
    assert "report.html" in Path("snakemake.html").read_text()


@pytest.mark.parametrize("step", ["copyfile", "rename"])
def test_a_publish_that_fails_leaves_the_earlier_results_whole(study, monkeypatch, step):
    before = {path: data for path, data in files().items() if path.parts[0] == "results"}
    owner, calls = shutil if step == "copyfile" else Path, []
    real = getattr(owner, step)

    def second_fails(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise OSError("No space left on device")
        return real(*arguments)

    monkeypatch.setattr(owner, step, second_fails)
    with pytest.raises(OSError, match="No space"):
        run_here(gamma=0.5)
    assert {path: data for path, data in files().items() if path.parts[0] == "results"} == before
    assert not any(Path().glob(".results-*")) and results_folder.last_run()["config"]["gamma"] != 0.5


def test_a_mistake_in_the_overrides_is_the_last_word_of_a_run(study):
    failed = command("da4icl", "run", "--config", "gama=1", ok=False).stderr
    assert failed.startswith("Error: Bad settings") and "Did you mean 'gamma'" in failed and "earlier one" in failed


def test_the_manuals_own_snakefile_adds_a_rule_and_reruns_nothing():
    make_study("no model is needed", methods=["tfidf"], seeds=1)
    snakemake()
    (source,) = re.findall(r"```snakemake\n(.*?)```", (ROOT / "docs/workflow.md").read_text(), re.DOTALL)
    write("Snakefile", source)
    before = manifests()
    log = command("snakemake", "--cores", "1", "errors.csv").stderr
    assert re.findall(r"^(?:local)?rule (\w+):", log, re.MULTILINE) == ["errors"] and manifests() == before
    wrong = read_results("predictions").query("label != predicted")
    assert len(Path("errors.csv").read_text().splitlines()) == 1 + len(wrong)

    configure(calibrate=True)
    assert re.search(r"^rule errors:", command("snakemake", "-n", "errors.csv").stdout, re.MULTILINE)


def test_run_json_has_the_versions_that_made_the_numbers(llama, monkeypatch):
    make_study(llama, seeds=1)
    with monkeypatch.context() as earlier:
        earlier.setattr("da4icl.engine.memo.version", lambda package: "0.1")
        run_here("statistics")
    for stage in ("embed", "score", "vectors"):
        shutil.rmtree(f"artifacts/{stage}")
    assert run_here()[1] == 0
    assert json.loads(Path("results/run.json").read_text())["versions"]["torch"] == "0.1"
    run_here(gamma=0.5)
    assert json.loads(Path("results/run.json").read_text())["versions"]["torch"].startswith("0.1 and 2.")
