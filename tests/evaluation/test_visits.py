"""Follow-up: the order of visits, their agreement and change, and a made-up cohort with converters."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import TELLING, make_clinic
from helpers import sentence
from scipy import stats
from studies import invoke, read_results, run_here

import da4icl
from da4icl.corpus.visits import visit_order
from da4icl.evaluation.visits import agreement

CONVERTERS = ["p10", "p11", "p12"]


def in_order(names, column="visit"):
    rows = [
        {"id": name, "participant": "p", "visit": name if column == "visit" else None}
        for name in sorted(names, reverse=True)
    ]
    order = visit_order(rows)
    return sorted(order, key=order.get)


@pytest.mark.parametrize(
    "names",
    [
        ["1", "2", "10"],
        ["0", "0.5", "1.0"],
        ["sc", "bl", "m06", "m12", "m108"],
        ["Baseline", "6 months", "12 months"],
        ["pre", "post"],
        ["-12", "-6", "0", "6"],
        ["day -14", "day -7", "day 0"],
        ["ses-01", "ses-02"],
        ["baseline", "follow-up", "follow-up 2"],
        ["baseline_arm_1", "year_1_arm_1", "year_2_arm_1"],
        ["2024-12-03", "2025-1-02 00:00:00", "2025-10-01"],
    ],
)
def test_visits_are_put_in_order_of_time(names):
    assert in_order(names) == names


@pytest.mark.parametrize(
    "names",
    [
        ["6 months", "1 year"],
        ["03/12/2024", "01/02/2025"],
        ["12.2024", "01.2025"],
        ["spring", "autumn"],
        ["1.9", "1.10"],
        ["03.25", "01.26"],
        ["t-2", "t-1"],
        ["run-in", "baseline"],
        ["day -7", "baseline"],
        ["", "2"],
    ],
)
def test_an_order_is_never_guessed(names):
    assert in_order(names) == []


def test_an_id_gives_a_visit_only_where_it_names_one():
    assert in_order(["P1_baseline", "P1_v2", "P1_v10"], "id") == ["P1_baseline", "P1_v2", "P1_v10"]
    assert in_order(["001-1", "001-2", "002a", "002b"], "id") == []  # these may be pictures


def test_agreement_is_shrout_and_fleisss_and_its_interval_holds():
    draw = np.random.default_rng(0)
    pairs = draw.normal(size=(12, 1)) + draw.normal([0, 0.4], 0.7, (12, 2))
    people, visits = 2 * pairs.mean(1).var(ddof=1), 12 * pairs.mean(0).var(ddof=1)
    error = np.square(pairs - pairs.mean(1, keepdims=True) - pairs.mean(0) + pairs.mean()).sum() / 11
    assert agreement(pairs).value == pytest.approx((people - error) / (people + error + 2 * (visits - error) / 12))
    intervals = [agreement(draw.normal(size=(20, 1)) + draw.normal(size=(20, 2))) for _ in range(400)]
    assert 0.92 < np.mean([low < 0.5 < high for _, low, high in intervals]) < 0.99


def test_a_cohort_with_converters_shows_them():
    calibrated = {"use": "tfidf", "calibrate": True}
    make_clinic(
        "no model", 3, 0, labels=[{"name": "AD"}, {"name": "HC"}], methods=[calibrated], redraw_folds=True, seeds=2
    )
    rows = []
    for number in range(24):
        person = f"p{number:02}"
        # The later visit has the earlier id.
        for id_, visit in [(f"{person}-y", "baseline"), (f"{person}-x", "month 12")]:
            label = "AD" if number < 10 or (person in CONVERTERS and visit != "baseline") else "HC"
            text = f"{sentence(id_, 8, 12)} {TELLING[label]}."
            rows.append({"id": id_, "participant": person, "visit": visit, "label": label, "text": text})
    pd.DataFrame(rows).to_csv("train.csv", index=False)
    run_here()

    predictions = read_results("predictions")
    scores = (predictions["margin"] - predictions["threshold"]).groupby(predictions["id"]).mean()
    changes = pd.Series(
        {person: scores[f"{person}-x"] - scores[f"{person}-y"] for person in predictions["participant"]}
    )
    visits = read_results("visits")
    assert list(visits) == ["corpus", "method", "participant", "visit", "id", "label", "score", "change"]
    assert visits.set_index("id")["score"].to_dict() == pytest.approx(scores.to_dict(), abs=1e-4)
    assert visits["change"].tolist() == pytest.approx([end for c in changes.sort_index() for end in (0, c)], abs=1e-4)
    assert read_results("measures").set_index("id").loc["p10-x", ["participant", "visit"]].tolist() == [
        "p10",
        "month 12",
    ]

    courses = da4icl.load().table("follow_up_train").set_index("Course")
    assert courses["Participants"].to_dict() == {"AD to AD": 10, "HC to AD": 3, "HC to HC": 11}
    low, high = stats.ttest_1samp(changes[CONVERTERS], 0).confidence_interval()
    assert low > 0 and courses["Change"]["HC to AD"] == f"{changes[CONVERTERS].mean():+.2f} ({low:+.2f} to {high:+.2f})"
    assert read_results("tables/participants_train").iloc[0][["AD", "HC"]].tolist() == [10, 14]
    report, confidential = (Path("results", name).read_text() for name in ("report.html", "people.html"))
    assert "48 transcripts (23 AD, 25 HC) of 24 participants" in report and "ICC(2,1)" in report
    assert all(f">{person}<" in confidential and f">{person}<" not in report for person in CONVERTERS)

    explained = json.loads(invoke("explain", "p10", "--json").stdout)
    assert (explained["id"], explained["score"]) == ("p10-x", pytest.approx(scores["p10-x"]))

    pd.DataFrame([rows[0] | {"visit": None}, *rows[1:]]).to_csv("train.csv", index=False)
    run_here()
    assert "Another 1 had several transcripts in no known order" in Path("results/report.html").read_text()
    assert "the transcripts of p00 have no known order" in Path("results/people.html").read_text()
