"""A study of plain texts: from a table as the hub gives it to a report."""

import html
import json
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import sentence
from studies import configure, invoke, read_results, run_here

import da4icl
from da4icl.commands.check import Preview
from da4icl.commands.explain import explain
from da4icl.config.loading import load_settings
from da4icl.corpus.standalone import read_texts
from da4icl.errors import StudyError
from da4icl.settings import Reading

# Each of these would be changed or refused as speech.
ODD = [
    "Great!  I'd BUY it (again) [sic]",
    "N/A",
    "text",
    "INV: what do you see?\n\tPAR: a boy",
    "notes/a.txt",
    "a &amp; b &amp; c | d | e",
]
CLINICAL = r"(?i)particip|transcript|people|person|patient|speech|clinic|diagnosis|cohort|mmse|\bhear"


def texts(name, count):
    """Positive texts begin with a word that tells so, in either case."""
    labels = ["negative", "positive"] * (count // 2)
    starts = [["Lovely " * 3, "lovely " * 3][n % 4 == 1] * (label == "positive") for n, label in enumerate(labels)]
    return pd.DataFrame({"text": [start + sentence(f"{name}{n}") for n, start in enumerate(starts)], "label": labels})


def init(train, test=None, suffix="csv"):
    for name, table in {"train": train, "test": test}.items():
        if table is not None and suffix == "csv":
            table.to_csv(f"{name}.csv", index=False)
        elif table is not None:
            table.to_json(f"{name}.{suffix}", orient="records", lines=True)
    return invoke(
        "init", ".", "--dataset", f"train.{suffix}", *["--test", f"test.{suffix}"] * (test is not None)
    ).output


def preview():
    return Preview(load_settings({"methods": ["tfidf"]}))


def test_from_two_tables_to_a_report_that_speaks_of_texts(llama):
    train, test = texts("train", 20), texts("test", 16)
    test.loc[0, "text"] = train["text"][0].upper()
    assert "The positive class is positive" in init(train, test)
    configure(model={"name": str(llama), "threads": 1}, seeds=2)
    run_here()

    study = da4icl.load()
    rows = study.predictions.query("method == 'tfidf' and seed == 0")
    assert list(test["label"][rows["id"].astype(int)]) == list(rows["label"])
    assert read_results("overlap")["id"].tolist() == ["0"]
    assert study.predictions.query("method == 'da4icl-calibrated'")["threshold"].notna().all()
    assert read_results("words").query("corpus == 'test'")["word"].iloc[0] == "lovely"
    assert read_results("measure_effects").empty and not Path("results/people.html").exists()

    page = re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", Path("results/report.html").read_text())
    summary = Path("results/summary.txt").read_text()
    assert re.findall(CLINICAL, html.unescape(page) + summary + invoke("explain", "3").output) == []
    aurocs = study.metrics.query("subset == 'disjoint' and metric == 'auroc'").set_index("method")["mean"]
    best = aurocs[study.predictions["method"].unique()].idxmax()
    assert best not in study.predictions["method"].unique()[:3] and f"\n  {best} " in summary and "15 texts" in summary
    assert len([path for path in Path("results").rglob("[!.]*") if path.is_file()]) < 65

    assert test["text"][3] in explain("3")["prompt"]
    pd.DataFrame({"text": ["Lovely", test["text"][5]]}).to_csv("new.csv", index=False)
    new = da4icl.predict("new.csv", method="tfidf")
    assert list(new["predicted"]) == ["positive", "positive"]
    assert new["margin"][1] == pytest.approx(rows.set_index("id")["margin"]["5"])


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_texts_stay_as_they_are_and_other_columns_mean_nothing(suffix):
    table = texts("train", 20).assign(age="20s", subject=list("abcd") * 5, visit=[1, 2] * 10)
    table.loc[: len(ODD) - 1, "text"] = ODD
    init(table, suffix=suffix)
    read = preview()
    assert not (read.findings.errors or read.findings.warnings or read.findings.notes) and read.settings.folds == 5
    assert {int(row["id"]): row["text"] for row in read.rows} == table["text"].to_dict()


def test_a_folder_of_text_files_stays_as_it_is_too():
    for number, (text, label) in enumerate(texts("train", 20).to_numpy()):
        Path("data", label).mkdir(parents=True, exist_ok=True)
        Path("data", label, f"{number}-1.txt").write_text(f"INV: {text}\n")
    labels = [{"name": "positive"}, {"name": "negative"}]
    configure(corpora=[{"name": "all", "path": "data"}], folds=2, cleaning="none", labels=labels)
    rows = preview().rows
    assert {row["text"] for row in rows} == set("INV: " + texts("train", 20)["text"])
    assert all(row["participant"] == row["id"] for row in rows)
    configure(drop_phrases=["INV"])
    assert "need `cleaning: speech`" in preview().findings.errors[0]


@pytest.mark.parametrize(
    ("negative", "positive"),
    [(0, 1), (-1, 1), (False, True), ("ham", "spam"), ("No", "Yes"), ("non-toxic", "toxic"), ("neg", "pos")],
)
def test_the_obvious_class_is_the_positive_one(negative, positive):
    printed = init(texts("train", 20).assign(label=[negative, positive] * 10))
    assert load_settings().label_names == (str(positive), str(negative))
    assert ("only numbers" in printed) == (type(positive) is int) and not preview().findings.errors


def test_the_hubs_names_for_its_codes_are_used():
    table = texts("train", 20).rename(columns={"text": "sentence"}).assign(label=[0, 1] * 10)
    info = {"info": {"features": {"label": {"names": ["fake", "real"], "_type": "ClassLabel"}}}}
    pq.write_table(pa.table(table).replace_schema_metadata({"huggingface": json.dumps(info)}), "train.parquet")
    invoke("init", ".", "--dataset", "train.parquet")
    assert load_settings().label_names == ("real", "fake")
    assert {row["id"]: row["label"] for row in preview().rows}["1"] == "real"

    Path("config.yaml").unlink()
    init(table.assign(label_text=["sports", "world"] * 10))
    assert {row["id"]: row["label"] for row in preview().rows}["1"] == "world"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda train, test: (train.rename(columns={"text": "x"}), test), "train.csv: no column 'text' among x, label"),
        (lambda train, test: (train.assign(label="a"), test), "has 1 different values"),
        (lambda train, test: (train, test.assign(label=-1)), "test.csv: every label is -1"),
    ],
)
def test_a_table_that_cannot_be_a_study_makes_none(change, message):
    with pytest.raises(StudyError, match=message):
        init(*change(texts("train", 20), texts("test", 4)))
    assert not Path("config.yaml").exists()


