"""An invented clinic: three classes, an MMSE and covariates, with words that tell each of them."""

import random
from unittest.mock import patch

import pandas as pd
from helpers import sentence
from studies import make_study, run_here

from da4icl.report import writing

THREE = [
    {"name": "AD", "text": "the mother is drying"},
    {"name": "MCI", "text": "the mother is falling"},
    {"name": "HC", "text": "well"},
]
TELLING = {"AD": "uh uh um uh", "MCI": "stool stool cookie jar", "HC": "window curtain window floor"}


def people(corpus, count, classes=("AD", "MCI", "HC")):
    """Education goes with the class, and age and sex with nothing."""
    draw, rows = random.Random(corpus), []
    for n in range(count):
        label = classes[n % len(classes)]
        rank = list(TELLING).index(label)
        rows.append(
            {"id": f"{corpus[0]}{n:02d}", "label": label, "text": f"{sentence(f'{corpus}{n}', 2, 5)} {TELLING[label]}."}
            | {"age": draw.randint(60, 85), "sex": draw.choice("MF"), "mmse": 17 + 5 * rank + draw.randint(0, 2)}
            | {"education": 3 + 5 * rank + draw.randint(0, 3), "site": draw.choice(["North", "South", "East"])}
        )
    return pd.DataFrame(rows)


def make_clinic(model, n_support=24, n_queries=6, **config):
    """With no queries, it is cross-validated."""
    alone = {"corpora": [{"name": "train", "path": "train.csv"}], "folds": 3} if not n_queries else {}
    make_study(model, **{"labels": THREE, "seeds": 1} | alone | config)
    support, queries = people("support", n_support), people("queries", n_queries)
    support.to_csv("train.csv", index=False)
    queries.to_csv("test.csv", index=False)
    return support, queries


def run_without_pages(**overrides):
    """Like `run_here`, but leaves the pages of results/ blank, which take half of a small study's time."""

    def write_blanks(results, folder, unprintable):
        for name in ("report.html", "summary.txt", "methods.txt"):
            (folder / name).touch()

    with patch.object(writing, "_write_report", write_blanks), patch.object(writing, "_write_people_page"):
        return run_here(**overrides)
