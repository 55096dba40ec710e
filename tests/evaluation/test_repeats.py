"""`redraw_folds`: each seed has folds of its own, and nothing crosses from one repeat to another."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import sentence, transcripts
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import (
    configure,
    flipped,
    invoke,
    jobs_named,
    make_cohort,
    make_study,
    planned_jobs,
    predictions_of,
    read_results,
    run_here,
    statistics_of,
    write_corpus,
    write_table,
)

import da4icl
from da4icl.commands.check import check
from da4icl.commands.explain import explain
from da4icl.config.loading import load_settings, parse_settings
from da4icl.errors import StudyError
from da4icl.evaluation import design
from da4icl.evaluation.design import Analysis, Splitting, assign_folds
from da4icl.evaluation.tables import study_tables
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript
from da4icl.study.estimates import Sizes, job_tokens

NO_MODEL = "no model is needed"
RECIPE = {"name": "recipe", "use": "blend", "of": ["probe", "tfidf"], "calibrate": True}


def of_seed(table, seed):
    return table[table["seed"] == seed].drop(columns="seed").reset_index(drop=True)


def in_the_folds_of(table, seed):
    """The overrides of a plain run in one seed's folds."""
    of_seed(table, seed)[["id", "fold"]].dropna().drop_duplicates().to_csv(f"seed{seed}.csv", index=False)
    return {"redraw_folds": False, "fold_file": f"seed{seed}.csv"}


@settings(max_examples=20)
@given(st.lists(st.integers(1, 3), min_size=20, max_size=40), st.integers(2, 5))
def test_every_repeat_keeps_people_whole_and_classes_even(visits, folds):
    people = [
        Transcript("c", f"{person}-{visit}", "", None if visit == 2 else ["AD", "HC"][person % 2], str(person))
        for person, count in enumerate(visits)
        for visit in range(count)
    ]
    people += [Transcript("c", f"unlabelled {number}", "", None, f"u{number // 2}") for number in range(20)]
    repeats = [assign_folds(people, ("AD", "HC"), Splitting(folds, None, seed)) for seed in range(4)]
    assert repeats[0] == assign_folds(people, ("AD", "HC"), Splitting(folds, None))
    for ids in (slice(None, -20), slice(-20, None)):
        assert len({tuple(numbers.values())[ids] for numbers in repeats}) == 4
    for numbers in repeats:
        table = pd.DataFrame([{"group": t.group, "label": t.label, "fold": numbers[t.id]} for t in people])
        assert (table.groupby("group")["fold"].nunique() == 1).all()
        counts = pd.crosstab(table["fold"], table["label"])
        assert len(counts) == folds and (counts.max() - counts.min() <= 2).all()


def test_each_seed_gives_what_a_plain_run_in_its_folds_would(llama):
    methods = [
        RECIPE,
        {"use": "da4icl", "gamma": "auto", "gamma_candidates": [3]},
        {"name": "drawn", "use": "da4icl", "retrieval": "random", "pairs": 1, "sub_exclude": "main"},
        {"use": "icl-random", "pairs": 1, "calibrate": True},
        {"use": "icl-ensemble", "pairs": 1, "members": 2},
        {"use": "tv-add", "pairs": 1, "layer": "auto"},
        {"use": "delta-knn", "pairs": 1},
    ]
    make_cohort(llama, 32, methods=methods, folds=2, seeds=2, redraw_folds=True)
    run_here()
    redrawn = pd.read_parquet("results/predictions.parquet")
    assert (redrawn.groupby(["method", "seed"]).size() == 32).all() and len(redrawn) == 32 * len(methods) * 2
    assert (of_seed(redrawn, 0)["fold"] != of_seed(redrawn, 1)["fold"]).any()
    assert of_seed(predictions_of(redraw_folds=False, seeds=1), 0).equals(of_seed(redrawn, 0))
    assert of_seed(predictions_of(**in_the_folds_of(redrawn, 1)), 1).equals(of_seed(redrawn, 1))

    demos = da4icl.load().demos.dropna(subset="fold")
    folds = redrawn.drop_duplicates(["id", "seed"]).set_index(["id", "seed"])["fold"]
    assert set(demos["seed"]) == {0, 1}
    assert (folds[list(zip(demos["demo_id"], demos["seed"], strict=True))].to_numpy() != demos["fold"]).all()
    moved = next(id_ for id_, seed in folds.index if folds[id_, 0] != folds[id_, 1])
    for row in redrawn.query("id == @moved and method in ('recipe', 'da4icl', 'drawn', 'tv-add')").itertuples():
        shown = explain(moved, name=row.method, seed=row.seed, with_influence=True)
        assert (shown["fold"], shown["margin"], shown["predicted"]) == (row.fold, row.margin, row.predicted)
    with pytest.raises(StudyError, match="recipe has no seed 2"):
        explain(moved, name="recipe", seed=2)