def test_an_empty_text_is_named():
    table = texts("train", 20)
    table.loc[3, "text"] = ""
    init(table)
    assert "train.csv:5: the text is empty" in preview().findings.errors[0]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_an_empty_row_shifts_no_id(suffix):
    table = pd.DataFrame({"text": ["first", "", "third"]})
    getattr(table, f"to_{suffix}".replace("xlsx", "excel"))(f"new.{suffix}", index=False)
    records, findings = read_texts([Path(f"new.{suffix}")], Reading(cleaning="none"))
    assert {record.id: record.text for record in records} == {"0": "first", "2": "third"}
    assert "the text is empty" in findings.errors[0]


def test_texts_with_a_participant_column_are_counted_by_participant():
    init(texts("train", 40).assign(participant=[f"p{n % 20}" for n in range(40)]))
    run_here(methods=[{"use": "tfidf", "min_people": 5}], seeds=1)
    invoke("export", "shared")
    assert "40 texts of 20 participants" in Path("results/summary.txt").read_text()
    assert "intervals are over participants" in Path("results/methods.txt").read_text()
    card = Path("shared/README.md").read_text()
    assert "folds: 20 participants" in card and not re.search("diagnos|transcri|another task", card)


def test_an_estimator_takes_texts_as_they_are():
    table = texts("train", 20).set_axis([f"doc{n // 2}_{n % 2}" for n in range(20)])
    table.iloc[: len(ODD), 0] = ODD
    classifier = da4icl.Classifier({"use": "tfidf", "calibrate": True}, config={"cleaning": "none"})
    assert list(classifier.fit(table["text"], table["label"]).predict(["LOVELY", ":-("])) == ["positive", "negative"]
