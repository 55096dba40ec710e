"""Cross-validation: who lies in which fold, and that nothing crosses from one to another."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import prompter_for, sentence, transcripts
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from studies import (
    SHORT_PROMPT,
    configure,
    flipped,
    make_cohort,
    make_study,
    predictions_of,
    read_results,
    run_here,
    write_corpus,
    write_table,
)

from da4icl.commands.check import check
from da4icl.commands.explain import explain
from da4icl.config.loading import load_settings
from da4icl.corpus.overlap import groups
from da4icl.errors import StudyError
from da4icl.evaluation.design import Splitting, assign_folds
from da4icl.retrieval import Transcript

OPTIONS = [
    {"use": "da4icl", "gamma": "auto", "gamma_candidates": [3], "calibrate": True},
    {"name": "recipe", "use": "blend", "of": ["probe", "tfidf"], "calibrate": True},
    "delta-knn",
]


def fix_folds(size, folds=3):
    write_table("folds.csv", [("id", "fold"), *((f"s{n:02d}", n // 2 % folds) for n in range(size))])
    configure(fold_file="folds.csv")


@given(st.lists(st.integers(1, 3), min_size=12, max_size=40), st.integers(2, 5))
def test_folds_keep_people_whole_and_classes_even(visits, folds):
    people = [
        Transcript("c", f"{person}-{visit}", "", None if visit == 2 else ["AD", "HC"][person % 2], str(person))
        for person, count in enumerate(visits)
        for visit in range(count)
    ]
    numbers = assign_folds(people, ("AD", "HC"), Splitting(folds, None))
    table = pd.DataFrame([{"group": t.group, "label": t.label, "fold": numbers[t.id]} for t in people])
    assert (table.groupby("group")["fold"].nunique() == 1).all()
    counts = pd.crosstab(table["fold"], table["label"])
    assert len(counts) == folds and (counts.max() - counts.min() <= 2).all()


def test_a_person_is_one_whether_an_id_or_a_column_names_them():
    first = {"id": "001-0", "text": "a boy", "participant": "001", "named_participant": True}
    second = {"id": "001-2", "text": "the sink runs", "participant": "001", "named_participant": False}
    assert len(set(groups([first, second]))) == 1


def test_a_fold_gives_what_a_study_of_its_own_would(llama):
    make_cohort(llama, methods=[*OPTIONS, "icl-random"], seeds=2, shards=2)
    run_here()
    crossed, cohort = read_results("predictions"), transcripts("support", 24)
    assert (crossed.groupby(["method", "seed"])["id"].nunique() == 24).all() and len(crossed) == 24 * 4 * 2
    assert "in 3-fold cross-validation" in " ".join(Path("results/summary.txt").read_text().split())
    assert len(read_results("tables/choices")) == 2 * 4

    recipe = crossed.query("method == 'recipe' and seed == 0").assign(positive=lambda rows: rows["label"] == "AD")
    folds = [rows for _, rows in recipe.groupby("fold")]  # of equal size and balance
    metrics = read_results("metrics").query("method == 'recipe' and subset == 'all'").set_index("metric")["mean"]
    assert metrics["auroc"] == pytest.approx(roc_auc_score(recipe["positive"], recipe["margin"]), abs=1e-4)
    within = np.mean([roc_auc_score(rows["positive"], rows["margin"]) for rows in folds])
    assert metrics["auroc_within_folds"] == pytest.approx(within, abs=1e-4)
    prompter, costs = prompter_for(llama, **SHORT_PROMPT), read_results("tables/table_9_10").set_index("Method")
    own_tokens = sum(prompter.size([], t) - len(prompter.head) for t in cohort)
    assert own_tokens <= int(costs["Tokens if run alone"]["recipe"].replace(",", "")) < 2 * own_tokens

    held = set(read_results("folds").query("fold == 1")["id"])
    for name in ("da4icl", "delta-knn"):
        shown = explain(min(held), name=name)
        assert shown["fold"] == 1 and shown["demos"]
        assert not held & {id_ for demo in shown["demos"] for id_ in (demo["id"], *demo["sub_demos"])}
    assert [part["method"] for part in explain(min(held), name="recipe")["parts"]] == ["probe", "tfidf"]

    make_study(llama, methods=[*OPTIONS, "icl-random"], folds=None, shards=1)
    write_corpus("train.csv", [t for t in cohort if t.id not in held])
    write_corpus("test.csv", [t for t in cohort if t.id in held])
    run_here()
    columns = ["id", "method", "seed", "predicted", "margin", "probability"]
    own = crossed.query("fold == 1")[columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(own, read_results("predictions")[columns], atol=1e-6)


def test_with_outer_folds_fixed_a_held_out_label_changes_nothing_in_its_fold(llama):
    make_cohort(llama, methods=[*OPTIONS, {"use": "lora-cls", "epochs": 1}])
    fix_folds(24)
    before = predictions_of()
    write_corpus("train.csv", flipped(transcripts("support", 24), ["s00"]))
    after, own = predictions_of(), before["fold"] == 0
    assert before[own].drop(columns="label").equals(after[own].drop(columns="label"))
    assert (before["margin"] != after["margin"])[~own].groupby(before["method"]).any().all()


def test_shuffled_labels_score_chance_even_with_visits_and_copies(llama):
    """Everyone has a word of their own, so a visit or a copy in another fold would give the label away."""
    make_cohort(llama, methods=[{"use": "blend", "of": [{"use": "probe", "layer": 0}, "tfidf"], "calibrate": True}])
    scores = []
    for seed in range(4):
        labels, rows = random.Random(seed).sample(["AD", "HC"] * 20, 40), [("id", "participant", "label", "text")]
        for n, label in enumerate(labels):
            first, second = (" ".join(f"{word} w{n}" for word in sentence(f"{n}{v}", 12).split()) for v in "ab")
            rows += [(f"a{n}", n, label, first), (f"b{n}", n, label, second), (f"c{n}", f"x{n}", label, first + " so")]
        write_table("train.csv", rows)
        table = predictions_of()
        assert (table.groupby(table["id"].str[1:])["fold"].nunique() == 1).all()
        scores.append((table["predicted"] == table["label"]).mean())
    assert np.mean(scores) == pytest.approx(0.5, abs=0.1)
    assert "120 transcripts are near-copies" in check(load_settings())[0]

    write_table("train.csv", [("id", "label", "text"), *((r[0], *r[2:]) for r in rows[1:] if r[0][0] != "c")])
    table = predictions_of()
    assert (table["predicted"] == table["label"]).mean() > 0.7  # with the visits not marked as one person's


def test_other_corpora_and_unlabelled_transcripts_are_scored_beside_the_folds():
    make_study("no model is needed", methods=["tfidf"], seeds=1)
    write_corpus("train.csv", [replace(t, label="") if t.id == "s00" else t for t in transcripts("support", 13)])
    plain = predictions_of()
    run_here(folds=3)
    table = pd.read_parquet("results/predictions.parquet")
    assert table[table["corpus"] == "test"].reset_index(drop=True).equals(plain)
    assert table.query("corpus == 'train'")["fold"].count() == 13
    assert set(read_results("metrics").query("corpus == 'train'")["n"]) == {12}

    Path("kept.csv").write_bytes(Path("results/folds.csv").read_bytes())
    assert predictions_of(folds=3, fold_file="kept.csv").equals(table)


@pytest.mark.parametrize(
    ("config", "edit", "message"),
    [
        ({"folds": 7, "fold_file": None}, None, "folds: 7 folds need 7 different people labelled AD"),
        ({"methods": ["da4icl"]}, None, "labelled AD with fold 0 held out: 4, and da4icl needs 5"),
        ({"folds": 2}, None, "folds.csv: it has 3 folds, and `folds` is 2"),
        ({"fold_file": "gone.csv"}, None, "gone.csv: No such file"),
        ({}, ("folds.csv", "s03,1", "s03,"), "folds.csv: no fold for s03"),
        ({}, ("folds.csv", "s03,1", "s02,1"), "folds.csv:5: duplicate id 's02'"),
        ({}, ("folds.csv", "fold", "part"), "folds.csv: no column 'fold'"),
        ({}, ("train.csv", sentence("support2"), sentence("support0")), "s00, s02 are one person's or near-copies"),
    ],
)
def test_folds_that_cannot_work_are_refused_before_any_model_work(llama, config, edit, message):
    make_cohort(llama, 12, methods=["icl-zero"])
    fix_folds(12)
    configure(**config)
    if edit:
        Path(edit[0]).write_text(Path(edit[0]).read_text().replace(*edit[1:]))
    with pytest.raises(StudyError, match=message):
        run_here()
    assert message in check(load_settings())[0]
    assert {folder.name for folder in Path("artifacts/memo").glob("*/")} <= {"models"}  # which only describes it


def test_another_task_is_told_to_set_its_labels_and_gets_no_prompt_about_dementia(llama):
    make_cohort(llama, methods=["probe"], prompt={})
    write_corpus(
        "train.csv", [replace(t, label={"AD": "good", "HC": "bad"}[t.label]) for t in transcripts("support", 24)]
    )
    with pytest.raises(StudyError, match=r"(?s)2 problems.*set `labels` and `prompt`"):
        run_here()
    configure(labels=[{"name": "good"}, {"name": "bad"}])
    assert "dementia" not in load_settings().prompt.system
