"""Each kind of interval against a published or independent value, and the claims that rest on them."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from da4icl.evaluation import intervals
from da4icl.evaluation.covariates import confounds, group_differences
from da4icl.evaluation.differences import Difference, difference, standing
from da4icl.evaluation.intervals import estimates_of, people_needed, people_needed_for_error, wilson
from da4icl.evaluation.metrics import Answers, metrics_by_seed
from da4icl.evaluation.sample import Sample, answers_of
from da4icl.target import Classes, ManyClasses, Quantity, TwoClasses

TWO = Classes(("AD", "HC"))


def sample_of(person=None, **answers):
    size = len(next(iter(answers.values())).truth)
    return Sample(pd.DataFrame({"participant": (np.arange(size) if person is None else person).astype(str)}), answers)


def estimates(answers, person=None):
    return estimates_of(answers, np.arange(len(answers.truth)) if person is None else person)


def intervals_of(answers, person=None):
    return {name: estimate.interval() for name, estimate in estimates(answers, person).items()}


def of_margins(truth, margins, folds=0):
    numbers = np.arange(len(truth)) % folds if folds else None
    return Answers(TwoClasses, truth, margins[:, None] > 0, margins[:, None], folds=numbers)


def with_errors(positives, negatives, missed=0, false_alarms=0, folds=0):
    truth = np.arange(positives + negatives) < positives
    margins = np.where(truth, 1.0, -1.0)
    margins[:missed] *= -1
    margins[positives : positives + false_alarms] *= -1
    return of_margins(truth, margins, folds)


@pytest.mark.parametrize("wrong", [5, 30, 100])
def test_a_brier_score_of_certain_answers_starts_where_wilsons_interval_does(wrong):
    answers = with_errors(100, 100, missed=wrong)
    certain = replace(answers, probabilities=answers.predicted.astype(float))
    low, _ = intervals_of(certain)["brier"]
    assert low == pytest.approx(stats.binomtest(wrong, 200).proportion_ci(method="wilson").low, rel=0.005)


def test_39_of_40_in_five_folds_is_about_83_to_100():
    assert intervals_of(with_errors(20, 20, missed=1, folds=5))["balanced_accuracy"] == pytest.approx(
        (0.83, 1), abs=0.01
    )


@pytest.mark.parametrize("folds", [0, 5])
@pytest.mark.parametrize(("missed", "false_alarms"), [(2, 0), (1, 1), (0, 0), (20, 0), (9, 12)])
def test_with_equal_classes_accuracy_and_balanced_accuracy_have_one_interval(missed, false_alarms, folds):
    found = intervals_of(with_errors(20, 20, missed, false_alarms, folds))
    assert found["balanced_accuracy"] == pytest.approx(found["accuracy"])
    if not folds:
        expected = stats.binomtest(40 - missed - false_alarms, 40).proportion_ci(method="wilson")
        assert found["accuracy"] == pytest.approx(tuple(expected))


def test_a_small_class_decides_how_sure_balanced_accuracy_is():
    def width(answers):
        return np.ptp(intervals_of(answers)["balanced_accuracy"])

    assert intervals_of(with_errors(12, 82))["balanced_accuracy"] == pytest.approx(wilson(1, 4 / (1 / 12 + 1 / 82)))
    assert width(with_errors(12, 82, missed=6)) > width(with_errors(12, 82, missed=3, false_alarms=20))


def test_the_jackknife_gives_the_variance_of_delong():
    truth = np.arange(300) < 100
    margins = np.random.default_rng(0).normal(truth, np.where(truth, 3, 1))
    wins = margins[truth][:, None] > margins[~truth]
    expected = wins.mean(1).var(ddof=1) / 100 + wins.mean(0).var(ddof=1) / 200
    assert estimates(of_margins(truth, margins))["auroc"].variance == pytest.approx(expected, rel=0.01)


def test_a_perfect_auroc_has_the_bound_of_newcombe():
    low, high = intervals_of(with_errors(20, 20))["auroc"]
    variance = low * (1 - low) * (1 + 19 * (1 - low) / (2 - low) + 19 * low / (1 + low)) / 400
    assert high == 1 and (1 - low) / math.sqrt(variance) == pytest.approx(stats.norm.ppf(0.975))


def test_r_has_at_least_the_interval_of_fisher():
    truth = np.linspace(0, 1, 50)
    estimates = (truth + np.random.default_rng(0).uniform(-0.5, 0.5, 50))[:, None]
    expected = stats.pearsonr(truth, estimates[:, 0]).confidence_interval()
    assert intervals_of(Answers(Quantity, truth, estimates, estimates))["r"] == pytest.approx(tuple(expected))


def test_visits_that_all_say_the_same_count_once_and_others_more():
    once = with_errors(20, 20, missed=4, false_alarms=6)
    person = np.tile(np.arange(40), 3)
    thrice = of_margins(np.tile(once.truth, 3), np.tile(once.scores[:, 0], 3))
    for metric in ("balanced_accuracy", "sensitivity", "f1", "auroc"):
        assert intervals_of(thrice, person)[metric] == pytest.approx(intervals_of(once)[metric])
    others_missed = [np.roll(once.scores[:, 0].reshape(2, 20), 7 * visit, 1).ravel() for visit in range(3)]
    unlike = intervals_of(of_margins(thrice.truth, np.concatenate(others_missed)), person)
    assert np.ptp(unlike["accuracy"]) < 0.7 * np.ptp(intervals_of(once)["accuracy"])


def test_many_people_are_left_out_in_groups_to_the_same_effect(monkeypatch):
    truth = np.arange(900) % 3 == 0
    answers = of_margins(truth, np.random.default_rng(0).normal(truth, 1))
    one_by_one = estimates(answers)["auroc"].variance
    monkeypatch.setattr(intervals, "MOST_LEFT_OUT", 300)
    assert estimates(answers)["auroc"].variance == pytest.approx(one_by_one, rel=0.25)


@given(st.integers(0, 10_000), st.integers(1, 12), st.sampled_from([1, 2, 3]), st.sampled_from([0, 1, 100]))
def test_however_few_the_people_an_interval_holds_its_figure_and_folds_only_widen_it(seed, size, classes, signal):
    draw = np.random.default_rng(seed)
    person = draw.integers(0, size, size)

    def answers(folds):
        noise = np.random.default_rng(seed + 1).normal(size=(size, 2, 3))
        truth = np.random.default_rng(seed + 2).integers(0, max(classes, 2), size)
        scores = noise + signal * np.eye(3)[truth][:, None]
        if classes == 3:
            return Answers(ManyClasses, truth, scores.argmax(2), scores, folds=folds)
        margins = scores[..., 0] - scores[..., 1]
        if classes == 2:
            return Answers(TwoClasses, truth == 0, margins > 0, margins, stats.norm.cdf(margins), folds)
        return Answers(Quantity, truth * 1.0, margins, margins, folds=folds)

    in_folds = estimates(answers(person % 2), person)
    for metric, held_out in estimates(answers(None), person).items():
        low, high = held_out.interval()
        if not math.isnan(low):
            wider_low, wider_high = in_folds[metric].interval()
            assert math.isfinite(wider_high)
            assert wider_low - 1e-9 <= low <= held_out.value + 1e-9
            assert held_out.value - 1e-9 <= high <= wider_high + 1e-9
        if held_out.metric.is_compared:
            assert not difference(held_out, in_folds[metric]).p < 1


@given(st.integers(0, 10_000), st.sampled_from([0, 5]))
def test_a_difference_in_auroc_is_beyond_chance_just_where_its_interval_misses_0(seed, folds):
    truth = np.arange(40) < 20
    draw = np.random.default_rng(seed)
    found = difference(*(estimates(of_margins(truth, draw.normal(gap * truth), folds))["auroc"] for gap in (2, 0)))
    assert (found.p < 0.05) == (found.ci_low > 0 or found.ci_high < 0)


def test_each_seed_is_taken_in_its_own_folds():
    queries = pd.DataFrame({"id": list("abcd"), "label": ["AD", "HC", "AD", "HC"], "fold": [0, 0, 1, 1]})
    one_seed = queries.assign(method="m", predicted="AD", margin=[2.0, 1.0, 4.0, 3.0])
    rows = pd.concat([one_seed.assign(seed=0), one_seed.assign(seed=1, fold=[0, 1, 1, 0])])
    assert metrics_by_seed(answers_of(rows, queries, TWO))["auroc_within_folds"].tolist() == [1, 0.5]
    assert answers_of(rows.assign(fold=None), queries, TWO).folds is None


def test_a_clearly_worse_method_is_worse_and_the_best_of_many_must_be_ahead_by_more():
    gain = Difference(0.2, 0.02, 0.38, p=0.03)
    assert [standing("auroc", gain), standing("auroc", gain, picked_from=2)] == ["better", "unclear"]
    assert [standing("rmse", gain), standing("auroc", Difference(-0.2, -0.38, -0.02, 0.03))] == ["worse", "worse"]
    assert (
        standing("auroc", Difference(-0.1, -0.3, 0.1, 0.3)) == standing("r", Difference(*[math.nan] * 4)) == "unclear"
    )


def test_a_row_of_the_speech_itself_can_be_as_good_but_is_no_confound():
    good = with_errors(20, 20, missed=2)
    sample = sample_of(method=good, weak=with_errors(20, 20, 10, 10), **dict.fromkeys(["length", "timing"], good))
    rows = confounds(sample, ["weak", "method"], ["length", "timing"], {}, TWO)
    shown = [[row[key] for key in ("best", "n_methods", "standing", "as_good", "confound")] for row in rows]
    assert shown == [["method", 2, "unclear", True, True], ["method", 2, "unclear", True, False]]
    assert confounds(sample, ["weak"], ["length"], {}, TWO)[0]["standing"] == "worse"


@pytest.mark.parametrize("folds", [0, 5])
def test_as_many_people_as_are_said_to_be_needed_give_that_interval(folds):
    def interval(times):
        return intervals_of(with_errors(4 * times, 12 * times, times, 3 * times, folds))["balanced_accuracy"]

    for half_width in (0.10, 0.05):
        times = people_needed(0.75, interval(2), 32, half_width) / 16
        assert np.ptp(interval(math.ceil(times))) <= 2 * half_width < np.ptp(interval(math.ceil(times) - 1))
    assert people_needed(1.0, wilson(1, 40), 40, 0.05) == 35
    assert people_needed_for_error((2 / 1.2, 2 * 1.2), 60, part=math.log(1.2) / 2 + 1e-9) == 240


def test_the_classes_are_compared_over_participants():
    draw = np.random.default_rng(0)
    people = pd.DataFrame({"corpus": "c", "participant": range(30), "label": ["AD", "HC"] * 15, "site": "one"})
    people["age"] = draw.normal(70 + 8 * (people["label"] == "AD"), 5)
    people["sex"] = draw.choice(["male", "female"], 30)
    people["mmse"] = None
    visits = pd.concat([people.assign(id=[f"{number}-{visit}" for number in range(30)]) for visit in "abc"])
    found = group_differences(visits, ["site"], TWO).set_index("covariate")
    ages = [rows["age"] for _, rows in people.groupby("label")]
    expected = {
        "age": stats.mannwhitneyu(*ages).pvalue,
        "sex": stats.fisher_exact(pd.crosstab(people["sex"], people["label"])).pvalue,
    }
    assert found["p"].to_dict() == pytest.approx(expected) and (found["n_participants"] == 30).all()
    assert found["p_holm"]["age"] == pytest.approx(2 * expected["age"])

    numbers = people.assign(id=people["participant"], label=people["age"] + draw.normal(size=30))
    assert group_differences(numbers, [], Quantity("mmse"))["test"].tolist() == ["Spearman", "Mann–Whitney"]
    assert group_differences(numbers, [], Quantity("age"))["covariate"].tolist() == ["sex"]
    three = people.assign(id=people["participant"], label=["AD", "MCI", "HC"] * 10)
    tests = group_differences(three, [], Classes(("AD", "MCI", "HC")))["test"]
    assert tests.tolist() == ["Kruskal–Wallis", "Fisher's exact"]
    few = three.head(3).assign(sex=["male", "female", "male"])
    assert group_differences(few, [], Classes(("AD", "MCI", "HC")))["p"].iloc[1] == 1
