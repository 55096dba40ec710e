"""A metric is one function and one row, and a kind of target is one class."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import matthews_corrcoef

from da4icl.evaluation import intervals, metrics
from da4icl.evaluation.design import Analysis
from da4icl.evaluation.differences import p_of, z_of
from da4icl.evaluation.metrics import Metric, ratio
from da4icl.evaluation.sample import samples
from da4icl.evaluation.tables import study_tables
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript
from da4icl.target import Classes, ManyClasses, Quantity, TwoClasses


def add_row(monkeypatch, metric):
    monkeypatch.setattr(metrics, "METRIC_TABLE", (*metrics.METRIC_TABLE, metric))


def matthews(answers):
    tp, fp, fn, tn = answers.counts
    return ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def test_a_new_metric_is_one_function_and_one_row(monkeypatch):
    add_row(monkeypatch, Metric("mcc", "Matthews' correlation", "", {TwoClasses: matthews}, scale=1, range=(-1, 1)))
    cohort = pd.DataFrame({"corpus": "c", "id": [f"p{n:02d}" for n in range(40)], "label": ["AD", "HC"] * 20})
    cohort = cohort.assign(
        participant=cohort["id"], group=cohort["id"], fold=None, overlap=False, visit=None, visit_order=None
    )
    cohort["sex"] = ["male"] * 18 + ["female"] * 22
    is_ad = cohort["label"] == "AD"
    margins = np.random.default_rng(0).normal(is_ad - 0.5, 1)
    answers = cohort[["corpus", "id"]].assign(method="coin", seed=0, margin=margins)
    answers["predicted"] = np.where(margins > 0, "AD", "HC")
    known = [Transcript("c", row.id, "", row.label) for row in cohort.itertuples()]
    analysis = Analysis(methods=("coin",), primary_method="coin", reference="coin")
    tables = study_tables(answers, cohort, known, [Task(("AD", "HC"), [], known)], analysis)

    expected = matthews_corrcoef(is_ad, margins > 0)
    of_coin = "method == 'coin' and subset == 'all'"
    row = tables["metrics"].query(f"{of_coin} and metric == 'mcc'").iloc[0]
    assert row["mean"] == pytest.approx(expected) and -1 < row["ci_low"] < expected < row["ci_high"] < 1
    assert tables["runs"].query(of_coin)["mcc"].item() == pytest.approx(expected)
    by_sex = tables["subgroups"].query(f"{of_coin} and metric == 'mcc'").set_index("group")
    assert by_sex["mean"]["male"] == pytest.approx(matthews_corrcoef(is_ad[:18], margins[:18] > 0))
    assert (by_sex["ci_low"] < by_sex["mean"]).all() and (by_sex["mean"] < by_sex["ci_high"]).all()


def test_each_interval_is_for_a_metric_of_the_table():
    assert set(intervals.INTERVALS) <= {metric.name for metric in metrics.METRIC_TABLE}


def test_a_new_kind_of_target_has_the_metrics_of_its_base_and_its_own(monkeypatch):
    class Ordinal(ManyClasses):
        pass

    def steps_off(answers):
        return answers.mean(np.abs(answers.errors))

    add_row(monkeypatch, Metric("steps", "Steps off", "", {Ordinal: steps_off}, scale=1, range=(0, np.inf)))
    target = Ordinal(("AD", "MCI", "HC"))
    queries = pd.DataFrame({"corpus": "c", "id": list("abc"), "participant": list("abc"), "label": target.labels})
    predictions = queries.assign(method="m", seed=0, predicted="AD", **dict.fromkeys(target.score_columns, 0.0))
    ((_, sample),) = samples(predictions, queries.assign(overlap=False, visit=None, visit_order=None), target)
    means = pd.DataFrame(sample.metrics()).query("method == 'm'")
    assert means["metric"].tolist() == ["accuracy", "balanced_accuracy", "macro_f1", "auroc", "steps"]
    assert means["mean"].iloc[-1] == 1
    assert "steps" not in [metric.name for metric in metrics.metrics_of(ManyClasses)]


@pytest.mark.parametrize("target", [Classes(("a", "b")), Classes(("a", "b", "c")), Quantity("mmse")])
def test_a_target_names_only_metrics_that_it_has(target):
    names = {metric.name for metric in metrics.metrics_of(type(target))}
    assert {target.swept_metric, *target.deciding_metrics, *target.subgroup_metrics} <= names
    assert set(target.main_metrics) <= {name for name in names if metrics.metric_named(name).is_compared}
    assert target.ranking_metric in metrics.chance_levels(target)


def test_the_distributions_are_those_of_scipy_stats():
    assert pytest.approx(stats.norm.ppf(0.975), rel=1e-15) == intervals.Z
    assert p_of(2.4) == pytest.approx(2 * stats.norm.sf(2.4)) and z_of(0.01) == pytest.approx(stats.norm.isf(0.005))


def test_planning_and_the_report_import_nothing_heavy_that_they_can_do_without():
    program = """
import sys
import da4icl.evaluation.design
assert not {"pandas", "scipy", "sklearn"} & set(sys.modules)
import da4icl.report.writing
assert not {"scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
