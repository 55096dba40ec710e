"""The two promises: what the later releases stored still opens, and what was written against them still runs."""

import json
import pickle
import runpy
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from helpers import transcripts
from past import SECOND, THIRD, assert_same_scores, python, unpack
from sklearn.base import clone
from studies import (
    SHORT_PROMPT,
    configure,
    counting_tokens,
    invoke,
    make_study,
    manifests,
    read_results,
    run_here,
    write_corpus,
)

import da4icl
from da4icl.commands.explain import explain
from da4icl.commands.runs import compare
from da4icl.config.loading import parse_settings
from da4icl.methods import registry

METHODS = [
    {"use": "da4icl", "calibrate": True},
    {"use": "delta-knn", "pairs": 1},
    {"name": "recipe", "use": "blend", "of": ["probe", "tfidf"], "calibrate": True},
    {"name": "blend", "use": "blend", "of": ["probe", "tfidf"]},  # which was not calibrated then
]
NAMES = ["da4icl", "delta-knn", "recipe", "blend"]
# Its characters were not yet words of their own, and its export must go on reading them that way.
CHINESE = ["男孩在拿饼干，妈妈在洗碗", "水流出来了，凳子要倒了", "男孩在拿饼干，女孩在笑", "水流出来了，窗户开着"]

# Uses the release as a user would, and notes down all that it answered.
STORE = """
import json, os, pathlib, pickle, runpy, sys
import matplotlib.figure, pandas, studies, typer.testing, da4icl
from da4icl.cli import app
from da4icl.commands.explain import explain
from da4icl.commands.export import export
try:
    from da4icl.pipeline.resident import _engine, _scratch
except ImportError:  # the third release holds its engines weakly, and finds them by their folder
    from da4icl.pipeline.in_process import _scratch, _scratch as _engine

matplotlib.figure.Figure.savefig = lambda figure, target, **options: (
    target.write(b"<svg/>") if hasattr(target, "write") else pathlib.Path(target).write_bytes(b"blank")
)
names = sys.argv[1:]
studies.run_here(gamma=0.5)
studies.run_here()
answers = {"explain": {name: explain("q01", name=name) for name in names}}
answers["runs"] = typer.testing.CliRunner().invoke(app, ["runs"]).stdout
answers["compare"] = json.loads(typer.testing.CliRunner().invoke(app, ["compare", "--json"]).stdout)
pandas.concat(da4icl.predict("new.csv", method=name) for name in names).to_parquet("predicted.parquet")
export(pathlib.Path("exported"))
da4icl.predict("new.csv", export="exported").to_parquet("from-export.parquet")

train, new = pandas.read_csv("train.csv"), list(pandas.read_csv("new.csv")["text"])
estimators = {name: da4icl.Classifier(name, "config.yaml").fit(train["text"], train["label"]) for name in names}
estimators["number"] = da4icl.Regressor("tfidf").fit(train["text"], train["text"].str.len())
for name, estimator in estimators.items():
    pathlib.Path(f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    _engine.cache_clear(), _scratch.cache_clear()  # as in a new process
    estimator = pickle.loads(pathlib.Path(f"{name}.pickle").read_bytes())
    with studies.counting_tokens() as tokens:
        values = getattr(estimator, "decision_function", estimator.predict)(new)
    answers[name] = {"values": list(values), "predicted": estimator.predict(new).tolist(), "tokens": sum(tokens)}
answers["program"] = runpy.run_path("program.py", run_name="release")["margins"]
json.dump(answers, open("answers.json", "w"))

os.chdir("chinese")
studies.run_here()
export(pathlib.Path("exported"))
da4icl.predict("new.csv", export="exported").to_parquet("from-export.parquet")
"""

# A method as the release's manual taught them, with the names that it offered.
PROGRAM = """
import pathlib
from typing import ClassVar
import helpers, numpy as np
from da4icl.methods.base import OnModel
from da4icl.methods.registry import METHODS
from da4icl.methods.task import Prepared
from da4icl.settings import load_settings

class Nearest(OnModel):
    uses_embeddings: ClassVar[bool] = True

    def fit(self, task, folder):
        phi, labels = np.array([t.embedding for t in task.support]), np.array([t.label for t in task.support])
        np.save(folder / "means.npy", [phi[labels == label].mean(0) for label in task.labels])

    def values(self, task, prepared):
        return [-np.linalg.norm(np.load(prepared.fitted("means.npy")) - q.embedding, axis=1) for q in task.queries]

METHODS["nearest"] = Nearest, {}
method = load_settings({"methods": ["nearest"]}).methods[0]
prompt = {"system": "Describe.", "answer_turn": "user"}
bench = helpers.Bench(load_settings().model.name, pathlib.Path(f"memo-{__name__}"), **prompt)
method.fit(bench.task, pathlib.Path())
margins = [score.margin for score in method.score(bench.task, Prepared(weights=pathlib.Path())).scores]
"""