def test_a_repeat_trains_its_own_seed_alone(encoder):
    make_cohort(NO_MODEL, 20, folds=2, seeds=2, redraw_folds=True)
    configure(methods=[{"use": "spz", "encoder": str(encoder), "epochs": 1}])
    redrawn = predictions_of()
    (folder,) = Path("artifacts/train").iterdir()
    weights = {path.relative_to(folder).as_posix() for path in folder.glob("*/*.safetensors")}
    assert weights == {f"draw{seed}-fold{fold}/seed-{seed}.safetensors" for seed in (0, 1) for fold in (0, 1)}
    assert run_here("infer", redraw_folds=False, seeds=1)[1] == 0
    assert of_seed(predictions_of(**in_the_folds_of(redrawn, 1)), 1).equals(of_seed(redrawn, 1))


def test_repeats_share_the_cache_and_the_jobs(llama):
    make_cohort(llama, methods=[RECIPE, "icl-zero"])
    jobs = len(planned_jobs())
    assert run_here("infer")[1] > 0
    assert run_here("infer", redraw_folds=True, seeds=3)[1] == 0
    assert len(planned_jobs(redraw_folds=True, seeds=3)) == jobs

    configure(methods=["da4icl", "icl-random"], redraw_folds=True)
    assert len(planned_jobs(seeds=10)) == len(planned_jobs(seeds=1))
    configure(methods=[{"use": "icl-random", "pairs": 1}])
    one, second = (run_here("infer", seeds=seeds)[1] for seeds in (1, 2))
    assert second == pytest.approx(one, rel=0.2)


def test_the_estimate_counts_one_seeds_work_in_each_repeat(llama):
    make_cohort(llama, methods=["icl-random", "lora-cls", "da4icl", "probe"], redraw_folds=True)
    run_here("validate")
    sizes = Sizes(**jobs_named("validate")[0].artifact.facts["sizes"])

    def tokens(stage, **overrides):
        return sum(job_tokens(job, sizes) for job in jobs_named(stage, **overrides))

    for stage, factor in {"embed": 1, "train": 4, "extract_vectors": 4, "score": 4}.items():
        assert tokens(stage, seeds=4) == pytest.approx(factor * tokens(stage, redraw_folds=False), abs=5)
        assert tokens(stage) > 0
    assert tokens("score", methods=["icl-zero"], seeds=4) == tokens("score", methods=["icl-zero"])
    assert "in 3 folds, with new folds in each of 4 repeats" in check(load_settings({"seeds": 4}))[0]


def test_the_result_files_keep_their_shape():
    once, more = {"name": "once", "use": "tfidf", "seeds": 1}, {"name": "more", "use": "tfidf", "seeds": 4}
    calibrated = {"name": "calibrated", "use": "tfidf", "calibrate": True, "seeds": 2}
    make_study(NO_MODEL, 24, 8, methods=["tfidf", once, more, calibrated], folds=3, seeds=3, redraw_folds=True)
    write_corpus("train.csv", [replace(t, label="") if t.id == "s00" else t for t in transcripts("support", 24)])
    run_here()
    predictions = pd.read_parquet("results/predictions.parquet")
    seeds = predictions.groupby(["corpus", "method"])["seed"].nunique().unstack()
    assert seeds.to_dict("records") == [{"calibrated": 2, "more": 4, "once": 1, "tfidf": 3}] * 2
    assert (predictions.groupby(["corpus", "id", "seed"])["fold"].nunique(dropna=False) == 1).all()
    margins = predictions.query("method == 'tfidf'").groupby(["corpus", "id"])["margin"].nunique()
    assert (margins["test"] == 1).all() and (margins["train"] == 3).all()

    first = of_seed(predictions, 0).query("method == 'tfidf' and corpus == 'train'")["fold"].tolist()
    assert read_results("folds")["fold"].tolist() == first
    assert pd.read_parquet("results/transcripts.parquet")["fold"].dropna().tolist() == first

    baselines = statistics_of()["baselines"]
    assert set(baselines["seed"]) == {0, 1, 2, 3} and set(baselines["corpus"]) == {"train", "test"}
    for seed in (0, 3):
        plain = statistics_of(**in_the_folds_of(predictions, seed))["baselines"]
        pd.testing.assert_frame_equal(of_seed(plain, 0), of_seed(baselines, seed))

    runs = read_results("runs").query("corpus == 'train' and subset == 'all' and method == 'tfidf'")
    metrics = read_results("metrics").query("subset == 'all' and method == 'tfidf' and metric == 'auroc'")
    assert metrics["sd"].tolist() == pytest.approx([runs["auroc"].std(), 0], abs=2e-4) and runs["auroc"].std() > 0


