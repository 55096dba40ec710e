"""Each sentence is true of the results that it is about, and the headline leaves out what was trained on."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import sentence
from sklearn.metrics import balanced_accuracy_score
from studies import configure, invoke, run_here


def cohort(name, size):
    ids = [f"{name}{chr(97 + number // 26)}{chr(97 + number % 26)}" for number in range(size)]
    texts = [sentence(id_, 20, 30) for id_ in ids]
    return pd.DataFrame({"id": ids, "label": ["AD", "HC"] * (size // 2), "text": texts})


def right_margins(table):
    return np.where(table["label"] == "AD", 1, -1) + np.linspace(0, 0.1, len(table))


def run(corpora, scores, **config):
    """Runs a study of these tables and imported scores. The first corpus is the support set."""
    for name, table in (corpora | scores).items():
        table.to_csv(f"{name}.csv", index=False)
    methods = [{"name": name, "use": "imported", "path": f"{name}.csv"} for name in scores]
    entries = [{"name": name, "path": f"{name}.csv"} for name in corpora]
    configure(**{"corpora": entries, "support": next(iter(corpora)), "methods": methods, "seeds": 3} | config)
    run_here()


def text_of(name):
    text = re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", Path("results", name).read_text())
    return " ".join(html.unescape(text).split())


def test_the_figure_without_the_overlap_leads_everywhere():
    train, new = cohort("t", 24), cohort("n", 16)
    test = pd.concat([train.assign(id=train["id"] + "x"), new], ignore_index=True)
    margins = right_margins(test) * np.where(test.index < 34, 1, -1)
    run({"train": train, "test": test}, {"mine": test[["id"]].assign(margin=margins)})
    said = np.where(margins > 0, "AD", "HC")
    whole, clean = (f"{100 * balanced_accuracy_score(test['label'][n:], said[n:]):.1f}" for n in (0, 24))
    assert (whole, clean) == ("85.0", "62.5")
    for text in (text_of("summary.txt"), text_of("report.html").partition("Click a title")[0]):
        assert f"balanced accuracy of {clean}%" in text and whole not in text
        assert "leaves out 24 of the 40 transcripts" in text
    assert "right for 5 of 8 AD and 5 of 8 HC" in text_of("summary.txt")
    assert '"Participants, n",8,8' in text_of("tables/participants_test.csv")
    assert whole in text_of("tables/results_test.csv") and "can be too high" in text_of("tables/results_test.csv")

    run_here(seeds=2)
    listed, compared = invoke("runs").output, invoke("compare").output
    assert f"on test (disjoint): mine {clean}" in listed and whole not in listed
    assert "16 transcripts" in compared and clean in compared and whole not in compared


def test_a_corpus_that_overlaps_wholly_has_no_headline():
    train = cohort("t", 12)
    run({"train": train, "test": train}, {}, methods=["tfidf"])
    run_here(seeds=2)
    opening = text_of("report.html").partition("Click a title")[0]
    assert "On test, there is no result" in text_of("summary.txt") and "On test, there is no result" in opening
    assert "No result on test" in invoke("runs").output
    for text in (text_of("summary.txt"), opening, invoke("runs").output, invoke("compare").output):
        assert "100.0" not in text
    assert "100.0" in text_of("tables/results_test.csv")


def test_swapped_labels_and_a_threshold_that_was_never_fitted():
    corpora = {name: cohort(name, 24) for name in ("home", "swapped", "shifted")}
    everyone = pd.concat(corpora.values())
    margins = right_margins(everyone) * np.repeat([1, -1, 1], 24) + np.repeat([0, 0, 5], 24)
    run(corpora, {"mine": everyone[["id"]].assign(margin=margins)})
    summary, page = text_of("summary.txt"), text_of("report.html")
    assert "On swapped, the method “mine” does worse than chance" in summary and "no labels are swapped" in summary
    assert "None of the checks" not in page
    assert "`calibrate: true` fits a threshold" in summary and "does not carry over" not in summary + page
    assert "the methods learned from" not in page

    run_here(calibrate=True)
    assert "the threshold does not carry over from home" in text_of("summary.txt")


def test_estimates_that_rank_well_on_another_scale():
    home = cohort("h", 30).assign(mmse=15 + np.arange(30) / 2)
    noise = np.random.default_rng(0).normal(size=30)
    estimates = {"far": 4 * home["mmse"] + noise, "nearer": home["mmse"] + 20 + noise, "good": home["mmse"] + noise}
    scores = {name: home[["id"]].assign(predicted=values) for name, values in estimates.items()}
    run({"home": home}, scores, target="mmse", folds=2, comparisons=[["far", "good"], ["nearer", "far"]])
    summary, page, methods = map(text_of, ("summary.txt", "report.html", "methods.txt"))
    assert "The method “far” does worse than guessing" in summary and "“far” estimates" not in summary + page
    assert re.search(r"far minus nearer [^a-z]*to[^a-z]* worse", page)

    # Imported scores were not cross-validated here, and one table is no mean over three seeds.
    assert "cross-valid" not in summary.partition("Results for")[2].partition("Method")[0]
    assert "We cross-validated the baselines in" in methods and "For the baselines, each transcript" in page
    assert "Scores were imported for far, nearer and good" in methods and "means over" not in methods + page

    run_here(comparisons=[["good", "far"]])
    assert "The method “good” estimates MMSE" in text_of("summary.txt")


def test_each_method_is_said_to_be_a_mean_over_its_own_repeats():
    methods = ["tfidf", {"name": "once", "use": "measures", "seeds": 1}]
    run({"home": cohort("h", 12)}, {}, methods=methods, folds=2, redraw_folds=True)
    assert pd.read_csv("results/predictions.csv").groupby("method")["seed"].nunique().to_dict() == {
        "tfidf": 3,
        "once": 1,
    }
    assert "means over 3 repeats for tfidf; from a single run for once." in text_of("methods.txt")
    assert "means over 3 repeats for tfidf; from a single run for once." in text_of("report.html")


@pytest.mark.parametrize("is_named", [True, False])
def test_folds_are_said_to_keep_a_person_together_only_where_people_are_known(is_named):
    home = cohort("h", 12)
    run({"home": home.assign(participant=home["id"]) if is_named else home}, {}, methods=["tfidf"], folds=2)
    methods = text_of("methods.txt")
    assert ("Each participant's transcripts" in methods) == ("of 12 participants" in methods) == is_named
    assert ("each transcript was taken to be from a different person" in methods) != is_named
    assert ("only on other people" in text_of("report.html")) == is_named