def in_chinese(items):
    return [replace(item, text=f"{item.text} {CHINESE[number % 4]}") for number, item in enumerate(items)]


@pytest.fixture(scope="module", params=[SECOND, THIRD])
def release(request, tmp_path_factory):
    return unpack(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def stored_by_release(release, llama, tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("stored")):
        make_study(llama, 20, methods=METHODS, seeds=1)
        write_corpus("new.csv", transcripts("fresh", 2))
        Path("program.py").write_text(PROGRAM)
        Path("chinese").mkdir()
        with chdir("chinese"):
            make_study(llama, methods=["tfidf"])
            write_corpus("train.csv", in_chinese(transcripts("support", 12)))
            write_corpus("new.csv", in_chinese(transcripts("fresh", 4)))
        python(STORE, release, release, *NAMES)
        return Path.cwd()


@pytest.fixture
def answers(stored_by_release):
    """Copies the release's study here, and gives what the release answered."""
    shutil.copytree(stored_by_release, Path.cwd(), dirs_exist_ok=True)
    return json.loads(Path("answers.json").read_text())


def test_a_study_opens_as_it_is_and_runs_again_with_no_model_work(answers):
    predictions = read_results("predictions")
    before = manifests()
    for name, shown in answers["explain"].items():
        assert {key: value for key, value in explain("q01", name=name).items() if key in shown} == shown
    predicted = pd.concat(da4icl.predict("new.csv", method=name) for name in NAMES)
    assert_same_scores(predicted, pd.read_parquet("predicted.parquet"))
    assert da4icl.load().transcripts["text"].notna().all()
    assert da4icl.load().predictions["margin"].tolist() == pytest.approx(predictions["margin"].tolist(), nan_ok=True)
    assert manifests() == before

    configure(prompt=SHORT_PROMPT | {"answer_turn": "user"})  # the changelog's upgrade step
    _, tokens = run_here()
    again = read_results("predictions")
    is_kept = again["method"] != "blend"
    assert tokens == 0 and again[is_kept].equals(predictions[is_kept]) and again["margin"].equals(predictions["margin"])
    assert not compare().differences.query("method != 'blend'")["difference"].any()
    assert not list(Path("results").rglob("*.yours"))


def test_the_history_lists_and_compares_as_it_did(answers):
    assert invoke("runs").stdout.split() == answers["runs"].split() and "gamma" in answers["runs"]
    compared = json.loads(invoke("compare", "--json").stdout)
    assert {key: compared[key] for key in answers["compare"]} == answers["compare"]


@pytest.mark.parametrize("study", [".", "chinese"])
def test_an_export_scores_as_it_did(answers, study, monkeypatch):
    monkeypatch.chdir(study)
    assert_same_scores(da4icl.predict("new.csv", export="exported"), pd.read_parquet("from-export.parquet"))


@pytest.mark.parametrize("name", [*NAMES, "number"])
def test_a_pickled_estimator_predicts_as_it_did_with_no_new_fit(answers, name):
    new = list(pd.read_csv("new.csv")["text"])
    estimator = pickle.loads(Path(f"{name}.pickle").read_bytes())
    with counting_tokens() as tokens:
        values = getattr(estimator, "decision_function", estimator.predict)(new)
    assert list(values) == pytest.approx(answers[name]["values"], abs=1e-5)
    assert estimator.predict(new).tolist() == pytest.approx(answers[name]["predicted"])
    assert sum(tokens) <= answers[name]["tokens"]
    assert clone(estimator).get_params().keys() == type(estimator)().get_params().keys()


def test_a_setting_that_a_pickle_lacks_takes_its_default():
    settings = parse_settings({"gamma": 0.5})
    del vars(settings)["shards"], vars(settings.methods[0])["mu"]
    assert pickle.loads(pickle.dumps(settings)) == parse_settings({"gamma": 0.5})


def test_a_method_written_for_the_release_scores_the_same(answers):
    with patch.dict(registry.METHODS):
        margins = runpy.run_path("program.py", run_name="today")["margins"]
    assert len(margins) == 3 and margins == pytest.approx(answers["program"], abs=1e-5)
