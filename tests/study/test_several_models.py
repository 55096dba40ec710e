"""Methods that name a model of their own."""

import json
from pathlib import Path

import pandas as pd
import pytest
import tiny
from studies import make_study, planned_jobs, predictions_of, read_results, run_here, study_of

from da4icl.commands.check import check
from da4icl.commands.explain import explain
from da4icl.config.loading import load_settings
from da4icl.errors import StudyError


def test_each_model_gives_what_it_would_in_a_study_of_its_own_and_the_report_compares_them(llama):
    deep = str(tiny.save_model("deep", seed=1, num_hidden_layers=6))
    half = {"name": "half", "use": "icl-dcr", "model": {"dtype": "bfloat16"}}
    make_study(llama, methods=["da4icl", {"use": "da4icl", "sweep": {"model": [deep]}}, half, "tfidf"])
    assert [model.name for model in study_of().language_models()] == [str(llama), str(llama), deep]
    assert check(load_settings())[0].count("  memory  ") == 3
    run_here()
    study_of()  # which makes the precisions final, as the end of a real run does
    run, lock = json.loads(Path("results/run.json").read_text()), Path("model.lock").read_bytes()
    assert [(model["methods"], model["dtype"], model["margin_noise"] is None) for model in run["models"]] == [
        (["da4icl"], "float32", True),
        (["half"], "bfloat16", False),
        (["da4icl[model=deep]"], "float32", True),
    ]
    assert read_results("tables/models")["Model"].tolist() == ["local model 1", "local model 2", "local model 1"]
    assert Path("results/figures/scale.png").exists()
    shown = explain("q00", name="da4icl[model=deep]")
    assert shown["model"] == deep and len(shown["gamma"]) == 6
    assert all(job.artifact.is_done for job in planned_jobs()) and Path("model.lock").read_bytes() == lock

    together = predictions_of().query("method == 'da4icl[model=deep]'").reset_index(drop=True)
    alone = {"model": {"name": deep}, "methods": ["da4icl"]}
    assert run_here("infer", **alone)[1] == 0
    pd.testing.assert_frame_equal(together.assign(method="da4icl"), predictions_of(**alone))


def test_each_model_is_checked_for_its_own_methods_and_an_unused_one_is_not_needed(llama):
    short = str(tiny.save_model("short", max_position_embeddings=60))
    methods = [{"use": "da4icl", "model": str(llama)}, {"use": "icl-dcr", "model": short}]
    make_study("no such model", methods=methods)
    with pytest.raises(StudyError, match=r"1 problem in the input:\s+With short: Even with the shortest demos"):
        run_here()
