import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from da4icl.evaluation.differences import holm, seed_tests, sign_flip
from da4icl.evaluation.intervals import estimates_of, wilson
from da4icl.evaluation.metrics import Answers, auroc, metric_values, metrics_by_seed
from da4icl.evaluation.sample import samples
from da4icl.target import Classes, TwoClasses

USUAL_METRICS = ("accuracy", "precision", "recall", "f1", "balanced_accuracy", "auroc", "sensitivity", "specificity")


def from_counts(tp, fp, fn, tn):
    """The metrics of one answer of each kind, weighted by its count."""
    truth, said = np.array([True, False, True, False]), np.array([[True], [True], [False], [False]])
    values = metric_values(Answers(TwoClasses, truth, said, said * 1.0, weightings=np.array([[tp, fp, fn, tn]], float)))
    return {name: value.item() for name, value in values.items()}


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(-2, 2), st.integers(1, 3)), max_size=30))
def test_metrics_agree_with_scikit_learn(rows):
    truth, said, margins, weights = map(np.array, zip(*rows, (True, False, 0, 1), (False, False, 1, 2), strict=True))
    ours = metrics_by_seed(Answers(TwoClasses, truth, said[:, None], margins[:, None].astype(float)))
    assert {name: ours[name][0] for name in USUAL_METRICS} == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth, said),
            "precision": sk.precision_score(truth, said, zero_division=0),
            "recall": sk.recall_score(truth, said),
            "f1": sk.f1_score(truth, said),
            "balanced_accuracy": sk.balanced_accuracy_score(truth, said),
            "auroc": sk.roc_auc_score(truth, margins),
            "sensitivity": sk.recall_score(truth, said),
            "specificity": sk.recall_score(~truth, ~said),
        }
    )
    seeds = np.stack([margins, margins, margins**2], axis=1)
    expected = np.mean([sk.roc_auc_score(truth, column, sample_weight=weights) for column in seeds.T])
    weighted = Answers(TwoClasses, truth, seeds > 0, seeds, weightings=weights[None].astype(float))
    assert auroc(weighted)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("positives", "negatives", "fn", "fp", "row"),
    [(24, 24, 2, 3, [89.58, 88.00, 91.67, 89.80]), (306, 243, 72, 36, [80.33, 86.67, 76.47, 81.25])],
)
def test_the_errors_of_table_11_give_table_8(positives, negatives, fn, fp, row):
    values = from_counts(positives - fn, fp, fn, negatives - fp)
    assert [round(100 * values[name], 2) for name in ("accuracy", "precision", "recall", "f1")] == row


@pytest.mark.parametrize(("right", "n"), [(0, 5), (43, 48), (12, 12)])
def test_wilson_agrees_with_scipy(right, n):
    assert wilson(right / n, n) == pytest.approx(tuple(stats.binomtest(right, n).proportion_ci(method="wilson")))


def cohort(random, people):
    """One to four visits each. A person's own effect makes their visits alike."""
    person = np.repeat(np.arange(people), random.integers(1, 5, people))
    return person, (random.random(people) < 0.55)[person]


def classify(random, person, truth):
    margins = np.where(truth, 1.0, -1.0) + 1.2 * random.normal(size=person[-1] + 1)[person]
    margins = (margins + 0.6 * random.normal(size=len(person)))[:, None]
    return Answers(TwoClasses, truth, margins > 0, margins)


def test_intervals_cover_the_truth_with_repeated_visits():
    random, covered = np.random.default_rng(0), []
    hit, spread = stats.norm.cdf(1 / math.hypot(1.2, 0.6)), math.hypot(1.2, 0.6)
    cells = 0.55 * hit, 0.45 * (1 - hit), 0.55 * (1 - hit), 0.45 * hit
    true = from_counts(*cells) | {"auroc": stats.norm.cdf(2**0.5 / spread)}
    for _ in range(400):
        person, truth = cohort(random, 60)
        estimates = estimates_of(classify(random, person, truth), person)
        intervals = {name: estimates[name].interval() for name in USUAL_METRICS}
        covered.append([intervals[name][0] <= true[name] <= intervals[name][1] for name in USUAL_METRICS])
    coverage = dict(zip(USUAL_METRICS, np.mean(covered, axis=0).tolist(), strict=True))
    assert all(0.92 <= share <= 0.99 for share in coverage.values()), coverage


def test_the_sign_flip_test_keeps_its_level_where_mcnemar_does_not():
    random, ours, mcnemar = np.random.default_rng(0), [], []
    for _ in range(600):
        person, truth = cohort(random, 60)
        first, second = (classify(random, person, truth).predicted[:, 0] == truth for _ in range(2))
        ours.append(sign_flip(first.astype(float) - second, person) < 0.05)
        mcnemar.append(stats.binomtest(int((first & ~second).sum()), int((first != second).sum())).pvalue < 0.05)
    assert 0.025 <= np.mean(ours) <= 0.07 < np.mean(mcnemar)


@pytest.mark.parametrize(("wins", "losses"), [(8, 1), (3, 3), (25, 10)])
def test_with_one_visit_each_the_sign_flip_test_is_the_sign_test(wins, losses):
    differences = np.array([1.0] * wins + [-1.0] * losses + [0.0] * 5)
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert sign_flip(differences, np.arange(len(differences))) == pytest.approx(expected, rel=0.15)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.9])


def test_tests_over_seeds():
    theirs = np.random.default_rng(0).normal(0.7, 0.02, 10)
    ours = np.random.default_rng(1).normal(0.85, 0.02, 10)
    tests = seed_tests(ours, theirs)
    assert tests[1:] == pytest.approx((stats.ttest_rel(ours, theirs).pvalue, stats.wilcoxon(ours, theirs).pvalue))
    assert tests.wins and not seed_tests(theirs, ours).wins
    constant = seed_tests(np.full(10, 0.9), np.full(10, 0.6))
    assert math.isnan(constant.t) and math.isnan(constant.wilcoxon) and not constant.wins


def test_a_study_leaves_out_the_unlabelled_and_counts_unreadable_answers_as_wrong():
    people = pd.DataFrame(
        {"corpus": "c", "id": list("abcde"), "participant": list("abcde"), "label": ["AD", "AD", "AD", "HC", None]}
    ).assign(overlap=[True, False, False, False, False])
    said = pd.DataFrame({"corpus": "c", "id": list("abcde"), "method": "m", "seed": 0, "margin": 1.0})
    said["predicted"] = ["AD", "AD", "unreadable", "unreadable", "AD"]
    by_subset = {
        name: pd.DataFrame(sample.metrics()) for (name,), sample in samples(said, people, Classes(("AD", "HC")))
    }
    table = pd.concat({name: rows.set_index(["method", "metric"]) for name, rows in by_subset.items()})
    assert table.loc[("all", "m", "accuracy"), ["mean", "n"]].tolist() == [0.5, 4]
    assert table.loc[("disjoint", "m", "accuracy"), ["mean", "n"]].tolist() == pytest.approx([1 / 3, 3])
    assert table.loc[("all", "m", "specificity"), "mean"] == 0
    assert table.loc[("all", "majority-class", "f1"), "mean"] == pytest.approx(6 / 7)