@pytest.mark.parametrize("is_repeated", [False, True])
def test_there_is_no_test_over_repeats(is_repeated):
    support, queries = transcripts("support", 12), transcripts("queries", 12)
    everyone = pd.DataFrame({"corpus": t.corpus, "id": t.id, "label": t.label} for t in [*support, *queries])
    everyone = everyone.assign(participant=everyone["id"], fold=None, overlap=False, visit=None, visit_order=None)
    answers = everyone[["corpus", "id"]].merge(
        pd.DataFrame(product("ab", range(6)), columns=["method", "seed"]), "cross"
    )
    answers["margin"] = np.random.default_rng(0).normal(size=len(answers))
    answers["predicted"] = np.where(answers["margin"] > 0, "AD", "HC")
    halves = support[:6], support[6:]
    tasks = [Task(("AD", "HC"), support, queries)]
    for seed in range(6) if is_repeated else [None]:
        tasks += [Task(("AD", "HC"), *pair, repeat=seed) for pair in (halves, halves[::-1])]
    tables = study_tables(
        answers, everyone, [*support, *queries], tasks, Analysis(methods=("a", "b"), primary_method="a", reference="a")
    )
    tests = tables["comparisons"].query("subset == 'all'").set_index("corpus")[["p_t", "p_wilcoxon"]]
    assert tests.loc["support"].isna().tolist() == [is_repeated] * 2 and tests.loc["queries"].notna().all()


def test_a_number_is_redrawn_with_visits_and_copies_together():
    make_cohort(NO_MODEL, methods=["tfidf"], target="mmse", seeds=2, redraw_folds=True)
    rows = [("id", "participant", "mmse", "text")]
    for n in range(15):
        first, second = sentence(f"{n}a", 15), sentence(f"{n}b", 15)
        rows += [(f"a{n}", n, 10 + n, first), (f"b{n}", n, 9 + n, second), (f"c{n}", f"x{n}", 10 + n, first + " so")]
    write_table("train.csv", rows)
    redrawn = predictions_of()
    assert (redrawn.groupby([redrawn["id"].str[1:], "seed"])["fold"].nunique() == 1).all()
    assert (redrawn.groupby("id")["fold"].nunique() > 1).any()
    for name in ("predictions", "baselines"):
        plain = statistics_of(**in_the_folds_of(redrawn, 1))[name]
        pd.testing.assert_frame_equal(of_seed(plain, 0), of_seed(statistics_of()[name], 1))


def test_with_the_folds_fixed_a_label_changes_nothing_in_its_own_fold(monkeypatch):
    make_cohort(NO_MODEL, methods=[{"use": "tfidf", "calibrate": True}], seeds=3, redraw_folds=True)
    before = predictions_of()
    cohort = transcripts("support", 24)
    numbers = design.fold_numbers
    # Folds are stratified, so they are drawn from the labels as they were.
    as_before = {transcript.id: transcript.label for transcript in cohort}
    monkeypatch.setattr(
        design,
        "fold_numbers",
        lambda known, *rest: numbers([replace(t, label=as_before[t.id]) for t in known], *rest),
    )
    write_corpus("train.csv", flipped(cohort, ["s00"]))
    after = predictions_of()
    with_it = before["fold"] == before["seed"].map(before.query("id == 's00'").set_index("seed")["fold"])
    assert before[with_it].drop(columns="label").equals(after[with_it].drop(columns="label"))
    assert (before["margin"] != after["margin"])[~with_it].all()


