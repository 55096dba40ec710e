"""Trained and imported baselines, and the rule that no method sees a query's label."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import sentence, transcripts
from safetensors.torch import load_file
from studies import ROOT, SHORT_LORA_PROMPT, make_study, predictions_of, run_here, write_corpus, write_table

from da4icl.errors import StudyError
from da4icl.methods import training_loop
from da4icl.methods.registry import METHODS


def separable(name, count):
    words = {"AD": "uh um uh um", "HC": "curtain window curtain window"}
    return [replace(t, text=f"{sentence(t.id, 1, 3)} {words[t.label]}") for t in transcripts(name, count)]


@pytest.mark.parametrize("use", ["bert-cls", "bert-pool", "lora-cls", "lora-gen", "tfidf"])
def test_each_trained_baseline_learns_a_separable_task(llama, encoder, use):
    options = {
        "bert": {"encoder": str(encoder), "learning_rate": 0.003, "patience": 20},
        "lora": {"learning_rate": 0.01, "epochs": 10, "batch_size": 4},
    }.get(use[:4], {}) | (SHORT_LORA_PROMPT if use == "lora-gen" else {})
    make_study(llama, seeds=1, methods=[{"use": use, **options}])
    write_corpus("train.csv", separable("support", 30))
    write_corpus("test.csv", separable("queries", 20))
    table = predictions_of()
    assert (table["predicted"] == table["label"]).mean() >= 0.9

    write_corpus("test.csv", separable("queries", 21))
    assert "train" not in [job.rule for job in run_here("infer")[0]]
    assert predictions_of().head(20).equals(table)


@pytest.mark.parametrize("use", ["bert-cls", "lora-cls"])
def test_training_that_is_interrupted_ends_with_the_same_weights(llama, encoder, monkeypatch, use):
    def weights():
        return [load_file(path) for path in sorted(Path("artifacts/train").glob("*/*.safetensors"))]

    make_study(llama, methods=[{"use": use, "epochs": 2} | ({"encoder": str(encoder)} if use == "bert-cls" else {})])
    steps, advance = [], training_loop.Progress.advance

    def counted(progress, amount=1):
        steps.append(progress.unit)
        if len(steps) == stop_at:
            raise KeyboardInterrupt
        advance(progress, amount)

    monkeypatch.setattr(training_loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(training_loop.Progress, "advance", counted)
    stop_at = None
    run_here("infer")
    unbroken, whole = [{name: w.clone() for name, w in seed.items()} for seed in weights()], len(steps)
    assert any(not torch.equal(w, unbroken[1][name]) for name, w in unbroken[0].items())
    shutil.rmtree("artifacts")
    steps.clear()
    stop_at = whole - 9  # before the last step of the second seed: eight scored queries follow it
    with pytest.raises(KeyboardInterrupt):
        run_here("infer")
    run_here("infer")
    assert len(steps) == whole + 1
    torch.testing.assert_close(weights(), unbroken, rtol=0, atol=0)


def test_flipping_every_query_label_changes_no_prediction(llama, encoder):
    everyone = [*transcripts("queries", 4), *transcripts("support", 16)]
    write_table("other.csv", [("id", "margin"), *((t.id, len(t.text)) for t in everyone)])
    bert = {"encoder": str(encoder), "epochs": 1}
    options = {
        "bert-cls": bert,
        "bert-pool": bert,
        "spz": bert,
        "lora-cls": {"epochs": 1},
        "lora-gen": {"epochs": 1} | SHORT_LORA_PROMPT,
        "icl-ensemble": {"members": 2},
        "imported": {"path": "other.csv"},
        "blend": {"of": ["probe", "tfidf", "da4icl"]},
    }
    variants = [
        {"use": "da4icl", "gamma": "auto", "gamma_candidates": [2]},
        {"use": "tv-add", "layer": "auto", "pairs": 1},
        {"use": "da4icl", "decode": "generate"},
        {"use": "da4icl", "retrieval": f"{ROOT}/examples/own_retrieval.py:shared_words", "vectors": "shuffled"},
    ]
    methods = [{"use": use} | options.get(use, {}) for use in METHODS if use != "exported"]
    variants += [method | {"calibrate": True} for method in methods]
    make_study(llama, 16, seeds=1, methods=methods + [{"name": f"v{n}"} | v for n, v in enumerate(variants)])
    for name in ("train.csv", "test.csv"):
        pd.read_csv(name).assign(age=lambda rows: 60 + rows.index * 7 % 20).to_csv(name, index=False)
    before = predictions_of()
    shutil.rmtree("artifacts")
    pd.read_csv("test.csv").replace({"label": {"AD": "HC", "HC": "AD"}}).to_csv("test.csv", index=False)
    after = predictions_of()
    assert before["method"].nunique() == 2 * len(METHODS) + 2 and (before["label"] != after["label"]).all()
    assert before["probability"].notna().sum() == 4 * (len(METHODS) + 1)  # and the two blends
    assert before.drop(columns="label").equals(after.drop(columns="label"))


def imported(*rows):
    make_study("no model is needed", n_queries=2, seeds=3, methods=[{"use": "imported", "path": "other.csv"}])
    write_table("other.csv", [row.split() for row in rows])
    return predictions_of()


def test_imported_predictions_keep_their_seeds_and_margins():
    table = imported("ID Seed Margin", "q00 42 1.5", "q01 42 -1", "q00 7 -2", "q01 7 3", "stranger 7 1")
    assert table[["seed", "predicted", "margin"]].to_numpy().tolist() == [
        [0, "HC", -2],
        [0, "AD", 3],
        [1, "AD", 1.5],
        [1, "HC", -1],
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["id predicted", "q00 AD"], "no prediction.*test/q01"),
        (["id predicted", "q00 AD", "q01 maybe"], "other.csv:3: unknown label 'maybe'"),
        (["id predicted", "q00 AD", "q00 HC", "q01 HC"], "other.csv:3: duplicate id"),
        (["id score", "q00 1"], "neither a `predicted` nor a `margin`"),
    ],
)
def test_imported_predictions_that_do_not_fit(rows, message):
    with pytest.raises(StudyError, match=message):
        imported(*rows)


def test_every_truncated_seed_is_trained_again(llama, encoder):
    make_study(llama, methods=[{"use": "bert-cls", "encoder": str(encoder), "epochs": 1}])
    before = predictions_of()
    for path in Path("artifacts/train").glob("*/*.safetensors"):
        path.write_bytes(b"cut")
    shutil.rmtree("artifacts/score")
    assert predictions_of().equals(before)
