"""A user's class that writes `score`."""

import shutil
from pathlib import Path

import pytest
from studies import ROOT, make_study, run_here

import da4icl
from da4icl.commands.check import check
from da4icl.config.loading import load_settings


def test_batch_calibration_sees_all_queries_and_is_described_as_the_users(llama, monkeypatch):
    monkeypatch.setattr("da4icl.fitting.scoring.BATCH_TOKENS", 0)
    monkeypatch.setattr("da4icl.fitting.scoring.BATCH_QUERIES", 2)
    shutil.copytree(ROOT / "examples", "examples")
    methods = [
        "da4icl",
        {"name": "batch", "use": "examples/own_score.py:BatchCalibrated"},
        {"name": "words", "use": "icl-random", "retrieval": "examples/own_retrieval.py:shared_words"},
    ]
    make_study(llama, n_queries=7, methods=methods, shards=2, seeds=1, temperature=0)
    run_here()
    rows = da4icl.load().predictions.set_index(["method", "id"])
    plain, batch = rows.loc["da4icl"], rows.loc["batch"]
    assert list(batch["margin"]) == pytest.approx(list(plain["margin"] - plain["margin"].mean()), abs=1e-5)
    assert list(batch["predicted"] == "AD") == list(batch["margin"] > 0)

    written = Path("results/methods.txt").read_text()
    assert "our own method BatchCalibrated (Batch calibration, which subtracts the queries' mean margin)" in written
    assert "which extends DA4ICL" in written and "The methods da4icl, words answered" in written
    assert "words (in-context learning with examples that our own function shared_words chose" in written


@pytest.mark.parametrize(
    ("result", "fault"),
    [
        ("scores", "gave list"),
        ("None", "gave NoneType"),
        ("Scored(score for score in scores)", "gave generator in place of a list"),
        ("Scored([score.margin for score in scores])", "gave float in place of a score"),
        ("Scored([score._replace(margin=[1, 2]) for score in scores])", "not one finite number"),
        ("Scored(scores[1:])", "did not give a score for each query"),
    ],
)
@pytest.mark.parametrize("decode", ["margin", "generate"])
def test_check_names_a_result_of_the_wrong_type(llama, result, fault, decode):
    Path("mine.py").write_text(
        "from da4icl.methods import Anchored, Scored\n"
        "class Mine(Anchored):\n"
        "    def score(self, task, prepared):\n"
        "        scores = super().score(task, prepared).scores\n"
        f"        return {result}\n"
    )
    make_study(llama, methods=[{"use": "mine.py:Mine"}], decode=decode)
    printed, can_run = check(load_settings())
    assert not can_run and "line 3: `score` " in printed and fault in printed
