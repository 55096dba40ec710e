"""The two promises: what the first release stored still opens, and what was written against it still runs."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import transcripts
from past import FIRST, assert_same_scores, python, unpack
from studies import ROOT, SHORT_PROMPT, configure, invoke, make_study, manifests, read_results, run_here, write_corpus

import da4icl
from da4icl.commands.clean import clean
from da4icl.commands.explain import explain
from da4icl.commands.export import export
from da4icl.commands.runs import compare
from da4icl.config.loading import load_settings

STORE = """
import json, pandas, studies, da4icl
from da4icl.study.explain import explain

studies.run_here()
names = studies.read_results("predictions")["method"].unique()
shown = {f"{id_} {name}": explain(id_, name=name) for name in names for id_ in ("q01", "s02")}
json.dump(shown, open("shown.json", "w"))
pandas.concat(da4icl.predict("new.csv", method=name) for name in names).to_parquet("new.parquet")
"""
PROGRAM = """
import importlib, pathlib, sys
import helpers
from da4icl.method_settings import METHODS, Anchored, method_from
from da4icl.methods import in_context
from da4icl.methods.task import Prepared
from da4icl.model_settings import ModelSettings

prompt = {"system": "Describe.", "demo": "{text} -> {label}", "query": "{text} ->"}
if "answer_turn" in helpers.PromptSettings.model_fields:  # the changelog's upgrade step
    prompt["answer_turn"] = "user"
bench = helpers.Bench(sys.argv[1], pathlib.Path("memo"), **prompt)
for use in ("da4icl", "icl-zero", "icl-random", "icl-ensemble", "tv-add", "tfidf", "probe", "delta-knn"):
    method = method_from(helpers.method(use).model_dump())
    module = importlib.import_module(f"da4icl.methods.{method.module}")
    if method.is_fitted:
        module.train(bench.task, method, pathlib.Path(use))
    prepared = Prepared(weights=pathlib.Path(use)) if method.is_fitted else bench.prepare(method)
    print(use, *(f"{score.margin:.6f}" for score in module.score(bench.task, method, prepared).scores))
m = helpers.method("da4icl")
print(*(f"{s.margin:.6f}" for s in in_context.score(bench.task, m, bench.prepare(m)).scores))
print(list(METHODS)[:17], isinstance(m, Anchored), ModelSettings().key, bench.engine.tokens_cold > 0)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack(FIRST, tmp_path_factory.mktemp("release"))


def test_a_stored_study_opens_as_it_is_and_runs_again_with_no_model_work(release, llama, encoder):
    methods = [
        {"use": "da4icl", "gamma": "auto", "gamma_candidates": [3], "calibrate": True, "order": "far_first"},
        {"use": "icl-random", "decode": "generate", "pairs": 1},
        {"use": "tv-add", "pairs": 1},
        {"use": "delta-knn", "pairs": 1},
        {"name": "recipe", "use": "blend", "of": ["probe", "tfidf"], "calibrate": True},
        {"use": "lora-cls", "epochs": 1, "batch_size": 8, "calibrate": True},
        {"use": "bert-cls", "encoder": str(encoder), "epochs": 1, "seeds": 2},
    ]
    make_study(llama, 28, methods=methods, seeds=1, folds=2, shards=2)
    write_corpus("new.csv", transcripts("fresh", 2))
    python(STORE, release, release)
    stored, before = read_results("predictions"), manifests()

    for key, shown in json.loads(Path("shown.json").read_text()).items():
        id_, name = key.split()
        assert {key: value for key, value in explain(id_, name=name).items() if key in shown} == shown
    assert "Beside the other people of train" in (printed := invoke("explain", "s02").stdout)
    assert "This run has no measures" in printed
    predicted = pd.concat(da4icl.predict("new.csv", method=name) for name in stored["method"].unique())
    assert_same_scores(predicted, pd.read_parquet("new.parquet"))
    study = da4icl.load()
    assert set(study.demos["method"]) == {"da4icl", "icl-random", "tv-add"} and len(study.embeddings) == 32
    with pytest.raises(da4icl.StudyError, match="min_people: 5"):
        export(Path("recipe"))
    assert manifests() == before

    configure(prompt=SHORT_PROMPT | {"answer_turn": "user"})  # the changelog's upgrade step
    clean(load_settings(), everything=False, delete=True)
    assert run_here()[1] == 0 and read_results("predictions").equals(stored)
    assert json.loads(Path("results/run.json").read_text())["versions"]["torch"].count("unrecorded") == 1
    assert compare().changed.empty and not compare().differences["difference"].any()
    assert not any(Path("results").glob(".stamp-*")) and not any(Path("results").rglob("*.yours"))
    clean(load_settings(), everything=False, delete=True)
    assert run_here(labels=[{**label.model_dump(), "aliases": []} for label in load_settings().labels])[1] == 0


def test_a_program_written_against_the_release_prints_the_same(release, llama):
    theirs = python(PROGRAM, release, release, llama)
    for folder in ("memo", "probe", "delta-knn"):
        shutil.rmtree(folder)
    *numbers, names = python(PROGRAM, release, ROOT, llama).splitlines()
    *their_numbers, their_names = theirs.splitlines()
    # Passes are packed in another way, which moves the last digit of a float32.
    ours, theirs = (list(map(float, re.findall(r"-?\d+\.\d+", " ".join(lines)))) for lines in (numbers, their_numbers))
    assert ours == pytest.approx(theirs, abs=1e-5) and len(ours) >= 27
    assert names == their_names
