"""A metric is one function and one row, and a kind of target is one class."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from clinic import make_clinic, people
from scipy import stats
from sklearn.metrics import matthews_corrcoef
from studies import read_results, run_here

from da4icl.evaluation import intervals, metrics
from da4icl.evaluation.metrics import Metric
from da4icl.evaluation.sample import samples
from da4icl.evaluation.significance import p_of, z_of
from da4icl.evaluation.study import evaluation_of
from da4icl.evaluation.weighted import ratio
from da4icl.target import Classes, ManyClasses, Quantity, TwoClasses


def add_row(monkeypatch, metric):
    monkeypatch.setattr(metrics, "METRIC_TABLE", (*metrics.METRIC_TABLE, metric))


def matthews(answers):
    tp, fp, fn, tn = answers.counts
    return ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def test_a_new_metric_is_one_function_and_one_row(llama, monkeypatch):
    add_row(monkeypatch, Metric("mcc", "Matthews' correlation", {TwoClasses: matthews}, scale=1, range=(-1, 1)))
    coin = {"use": "imported", "name": "coin", "path": "coin.csv"}
    make_clinic(llama, 3, 0, labels=[{"name": "AD"}, {"name": "HC"}], methods=[coin], covariates=[])
    cohort = people("support", 40, ("AD", "HC"))
    cohort.to_csv("train.csv", index=False)
    margins = np.random.default_rng(0).normal((cohort["label"] == "AD") - 0.5, 1)
    cohort[["id"]].assign(margin=margins).to_csv("coin.csv", index=False)
    run_here()

    expected = matthews_corrcoef(cohort["label"] == "AD", margins > 0)
    of_coin = "method == 'coin' and subset == 'all'"
    row = read_results("metrics").query(f"{of_coin} and metric == 'mcc'").iloc[0]
    assert row["mean"] == pytest.approx(expected) and -1 < row["ci_low"] < expected < row["ci_high"] < 1
    assert read_results("runs").query(of_coin)["mcc"].item() == pytest.approx(expected)
    by_sex = read_results("subgroups").query(f"{of_coin} and metric == 'mcc'").set_index("group")
    men = cohort["sex"] == "M"
    assert by_sex["mean"]["male"] == pytest.approx(matthews_corrcoef(cohort["label"][men] == "AD", margins[men] > 0))
    assert (by_sex["ci_low"] < by_sex["mean"]).all() and (by_sex["mean"] < by_sex["ci_high"]).all()


def test_a_new_kind_of_target_has_the_metrics_of_its_base_and_its_own(monkeypatch):
    class Ordinal(ManyClasses):
        pass

    def steps_off(answers):
        return answers.shares @ np.abs(answers.errors)

    add_row(monkeypatch, Metric("steps", "Steps off", {Ordinal: steps_off}, scale=1, range=(0, np.inf)))
    target = Ordinal(("AD", "MCI", "HC"))
    queries = pd.DataFrame({"corpus": "c", "id": list("abc"), "participant": list("abc"), "label": target.labels})
    predictions = queries.assign(method="m", seed=0, predicted="AD", **dict.fromkeys(target.score_columns, 0.0))
    every = list(samples(predictions, queries.assign(overlap=False), target))
    means = evaluation_of(every, target, []).metrics.query("method == 'm' and subset == 'all'")
    assert means["metric"].tolist() == ["accuracy", "balanced_accuracy", "macro_f1", "auroc", "steps"]
    assert means["mean"].iloc[-1] == 1
    assert "steps" not in [metric.name for metric in metrics.metrics_of(ManyClasses)]


@pytest.mark.parametrize("target", [Classes(("a", "b")), Classes(("a", "b", "c")), Quantity("mmse")])
def test_a_target_names_only_metrics_that_it_has(target):
    names = {metric.name for metric in metrics.metrics_of(type(target))}
    assert {target.swept_metric, *target.deciding_metrics, *target.subgroup_metrics} <= names
    assert set(target.main_metrics) <= set(metrics.compared_metrics(type(target)))
    assert target.ranking_metric in metrics.chance_levels(target)


def test_the_distributions_are_those_of_scipy_stats():
    assert pytest.approx(stats.norm.ppf(0.975), rel=1e-15) == intervals.Z
    assert p_of(2.4) == pytest.approx(2 * stats.norm.sf(2.4)) and z_of(0.01) == pytest.approx(stats.norm.isf(0.005))


def test_planning_and_the_report_import_nothing_heavy_that_they_can_do_without():
    program = """
import sys
import da4icl.evaluation.analysis, da4icl.evaluation.splitting
assert not {"pandas", "scipy", "sklearn"} & set(sys.modules)
import da4icl.report.writing
assert not {"scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
