"""A small seeded cut of benchmarks/coverage.py: the cells in which fitted models strain the intervals most."""

from importlib import import_module

import pandas as pd
import pytest
from studies import ROOT

from da4icl.evaluation import differences, intervals


@pytest.fixture
def trials(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module("trials")


def mean_rates(trials, cells, cohorts):
    rates = pd.concat([trials.figures_cell(*cell, cohorts) for cell in cells])
    return rates.groupby(["rate", "metric"])["value"].mean()


def test_intervals_cover_and_are_not_vacuous(trials):
    cells = [("12+82", "95%", "5 folds", 1), ("20+20", "75%", "2 folds", 3), ("number", "75%", "5 folds", 1)]
    rates = mean_rates(trials, cells, 40)
    assert (rates["coverage"] >= 0.92).all(), rates
    assert (rates["power"] > 0.5).all() and rates["width"][["balanced_accuracy", "auroc"]].max() < 0.45


def test_at_chance_they_hold_only_because_they_allow_for_the_folds(trials, monkeypatch):
    cells = [("20+20", "chance", "10 folds", 1)]
    rates = mean_rates(trials, cells, 80)
    assert (rates["coverage"] >= 0.92).all() and (rates["false claims"] <= 0.08).all(), rates
    for module in (intervals, differences):
        monkeypatch.setattr(module, "SHARED_TRAINING", 1)
    assert mean_rates(trials, cells, 80)["coverage", "auroc"] < 0.92
