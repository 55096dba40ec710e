"""What benchmarks/paper_tokens.py counts is what a run sends through the model, and sharing moves no margin."""

import runpy
from dataclasses import replace

import pytest
import yaml
from helpers import Bench, engine_for, method
from inline import inputs_of
from studies import ROOT, SHORT_LORA_PROMPT, counting_tokens, jobs_named, make_study, planned_jobs, run_here

from da4icl.commands.check import Preview
from da4icl.config.loading import load_settings
from da4icl.engine.engine import Engine
from da4icl.fitting.scoring import score_together
from da4icl.methods.preparing import prepare
from da4icl.methods.task import Prepared
from da4icl.study.estimates import job_tokens
from da4icl.study.inputs import Inputs

SCRIPT = runpy.run_path(str(ROOT / "benchmarks/paper_tokens.py"))
PAPER = yaml.safe_load((ROOT / "src/da4icl/commands/templates/paper.yaml").read_text())


@pytest.fixture(autouse=True)
def no_check_of_reuse(monkeypatch):
    """That check sends a few tokens through the model, which belong to no method."""
    monkeypatch.setattr(Engine, "_reuse_is_exact", lambda *arguments: True)


def test_the_count_is_what_the_papers_grid_runs(llama, monkeypatch):
    # A random model writes no label, so its answers are cut after the first token, which costs none.
    monkeypatch.setattr("da4icl.engine.runner._goes_on", lambda read, answer: False)
    monkeypatch.setattr("da4icl.fitting.scoring.BATCH_TOKENS", 0)
    monkeypatch.setattr("da4icl.fitting.scoring.BATCH_QUERIES", 2)
    prompted = [entry for entry in PAPER["methods"] if any(kind in str(entry) for kind in ("icl", "tv-"))]
    trained = [{"use": "lora-cls", "epochs": 1}, {"use": "lora-gen", "epochs": 1, **SHORT_LORA_PROMPT}]
    make_study(llama, 10, 3, methods=prompted + trained, draw=PAPER["draw"], decode=PAPER["decode"])
    _, tokens_run = run_here("score")

    settings = load_settings()
    jobs = planned_jobs()
    task = Inputs.of(scoring := jobs_named("score")[0], inputs_of(jobs, scoring)).task()
    counted = SCRIPT["count"](task, sorted(settings.methods, key=lambda method: method.key)).tokens
    training = sum(SCRIPT["lora_tokens"](task, lora)[0] for lora in settings.methods[-2:])
    backward = (SCRIPT["TRAINING_PASSES"] - 1) * training
    assert settings.draw == "seed"
    assert counted.total() - counted[SCRIPT["ANSWERS"]] - backward == tokens_run

    preview = Preview(settings)
    sizes = preview.sizes(preview.study)
    estimate = sum(job_tokens(job, sizes) for job in jobs if job.loads_model)
    assert 1 <= estimate / (tokens_run + backward) < 1.6


def test_task_vector_methods_run_a_query_once_and_keep_their_scores(llama, tmp_path):
    bench = Bench(llama, tmp_path / "apart", support=6)
    entries = [("tv-add", "last"), ("tv-add", 1), ("tv-replace", "last")]
    methods = [method(use, layer=layer, pairs=1) for use, layer in entries]
    ready = [(scorer, prepare(bench.task, scorer, Prepared())) for scorer in methods]
    apart = [scorer.score(bench.task, prepared).scores for scorer, prepared in ready]

    engine = engine_for(llama, tmp_path / "together")
    task = replace(bench.task, frozen=replace(bench.task.model, engine=engine))
    engine.run([run for scorer, prepared in ready for run in scorer.passes(task, prepared)])
    with counting_tokens() as tokens:
        together = score_together(task, ready)

    for expected, (scores, _) in zip(apart, together, strict=True):
        assert [score.prompt for score in scores] == [score.prompt for score in expected]
        assert [score.margin for score in scores] == pytest.approx([score.margin for score in expected], abs=1e-5)
    prompts = [tuple(bench.prompter.build([], query).tokens) for query in task.queries]
    before_arrows = {prompt[:end] for prompt in prompts for end in range(1, len(prompt))}
    edited_arrows = {score.prompt for scores in apart for score in scores}
    assert sum(tokens) == len(before_arrows) + len(edited_arrows)


def test_the_script_reads_the_papers_template():
    settings = SCRIPT["paper_settings"](draw="query")
    assert settings.draw == "query" and {"da4icl", "lora-gen"} < {method.name for method in settings.methods}