def test_new_transcripts_and_exports_are_scored_as_without_redrawing():
    make_cohort(NO_MODEL, methods=[{"use": "tfidf", "calibrate": True, "min_people": 5}])
    texts = {"new": sentence("new")}
    run_here()
    plain = da4icl.predict(texts=texts)
    run_here(redraw_folds=True, seeds=3)
    pd.testing.assert_frame_equal(da4icl.predict(texts=texts), plain)
    invoke("export", "shared")
    assert da4icl.predict(texts=texts, export="shared")["margin"][0] == pytest.approx(plain["margin"][0])


IMPORTED = {"name": "theirs", "use": "imported", "path": "theirs.csv"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"folds": None}, "redraw_folds: there are no folds"),
        ({"fold_file": "folds.csv"}, "redraw_folds: fold_file fixes the folds"),
        ({"methods": [IMPORTED]}, "redraw_folds: the scores of theirs are imported"),
        ({"methods": [{"use": "blend", "of": ["tfidf", IMPORTED]}]}, "the scores of theirs are imported"),
    ],
)
def test_what_cannot_be_redrawn_is_refused(config, message):
    with pytest.raises(StudyError, match=message):
        parse_settings({"folds": 3, "redraw_folds": True} | config)
    assert not parse_settings({"folds": 3} | config).redraw_folds


def test_a_later_repeat_that_leaves_too_few_is_refused_before_any_work(monkeypatch):
    make_cohort(NO_MODEL, 20, methods=[{"use": "tfidf", "calibrate": True}], folds=2, seeds=2, redraw_folds=True)
    numbers = design.fold_numbers

    def lopsided(known, labels, folds, seed):
        return [int(n >= 12) for n in range(len(known))] if seed else numbers(known, labels, folds, seed)

    monkeypatch.setattr(design, "fold_numbers", lopsided)
    with pytest.raises(StudyError, match="with fold 0 of seed 1 held out"):
        run_here("validate")
    run_here("validate", seeds=1)


@pytest.mark.parametrize(
    ("entry", "redraw", "in_answers", "in_scores"),
    [
        ({"use": "tfidf"}, False, set(), set()),
        ({"use": "tfidf"}, True, {"train"}, {"train"}),
        ({"use": "icl-random", "seeds": 1}, True, set(), set()),
        ({"use": "icl-dcr"}, False, {"train", "test"}, set()),
        ({"use": "icl-dcr", "temperature": 0}, False, set(), set()),
        ({"use": "icl-dcr", "calibrate": True}, False, set(), set()),
        ({"use": "blend", "of": ["icl-dcr", "tfidf"]}, False, set(), set()),
        ({"use": "blend", "of": ["icl-random", "tfidf"]}, False, {"train", "test"}, {"train", "test"}),
    ],
)
def test_the_settings_say_where_anything_is_drawn(entry, redraw, in_answers, in_scores):
    study = parse_settings({"folds": 3, "redraw_folds": redraw, "methods": [entry, "probe"]})

    def corpora(name, **options):
        return {corpus for corpus in ("train", "test") if study.varies_by_seed(name, corpus, **options)}

    assert corpora(entry["use"]) == in_answers and corpora(entry["use"], scores_only=True) == in_scores
    assert corpora("length") == ({"train"} if redraw else set()) and not corpora("majority-class")


def test_compare_says_who_changed_fold():
    def fold_notes():
        notes = json.loads(invoke("compare", "--json").stdout)["notes"]
        notes = [note for note in notes if " fold" in note or "cross-validation" in note]
        assert all(note in invoke("compare").stdout for note in notes)
        return " ".join(notes)

    make_cohort(NO_MODEL, 20, methods=["tfidf"])
    run_here()
    before = read_results("folds")
    write_corpus("train.csv", transcripts("support", 24))
    run_here()
    both = before.merge(read_results("folds"), on="id")
    moved = (both["fold_x"] != both["fold_y"]).sum()
    assert moved and fold_notes().startswith(f"{moved} of 20 people changed fold between A and B.")

    renumbered = read_results("folds").assign(fold=lambda rows: 2 - rows["fold"])
    run_here(redraw_folds=True, seeds=2)
    assert fold_notes().startswith("Repeats of the cross-validation: 1 in A, and 2 in B.")
    run_here(redraw_folds=True, seeds=2, drop_phrases=["the"])
    assert not fold_notes()
    run_here()
    renumbered.to_csv("folds.csv", index=False)
    run_here(fold_file="folds.csv")
    assert not fold_notes()
