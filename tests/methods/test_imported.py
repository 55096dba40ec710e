"""Other systems' tables, and users' files named from their home folder."""

from pathlib import Path

import pytest
from studies import ROOT, make_study, predictions_of, write_table

from da4icl.commands.check import check
from da4icl.config.loading import load_settings

CHANCES = {"q00": 0.9, "q01": 0.4, "q02": 0.51, "q03": 0}


def test_probabilities_are_cut_at_a_half_and_refused_as_margins(llama):
    make_study(llama, methods=[{"use": "imported", "path": "other.csv"}], seeds=1)
    write_table("other.csv", [("id", "margin"), *CHANCES.items()])
    report, can_run = check(load_settings())
    assert not can_run and "name the column `probability`" in report
    write_table("other.csv", [("id", "margin"), *((id_, 100 * chance) for id_, chance in CHANCES.items())])
    assert "every `margin` lies from 0 to 100" in check(load_settings())[0]
    write_table("other.csv", [("id", "probability"), *CHANCES.items()])
    assert "Warnings" not in check(load_settings())[0]
    assert list(predictions_of()["predicted"]) == ["AD", "HC", "AD", "HC"]


@pytest.mark.parametrize(("method", "message"), [(None, "several methods: a, b"), ("c", "no row is of the method 'c'")])
def test_a_table_of_several_methods_needs_one_named(llama, method, message):
    make_study(llama, methods=[{"use": "imported", "path": "other.csv", "method": method}])
    write_table("other.csv", [("id", "method", "predicted"), *((id_, m, "AD") for id_ in CHANCES for m in "ab")])
    assert message in check(load_settings())[0]


def test_a_retrieval_may_lie_in_the_home_folder(llama, monkeypatch):
    Path("home").mkdir()
    Path("home/r.py").write_bytes((ROOT / "examples/own_retrieval.py").read_bytes())
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    methods = [{"name": n, "use": "icl-random", "retrieval": f"{n}/r.py:shared_words"} for n in ("~", "home")]
    make_study(llama, methods=methods, seeds=1)
    margins = predictions_of().groupby("method")["margin"].apply(list)
    assert margins["~"] == margins["home"]
