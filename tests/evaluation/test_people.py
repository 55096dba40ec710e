"""A person counts once, and the run says where that shapes the numbers."""

import re
from dataclasses import replace

import pandas as pd
from helpers import transcripts
from studies import make_cohort, make_study, read_results, run_here, write_corpus, write_table

from da4icl.commands.check import check
from da4icl.config.loading import load_settings

LONG = {"shortest": 40, "longest": 60}


def test_copies_of_a_query_change_no_test_and_narrow_no_interval(llama):
    queries, found = transcripts("queries", 20, **LONG), []
    make_study(llama, methods=["tfidf", {"use": "imported", "path": "other.csv"}], seeds=1)
    for copies in (1, 4):
        many = [replace(t, id=f"{t.id}c{n}", text=f"{t.text} {'um ' * n}") for t in queries for n in range(copies)]
        write_corpus("test.csv", many)
        write_table("other.csv", [("id", "predicted"), *((t.id, t.label if t.id > "q03" else "AD") for t in many)])
        run_here()
        metrics = read_results("metrics").query("method == 'imported' and subset == 'all'").set_index("metric")
        found.append(metrics.loc["balanced_accuracy"])
    assert [(row["n"], row["n_participants"]) for row in found] == [(20, 20), (80, 20)]
    columns = ["mean", "ci_low", "ci_high"]
    pd.testing.assert_series_equal(found[0][columns], found[1][columns])
    assert "80 transcripts are near-copies" in check(load_settings())[0]


def test_uneven_folds_are_told_with_their_sizes(llama):
    make_cohort(llama, methods=["tfidf"], folds=5)
    assert "uneven" not in check(load_settings())[0]
    rows = [(t.id, t.label, "one" if n < 81 else t.id, t.text) for n, t in enumerate(transcripts("s", 108, **LONG))]
    write_table("train.csv", [("id", "label", "participant", "text"), *rows])
    report = check(load_settings())[0]
    assert re.search(r"the folds are uneven, with 8\d, \d, \d, \d, \d transcripts", report), report
    assert "One person has 81" in report


def test_one_participants_number_in_two_corpora_is_refused(llama):
    make_study(llama, methods=["tfidf"])
    write_corpus("train.csv", [replace(t, id=f"{n:03d}-0") for n, t in enumerate(transcripts("support", 12, **LONG))])
    write_corpus("test.csv", [replace(t, id=f"{11 + n:03d}-2") for n, t in enumerate(transcripts("q", 4, **LONG))])
    report, can_run = check(load_settings())
    assert not can_run and "train/011-0 and test/011-2 are visits of one person" in report
