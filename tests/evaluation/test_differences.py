"""Metrics beyond two classes, paired differences, confounds, subgroups and errors."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import make_clinic, people
from helpers import SHARED_DATA
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sk
from studies import ROOT, configure, read_results, run_here, table_text

from da4icl.evaluation.covariates import bands
from da4icl.evaluation.differences import difference, differences, holm, mann_whitney
from da4icl.evaluation.metrics import Answers, metric_values, metrics_by_seed
from da4icl.evaluation.sample import Sample
from da4icl.target import ManyClasses, Quantity, TwoClasses, against_the_rest


@given(st.integers(0, 10_000), st.integers(3, 5))
def test_metrics_of_many_classes_agree_with_scikit_learn(seed, size):
    draw = np.random.default_rng(seed)
    truth, said = np.append(range(size), draw.integers(0, size, 20)), draw.integers(-1, size, 20 + size)
    scores, weights = draw.normal(size=(20 + size, size)), draw.integers(1, 4, 20 + size).astype(float)
    ours = metric_values(
        Answers(ManyClasses, truth, said[:, None], against_the_rest(scores)[:, None], weightings=weights[None])
    )
    among = {"labels": range(size), "average": "macro", "sample_weight": weights}
    assert {name: value.item() for name, value in ours.items()} == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth, said, sample_weight=weights),
            "balanced_accuracy": sk.recall_score(truth, said, **among),
            "macro_f1": sk.f1_score(truth, said, **among),
            "auroc": sk.roc_auc_score(truth, softmax(scores, 1), multi_class="ovr", sample_weight=weights),
        }
    )
    two = metrics_by_seed(Answers(TwoClasses, truth == 0, (said == 0)[:, None], scores[:, :1]))
    assert two["macro_f1"].item() == pytest.approx(sk.f1_score(truth == 0, said == 0, average="macro"))


@given(st.integers(0, 10_000))
def test_metrics_of_estimates_agree_with_scikit_learn(seed):
    draw = np.random.default_rng(seed)
    truth, weights = draw.normal(25, 4, 12), draw.integers(1, 4, 12)
    said = truth[:, None] + draw.normal(size=(12, 2)) * [1, 5]
    repeated = [(np.repeat(truth, weights), np.repeat(column, weights)) for column in said.T]
    measures = {
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "r": lambda *two: stats.pearsonr(*two)[0],
    }
    ours = metric_values(Answers(Quantity, truth, said, said, weightings=weights[None].astype(float)))
    for name, measure in measures.items():
        assert ours[name].item() == pytest.approx(np.mean([measure(*two) for two in repeated]))


def sample_of(person, **answers):
    return Sample(pd.DataFrame({"participant": person.astype(str)}), answers)


def test_paired_intervals_and_tests_hold_their_level_with_repeated_visits():
    draw, missed = np.random.default_rng(0), {name: [] for name in ("balanced_accuracy", "auroc", "rmse", "r")}
    for _ in range(150):
        person = np.repeat(np.arange(40), draw.integers(1, 4, 40))
        value = draw.normal(size=40)[person]
        # Two equally good methods, each with an error of its own for each person.
        scores = [(value + draw.normal(size=40)[person] + 0.3 * draw.normal(size=len(person)))[:, None] for _ in "ab"]
        classes = {
            name: Answers(TwoClasses, value > 0.4, own > 0.4, own) for name, own in zip("ab", scores, strict=True)
        }
        numbers = {name: Answers(Quantity, value, own, own) for name, own in zip("cd", scores, strict=True)}
        sample = sample_of(person, **classes, **numbers)
        for metric, own in missed.items():
            found = difference(*(sample.estimates[n][metric] for n in ("cd" if metric in ("rmse", "r") else "ab")))
            own.append((not found.ci_low <= 0 <= found.ci_high, found.p < 0.05))
    assert all(0 < rate < 0.1 for own in missed.values() for rate in np.mean(own, 0))


def test_equal_perfect_methods_are_not_certainly_equal_and_each_metric_is_a_family():
    truth = np.arange(20) < 10
    right, coin = (
        Answers(TwoClasses, truth, own[:, None], own[:, None] * 1.0) for own in (truth, np.arange(20) % 2 == 0)
    )
    rows = pd.DataFrame(differences(sample_of(np.arange(20), a=right, b=right, c=coin), [("a", "b"), ("a", "c")]))
    same, better = (rows[rows["reference"] == name] for name in "bc")
    assert (same["p"] == 1).all() and same["ci_high"].tolist() == pytest.approx([0.161] * 3, abs=1e-3)
    assert (better["difference"] == 0.5).all() and (better["ci_low"] > 0).all() and better["p"].iloc[0] == 2 / 2**10
    assert all(own["p_holm"].tolist() == holm(own["p"].tolist()).tolist() for _, own in rows.groupby("metric"))


def noise(draw, sizes, leanings):
    """Two useless methods, each of which favours the first class by so much."""
    truth = np.repeat(range(len(sizes)), sizes)
    answers = {}
    for name, leaning in zip("ab", leanings, strict=True):
        scores = draw.normal(size=(len(truth), 1, len(sizes)))
        scores[..., 0] += leaning
        margins = scores[..., 0]
        is_binary = len(sizes) == 2
        answers[name] = (
            Answers(TwoClasses, truth == 0, margins > 0, margins)
            if is_binary
            else Answers(ManyClasses, truth, scores.argmax(-1), scores)
        )
    return sample_of(np.arange(len(truth)), **answers)


@pytest.mark.parametrize("sizes", [(2, 30), (3, 30), (2, 15, 15)])
def test_useless_methods_seldom_differ_where_a_class_is_rare(sizes, monkeypatch):
    monkeypatch.setattr("da4icl.evaluation.differences.FLIPS", 400)
    draw = np.random.default_rng(0)
    samples = [noise(draw, sizes, leanings=(1.6, 0)) for _ in range(150)]
    for metric in ("auroc", "balanced_accuracy"):
        gaps = [difference(sample.estimates["a"][metric], sample.estimates["b"][metric]) for sample in samples]
        assert np.mean([gap.p < 0.05 for gap in gaps]) < 0.07
        # The benchmark's limit is 8% of misses, and a rate from 150 trials is itself uncertain by 4 points.
        assert np.mean([not gap.ci_low <= 0 <= gap.ci_high for gap in gaps]) < 0.12


def test_a_class_of_one_person_gives_no_test_and_the_report_is_written(llama):
    two_classes(llama, methods=["tfidf", "length"], comparisons=[["tfidf", "length"]], seeds=1)
    queries = people("queries", 30, ("AD", "HC"))
    queries = queries.drop(queries.index[queries["label"] == "AD"][2:])
    queries.assign(participant=queries["id"].mask(queries["label"] == "AD", "the one patient")).to_csv("rare.csv")
    configure(corpora=[{"name": "train", "path": "train.csv"}, {"name": "rare", "path": "rare.csv"}], support="train")
    run_here()
    gaps = (
        read_results("differences")
        .query("corpus == 'rare' and subset == 'all' and reference == 'length'")
        .set_index("metric")
    )
    tests = gaps[["ci_low", "ci_high", "p", "p_holm"]]
    assert gaps["difference"].notna().all() and tests.loc["accuracy"].notna().all()
    assert tests.loc[["balanced_accuracy", "auroc"]].isna().all(axis=None)
    for name in ("summary.txt", "report.html"):
        assert not re.search(r"(?<![\w+/])nan(?![\w+/])", Path("results", name).read_text())


@pytest.mark.parametrize("rare", [[1], [1, 0, 0], [2, 1, 1]])
def test_mann_and_whitneys_p_is_exact_for_a_rare_class_with_ties(rare):
    ranks = stats.rankdata([*rare, 1, *[0] * 14])
    distances = [abs(np.mean(picked) - ranks.mean()) for picked in combinations(ranks, len(rare))]
    assert mann_whitney([1, *[0] * 14], rare) == pytest.approx(np.mean(np.array(distances) >= distances[0] - 1e-9))


def test_bands_are_thirds_that_keep_equal_values_together_and_quote_no_rare_text():
    ids = pd.Series(list("abcdefghij"))
    assert bands(pd.Series([1, 2, 2, 2, 5, 6, 7, 8, 9, None]), ids).tolist() == [
        *["1 to 2"] * 4, *["5 to 6"] * 2, *["7 to 9"] * 3, "missing"
    ]  # fmt: skip
    words = bands(pd.Series([*["north"] * 8, "male", "moved in with her son"]), ids)
    assert list(words.cat.categories) == ["male", "north", "other", "missing"]


def two_classes(llama, **config):
    labels = [{"name": "AD"}, {"name": "HC"}]
    make_clinic(llama, 3, 0, labels=labels, **{"covariates": ["age", "sex", "education"]} | config)
    support = people("support", 42, ("AD", "HC"))
    support.to_csv("train.csv", index=False)
    return support


def test_a_confound_comes_first_and_the_tables_follow_the_predictions(llama):
    other = {"name": "other", "use": "imported", "path": "other.csv"}
    support = two_classes(llama, methods=[other, "tfidf"], comparisons=[["other", "covariates"]], seeds=2)
    draw, is_ad = np.random.default_rng(0), support["label"] == "AD"
    given = pd.concat([support[["id"]].assign(seed=seed, margin=draw.normal(is_ad - 0.5, 1)) for seed in (0, 1)])
    given.to_csv("other.csv", index=False)
    run_here()
    assert "\nA possible confound: education." in Path("results/summary.txt").read_text()
    metrics = read_results("metrics").query("subset == 'all'").set_index(["method", "metric"])["mean"]
    assert list(metrics.index.unique(0)) == [
        "other",
        "tfidf",
        "mmse",
        "covariates",
        "length",
        "few-words",
        "majority-class",
    ]
    assert set(read_results("comparisons")["method"]) == {"tfidf"}

    gaps = read_results("differences").query("subset == 'all' and reference == 'covariates'").set_index("metric")
    assert gaps["difference"].to_dict() == pytest.approx(
        (metrics["other"] - metrics["covariates"])[gaps.index].to_dict(), abs=2e-4
    )
    assert list(gaps.index) == ["accuracy", "balanced_accuracy", "auroc"] and (gaps["ci_high"] < 0).all()

    rows = read_results("predictions").query("method == 'other'").merge(support[["id", "sex"]])
    rows["wrong"] = rows["label"] != rows["predicted"]
    groups = read_results("subgroups").query("method == 'other' and metric == 'accuracy' and subset == 'all'")
    assert groups.groupby("covariate")["n"].sum().to_dict() == {"age": 42, "education": 42, "mmse": 42, "sex": 42}
    assert groups.query("group == 'male'")["mean"].item() == pytest.approx(
        1 - rows.query("sex == 'M'")["wrong"].mean(), abs=1e-4
    )
    errors, shares = read_results("errors").query("method == 'other'"), rows.groupby("id")["wrong"].mean()
    assert errors.set_index("id")["wrong_share"].to_dict() == shares[shares > 0].to_dict()
    assert (errors["label"] != errors["predicted"]).all() and errors["wrong_share"].is_monotonic_decreasing
    matrix = read_results("tables/confusion_train").query("Test == 'other'")[["Called AD", "Called HC"]]
    by_seed = [sk.confusion_matrix(each["label"], each["predicted"]).tolist() for _, each in rows.groupby("seed")]
    assert matrix.to_numpy().tolist() in by_seed

    configure(covariates=["age", "sex"], comparisons=[])
    run_here()
    assert "confound" not in Path("results/summary.txt").read_text()
    added = read_results("added").query("subset == 'all' and comparator.isna()").set_index("method")
    assert added["ci_low"]["tfidf"] > 0.2 and added["together"]["tfidf"] > added["together"]["other"]
    assert f"So {0.5 - added['covariates'].iloc[0]:.2f} of each" in table_text("added_train")


def test_length_is_a_confound_too_and_a_users_method_of_that_name_wins(llama):
    support = two_classes(llama, methods=["tfidf"], covariates=[])
    support.assign(text=support["text"] + (support["label"] == "AD").map({True: " and" * 30, False: ""})).to_csv(
        "train.csv"
    )
    run_here()
    assert "A possible confound: the number of words." in Path("results/summary.txt").read_text()
    assert "covariates" not in set(read_results("metrics")["method"])
    configure(methods=["tfidf", {"name": "length", "use": "tfidf"}])
    run_here()
    assert set(read_results("baselines")["method"]) == {"few-words", "mmse"}
    assert set(read_results("comparisons")["method"]) == {"length"}


@pytest.mark.skipif(not (SHARED_DATA / "dnlt-bp").exists(), reason="DNLT-BP is not beside the clone")
def test_on_dog_the_summary_names_education():
    Path("config.yaml").write_text((ROOT / "benchmarks/studies/dog.yaml").read_text())
    Path("data").symlink_to(SHARED_DATA)
    configure(methods=["tfidf"], reference="tfidf", comparisons=[], seeds=1)
    run_here()
    assert "\nA possible confound: education." in Path("results/summary.txt").read_text()
    assert read_results("tables/flow_dog")["n"].tolist() == [106, 12, 94, 94]
