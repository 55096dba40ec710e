"""Snakemake's own decisions. Jobs run in this process wherever they are not the subject."""

import json
import re
import shutil
from pathlib import Path

import pytest
from layouts import write
from studies import ROOT, RULES, command, configure, make_study, manifests, read_results, run_here, scores_of, snakemake

from da4icl.commands.init import init_study
from da4icl.study import results_folder


def job_counts(done):
    """The number of jobs of each rule in a dry run."""
    table = done.stdout.rpartition("Job stats:")[2]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE) if rule != "total"}


def planned(*arguments):
    return job_counts(snakemake("--dry-run", *arguments))


def files():
    return {
        path: path.read_bytes() for top in ("artifacts", "results") for path in Path(top).rglob("*") if path.is_file()
    }


@pytest.fixture
def study(llama, copy_finished_study):
    copy_finished_study(llama, seeds=1)


def test_a_dry_run_names_jobs_by_corpus_model_method_and_seed(llama):
    make_study(llama)
    shown = snakemake("--dry-run").stdout
    for words in ("corpus=test", f"model={llama.name}", "methods=da4icl", "methods=icl-dcr", "seed=seed1"):
        assert words in shown
    assert not Path("model.lock").exists() and not Path("artifacts").exists()


def test_a_new_gamma_reruns_anchored_scoring_and_what_follows_and_says_so(study):
    assert planned() == {}
    done = snakemake("--dry-run", "--config", "gamma=0.5")
    assert job_counts(done) == dict.fromkeys(["validate", "gate", "score", "infer", "report", "all"], 1)
    assert "Changed since the last run: gamma: [1.0, 0.2, 0.2, 1.0] -> 0.5" in done.stderr


@pytest.mark.parametrize(
    ("target", "last"),
    [("embeddings", "embed"), ("demos", "index"), ("vectors", "extract_vectors"), ("scores", "infer")],
)
def test_a_named_target_validates_and_stops_at_its_stage(llama, target, last):
    make_study(llama)
    rules = set(planned("--", target)) - {target, "gate"}
    assert "validate" in rules and max(rules, key=RULES.index) == last


def test_the_workflow_passes_snakemakes_linter():
    assert "good condition" in snakemake("--lint").stderr


def test_a_file_of_results_as_a_target_is_never_served_stale(study):
    first, before = read_results("predictions"), manifests()
    done = command("da4icl", "run", "results/predictions.csv", "--config", "gamma=0.5")
    assert not read_results("predictions").equals(first) and '"gamma": 0.5' in Path("results/run.json").read_text()
    new = [record for key, record in manifests().items() if key not in before]
    assert [record["settings"]["methods"][0]["use"] for record in new if record["facts"].get("tokens")] == ["da4icl"]

    # What the user sees: a bar for the one model job, and the summary. The log is in a file.
    assert re.search(r"score \S+ da4icl 1of1 \[#+\] 100% done", done.stderr) and "Results on test" in done.stdout
    assert "Changed since the last run: gamma" in done.stderr
    assert "Building DAG" not in done.stderr and "Building DAG" in Path("logs/snakemake.log").read_text()

    shutil.rmtree(".snakemake")
    assert "Building DAG" in command("da4icl", "run", "--verbose", "results/tables/results_test.tex").stderr
    assert read_results("predictions").equals(first)


def test_edited_and_missing_results_are_repaired_and_a_users_file_stays(study):
    mine, whole = write("results/tables/mine.txt", "notes"), files()
    Path("results/metrics.csv").write_text("edited")
    Path("results/figures/roc.png").unlink()
    printed = snakemake("--", "results/metrics.csv").stdout
    kept = Path("results/metrics.csv.yours")
    assert kept.read_text() == "edited" and mine.exists() and Path("results/figures/roc.png").exists()
    assert Path("results/metrics.csv").read_bytes() == whole[Path("results/metrics.csv")]
    assert str(kept) in printed
    assert "does not make results/folds.csv" in snakemake("--", "results/folds.csv", ok=False).stderr


def test_a_dry_run_deletes_nothing_and_a_run_repairs_damage(study):
    scores = scores_of("icl-dcr")
    whole = scores.read_bytes()
    scores.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
    before = files()
    assert f"A file of {scores.parent} is missing or changed" in snakemake("-n").stderr and files() == before
    snakemake()
    assert scores.read_bytes() == whole
    snakemake("--report", "snakemake.html")
    assert "report.html" in Path("snakemake.html").read_text()


@pytest.mark.parametrize("step", ["copyfile", "rename"])
def test_a_publish_that_fails_leaves_the_earlier_results_whole(study, monkeypatch, step):
    before = {path: data for path, data in files().items() if path.parts[0] == "results"}
    owner, calls = shutil if step == "copyfile" else Path, []
    real = getattr(owner, step)

    def second_fails(*arguments, **options):
        calls.append(1)
        if len(calls) == 2:
            raise OSError("No space left on device")
        return real(*arguments, **options)

    monkeypatch.setattr(owner, step, second_fails)
    with pytest.raises(OSError, match="No space"):
        run_here(gamma=0.5)
    assert {path: data for path, data in files().items() if path.parts[0] == "results"} == before
    assert not any(Path().glob(".results-*")) and results_folder.last_run()["config"]["gamma"] != 0.5


def test_a_mistake_in_the_overrides_is_the_last_word_of_a_run(study):
    failed = command("da4icl", "run", "--config", "gama=1", ok=False).stderr
    assert failed.startswith("Error: Bad settings") and "Did you mean 'gamma'" in failed and "earlier one" in failed


def test_the_snakefile_from_init_runs_the_study_takes_the_manuals_rule_and_serves_nothing_stale():
    init_study(Path(), "study")
    make_study("no model is needed", methods=["tfidf"], seeds=1)
    manual = (ROOT / "docs/workflow.md").read_text()
    (rule,) = re.findall(r"```snakemake\n(.*?)```", manual, re.DOTALL)
    write("Snakefile", f"{Path('Snakefile').read_text()}\n{rule}")
    command("snakemake", "--cores", "1", "--resources", "gpu=1")
    before, first = manifests(), read_results("predictions")
    log = command(*re.search(r"`(snakemake errors.csv .*?)`", manual)[1].split()).stderr
    assert re.findall(r"^(?:local)?rule (\w+):", log, re.MULTILINE) == ["errors"] and manifests() == before
    assert len(Path("errors.csv").read_text().splitlines()) == 1 + len(first.query("label != predicted"))

    configure(methods=["length"])
    run_here("linear")
    command("snakemake", "--cores", "1")
    # Going back, only the gate has a reason of its own to run, and results/ must follow.
    configure(methods=["tfidf"])
    assert {"report", "errors"} <= set(job_counts(command("snakemake", "errors.csv", "-n")))
    assert "report" in job_counts(command("snakemake", "-n"))


def test_run_json_has_the_versions_that_made_the_numbers(llama, monkeypatch):
    make_study(llama, seeds=1)
    with monkeypatch.context() as earlier:
        earlier.setattr("da4icl.engine.cache.version", lambda package: "0.1")
        run_here("infer")
    for stage in ("embed", "score", "vectors"):
        shutil.rmtree(f"artifacts/{stage}")
    assert run_here()[1] == 0
    assert json.loads(Path("results/run.json").read_text())["versions"]["torch"] == "0.1"
    run_here(gamma=0.5)
    assert json.loads(Path("results/run.json").read_text())["versions"]["torch"].startswith("0.1 and 2.")
