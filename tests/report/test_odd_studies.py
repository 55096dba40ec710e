"""A study of any odd shape still ends on a report, and that holds no number which is not one."""

import re
from pathlib import Path

import pytest
from clinic import make_clinic, people
from studies import run_here

TWO = [{"name": "AD"}, {"name": "HC"}]
CLASSES = ("AD", "HC")
REDRAWN = {"folds": 2, "redraw_folds": True, "seeds": 2}
SAME_TEXTS = people("queries", 6, CLASSES).assign(text="well the boy is there")


@pytest.mark.parametrize(
    ("support", "queries", "config"),
    [
        (4, people("queries", 1, CLASSES), {"folds": 2}),
        (8, people("queries", 2, CLASSES), REDRAWN),
        (8, people("queries", 5, ("AD",)), {"report": {"details": False}}),
        (8, people("queries", 5, CLASSES).assign(label=None), {}),
        (8, SAME_TEXTS, {}),
        (8, people("queries", 6, CLASSES).assign(participant="one"), {}),
        (8, people("queries", 6, CLASSES)[["id", "label", "text"]], REDRAWN),
        (8, SAME_TEXTS.assign(mmse=25), REDRAWN | {"target": "mmse"}),
        (8, people("queries", 1, CLASSES), {"target": "mmse"}),
    ],
    ids=[
        "one query",
        "two",
        "one class",
        "no label",
        "one text",
        "one person",
        "no covariate",
        "one value",
        "one number",
    ],
)
def test_the_page_and_the_summary_are_written(support, queries, config):
    make_clinic("no model is needed", labels=TWO, methods=["tfidf", "measures"], **config)
    people("support", support, CLASSES).to_csv("train.csv", index=False)
    queries.to_csv("test.csv", index=False)
    run_here()
    page = Path("results/report.html").read_text().partition("<body>")[2].partition('id="config"')[0]
    words = re.sub(r"<[^>]+>", " ", page) + Path("results/summary.txt").read_text()
    assert "Limitations" in words and not re.findall(r".{0,60}\b(?:nan|inf|None|NaN)\b(?! of the checks).{0,30}", words)
