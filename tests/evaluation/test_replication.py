"""The analysis of benchmarks/replication_report.py, against scikit-learn and simulation."""

import runpy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from studies import ROOT

SCRIPT = runpy.run_path(str(ROOT / "benchmarks/replication_report.py"))
SEEDS = 5


def studies(draw):
    """Two studies of one task, on 40 queries and on 24 of those. The second method's seeds differ in quality."""
    is_positive = np.arange(40) % 2 == 0
    fixed, own = draw.normal(size=(2, 40))
    margins = {"fixed": [fixed + is_positive] * SEEDS}
    margins["drawn"] = [(own + fixed + draw.normal(0.5, 0.6) * is_positive).round(1) for _ in range(SEEDS)]
    rows = pd.concat(
        pd.DataFrame({"method": name, "seed": seed, "id": range(40), "is_positive": is_positive, "margin": values})
        for name, by_seed in margins.items()
        for seed, values in enumerate(by_seed)
    )
    return [SCRIPT["Study"]("task", rows), SCRIPT["Study"]("task", rows[rows["id"] < 24])]


def test_the_mean_difference_is_that_of_aurocs_and_its_error_is_its_spread():
    draw = np.random.default_rng(0)
    sample = studies(draw)
    areas = [
        study.predictions.groupby(["method", "seed"]).apply(lambda rows: roc_auc_score(rows.is_positive, rows.margin))
        for study in sample
    ]
    expected = np.mean([area["fixed"].mean() - area["drawn"].mean() for area in areas])
    assert SCRIPT["mean_difference"](sample, "fixed", "drawn").value == pytest.approx(expected)

    values, errors, _ = np.array([SCRIPT["mean_difference"](studies(draw), "fixed", "drawn") for _ in range(80)]).T
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.2)
