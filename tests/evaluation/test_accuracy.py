"""Predictive values, calibration, comparators and the screening threshold, against their definitions."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import make_clinic, people, run_without_pages
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from studies import read_results, run_here

import da4icl
from da4icl.commands.export import export
from da4icl.config.loading import parse_settings
from da4icl.evaluation.accuracy import calibration_line, diagnostic_figures
from da4icl.evaluation.intervals import estimates_of
from da4icl.evaluation.metrics import Answers
from da4icl.fitting.calibration import Calibration
from da4icl.report.table import rounded
from da4icl.target import TwoClasses

TWO = [{"name": "AD"}, {"name": "HC"}]


def estimates(truth, scores, folds=None):
    scores = np.array(scores, float)[:, None]
    answers = Answers(TwoClasses, np.array(truth), scores > 0, scores, special.expit(scores), folds)
    return estimates_of(answers, np.arange(len(truth)))


def figures(tp, fn, fp, tn, prevalence, folds=None):
    truth = np.repeat([True, True, False, False], [tp, fn, fp, tn])
    return diagnostic_figures(estimates(truth, np.repeat([1, -1, 1, -1], [tp, fn, fp, tn]), folds), prevalence)


def test_a_perfect_specificity_in_twenty_people_leaves_a_ppv_of_thirty_percent_possible():
    found = figures(19, 1, 0, 20, 0.1, folds=np.arange(40) % 5)
    assert found["ppv"] == pytest.approx((1, 0.30, 1), abs=0.01)
    assert found["lr_positive"].value == math.inf and 3 < found["lr_positive"].low < 5
    assert figures(19, 1, 0, 20, 0.1)["ppv"].low > found["ppv"].low + 0.05  # a held-out corpus says more


@given(*[st.integers(1, 30)] * 4)
def test_at_the_cohorts_prevalence_the_figures_are_those_of_the_counts(tp, fn, fp, tn):
    found = figures(tp, fn, fp, tn, (tp + fn) / (tp + fn + fp + tn))
    expected = {"ppv": tp / (tp + fp), "npv": tn / (tn + fn), "lr_positive": tp / (tp + fn) / (fp / (fp + tn))}
    expected["lr_negative"] = fn / (tp + fn) / (tn / (fp + tn))
    assert {name: found[name].value for name in expected} == pytest.approx(expected)
    assert all(0 <= low < value < high < math.inf for value, low, high in found.values())


def test_the_calibration_line_is_a_logistic_regression_with_a_profile_interval():
    draw = np.random.default_rng(0)
    log_odds = draw.normal(0, 2, 300)
    truth = draw.random(300) < special.expit(0.5 * log_odds + 1)
    line = calibration_line(estimates(truth, log_odds)["accuracy"])
    plain = LogisticRegression(C=np.inf, tol=1e-9).fit(log_odds[:, None], truth)
    assert [each.value for each in line.values()] == pytest.approx([plain.coef_.item(), plain.intercept_.item()], 1e-3)

    def deviance(slope):
        loss = optimize.minimize(lambda at: -special.log_expit((2 * truth - 1) * (slope * log_odds + at)).sum(), 0)
        return 2 * loss.fun

    slope, low, high = line["calibration_slope"]
    assert low < 0.5 < high and all(3.84 <= deviance(end) - deviance(slope) < 5 for end in (low, high))
    assert calibration_line(estimates(log_odds > 0.5, log_odds)["accuracy"]) == {}


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=30), st.sampled_from([0.5, 0.7, 0.9, 1.0]))
def test_the_screening_threshold_is_the_highest_that_reaches_the_sensitivity(margins, wanted):
    plain = Calibration(0.3, 1.5, 0.4)
    moved = plain.for_sensitivity(wanted, margins)
    assert np.mean(np.array(margins) > moved.threshold) >= wanted
    assert np.mean(np.array(margins) > math.nextafter(moved.threshold, math.inf)) < wanted
    assert list(map(moved.probability, margins)) == pytest.approx(list(map(plain.probability, margins)))


def noisy_cohort(size=48, **config):
    """A quarter speak like the other class, and the MMSE overlaps."""
    make_clinic("no model", size, 0, labels=TWO, **{"methods": [{"use": "tfidf", "min_people": 5}]} | config)
    cohort = people("support", size, ("AD", "HC"))
    cohort.loc[: size // 4 - 1, "label"] = ["HC", "AD"] * (size // 8)
    cohort["mmse"] = np.random.default_rng(0).integers(20, 27, size) + 4 * (cohort["label"] == "HC")
    cohort.to_csv("train.csv", index=False)
    return cohort.set_index("id")


def test_min_sensitivity_moves_only_the_threshold_and_reaches_predict_and_an_export():
    cohort = noisy_cohort(calibrate=True)
    run_without_pages()
    plain = read_results("predictions")
    run_here(calibrate=False, min_sensitivity=0.95)
    screening = read_results("predictions")
    pd.testing.assert_frame_equal(screening[["margin", "probability"]], plain[["margin", "probability"]])
    assert (screening["threshold"] < plain["threshold"]).all()
    sensitivity = screening.query("label == 'AD'")["predicted"].eq("AD").mean()
    page = " ".join(Path("results/report.html").read_text().split())
    assert sensitivity > 0.85 and f"95% in training, and reached {sensitivity:.1%}" in page

    export(Path("shared"))
    here, there = (da4icl.predict(texts={"new": cohort["text"].iloc[0]}, export=name) for name in (None, "shared"))
    assert here["threshold"].item() == pytest.approx(there["threshold"].item())
    assert there["threshold"].item() < plain["threshold"].min()


def test_the_mmse_is_a_comparator_and_never_a_covariate_and_the_counts_are_of_a_median_repeat():
    cohort = noisy_cohort(covariates=["age", "mmse"], redraw_folds=True, seeds=3, prevalence=[0.1, 0.25])
    run_here()
    assert set(read_results("confounds")["covariate"].dropna()) == {"age"}
    page = Path("results/report.html").read_text()
    assert "confound: MMSE" not in page and "differ in MMSE" not in page and page.count("rests partly on the MMSE") == 1
    assert (
        set(read_results("differences")["reference"]) == set(read_results("added")["comparator"].dropna()) == {"mmse"}
    )
    metrics = read_results("metrics").query("subset == 'all'").set_index(["method", "metric"])["mean"]
    assert metrics["mmse", "auroc"] == pytest.approx(roc_auc_score(cohort["label"] == "AD", -cohort["mmse"]), abs=0.05)

    accuracy = read_results("accuracy").query("method == 'tfidf'")
    assert accuracy["prevalence"].tolist() == [0.5, 0.1, 0.25]
    by_seed = read_results("predictions").groupby("seed")
    median = np.median([balanced_accuracy_score(rows["label"], rows["predicted"]) for _, rows in by_seed])
    tp, fn, fp, tn = accuracy[["tp", "fn", "fp", "tn"]].iloc[0]
    assert (tp + fn, fp + tn) == (24, 24) and (tp + tn) / 48 == pytest.approx(median)
    assert f"right for {tp} of 24 AD and {tn} of 24 HC" in " ".join(Path("results/summary.txt").read_text().split())
    assert Path("results/people.html").read_text().count('<tr><td class=" name">s') == fn + fp


def test_a_comparator_with_a_cutoff_is_judged_on_those_who_took_it():
    cohort = noisy_cohort(comparators={"moca": 26, "adas": 6}, columns={"moca": "MoCA total"})
    moca = cohort["mmse"].mask(np.arange(48) % 5 == 0)
    cohort.assign(**{"MoCA total": moca, "adas": 31 - cohort["mmse"]}).to_csv("train.csv")
    run_here()
    tested = cohort[moca.notna()]
    rows = read_results("baselines").query("method == 'moca'").set_index("id")
    assert rows["predicted"].eq("AD").to_dict() == (tested["mmse"] < 26).to_dict() and rows["fold"].isna().all()
    answers = read_results("predictions").set_index("id")["predicted"][tested.index]
    gap = np.subtract(*(balanced_accuracy_score(tested["label"], each) for each in (answers, rows["predicted"])))
    row = read_results("differences").query("reference == 'moca' and metric == 'balanced_accuracy'").iloc[0]
    assert (row["difference"], row["n"]) == (round(gap, 4), 38)
    page = Path("results/report.html").read_text()
    assert "known for 38 of 48" in page and "cut-off for adas does worse than guessing" in page
    assert "mmse" not in set(read_results("metrics")["method"])


def test_a_comparator_that_only_patients_took_is_said_to_be_left_out():
    cohort = noisy_cohort(comparators={"mmse": 24})
    cohort.assign(mmse=cohort["mmse"].where(cohort["label"] == "AD")).to_csv("train.csv")
    run_here()
    page = Path("results/report.html").read_text()
    assert "The MMSE is not compared" in page and "favours that test" not in page and "was a comparator" not in page


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"min_sensitivity": 90}, "min_sensitivity: should be less than or equal to 1"),
        ({"min_sensitivity": 0.9, "target": "mmse", "methods": ["tfidf"]}, "it needs two classes"),
        ({"prevalence": 10}, r"prevalence\[0\]: should be less than 1"),
        ({"comparators": {"label": None}}, "comparators: 'label' is not a measurement"),
    ],
)
def test_bad_settings_are_named(config, message):
    with pytest.raises(da4icl.StudyError, match=message):
        parse_settings(config)


@pytest.mark.parametrize(("name", "message"), [("moca", "no transcript has moca"), ("site", "are not numbers")])
def test_a_comparator_must_be_there_and_with_a_cutoff_be_a_number(name, message):
    noisy_cohort(comparators={name: 26})
    with pytest.raises(da4icl.StudyError, match=message):
        run_here()


def test_csv_files_have_four_decimals_but_for_small_p_values():
    frame = rounded(pd.DataFrame({"probability": [1 / 3, -1e-9], "p_holm": [1 / 3, 1.23456e-9]}))
    assert frame.to_csv(index=False).split() == ["probability,p_holm", "0.3333,0.3333", "0.0,1.235e-09"]
