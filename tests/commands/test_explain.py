"""`explain` puts a person beside the others, as pandas does from the study's own input and result files."""

import json
from pathlib import Path

import pandas as pd
import pytest
from clinic import make_clinic, people, run_without_pages
from studies import invoke, read_results

from da4icl.commands.explain import explain
from da4icl.commands.explain_output import explanation_lines

NO_MODEL = "no model is needed"
CALIBRATED = {"use": "tfidf", "calibrate": True}


def printed(explained):
    return "\n".join(explanation_lines(explained))


def figures_of(explained):
    return {figure["name"]: figure for figure in explained["person"]["figures"]}


def assert_ranges(figure, values, groups):
    """`values` and `groups` are the other people's."""
    table = values.groupby(groups).agg(n="count", low="min", median="median", high="max")
    assert figure["ranges"] == {name: pytest.approx(dict(row)) for name, row in table.iterrows()}


def test_two_classes_with_visits_and_one_score_in_every_repeat():
    support, _ = make_clinic(NO_MODEL, 36, 0, methods=[CALIBRATED], ignore_labels=["MCI"], redraw_folds=True, seeds=2)
    support["participant"] = support["id"].replace("s03", "s00")
    support.assign(visit=(support["id"] == "s03") + 1).to_csv("train.csv", index=False)
    run_without_pages()
    others = support.query("participant != 's00' and label != 'MCI'").set_index("id")
    rows = read_results("predictions").set_index("id")
    scores = (rows["margin"] - rows["threshold"]).groupby("id").mean()
    assert read_results("scores").set_index("id")["score"].to_dict() == scores.round(4).to_dict()
    for seed in (0, 1):
        explained = json.loads(invoke("explain", "s00", "--json", "--seed", seed).stdout)
        figures = figures_of(explained)
        assert figures["Score for AD"]["value"] == pytest.approx(scores["s00"]) and "Score for HC" not in figures
        assert_ranges(figures["Score for AD"], scores[others.index], others["label"])
        assert explained["margin"] == pytest.approx(rows.query(f"seed == {seed}")["margin"]["s00"])
        (visit,) = explained["person"]["other_visits"]
        assert (visit["id"], visit["visit"], visit["predicted"]) == ("s03", "2", rows["predicted"]["s03"].mode()[0])
        assert visit["scores"] == {"Score for AD": pytest.approx(scores["s03"])}

    assert_ranges(figures["mmse"], others["mmse"], others["label"])
    assert_ranges(figures["words"], others["text"].str.split().str.len(), others["label"])
    sexes = others["sex"][others["label"] == "HC"]
    assert figures["sex"]["ranges"]["HC"] == {"n": 12, "same": (sexes == support["sex"][0]).sum()}
    assert "seconds" not in figures

    text = " ".join(invoke("explain", "s00").stdout.split())
    assert f"MMSE {support['mmse'][0]} 18 (17 to 19) 28 (27 to 29) AD" in text
    assert "Other visits of s00" in text and "train/s03 2 AD AD" in text


def test_three_classes_an_unlabelled_corpus_and_a_visit_in_the_support_set():
    support, queries = make_clinic(NO_MODEL, methods=["tfidf"])
    support.assign(participant=support["id"]).to_csv("train.csv", index=False)
    queries.assign(participant=queries["id"].replace("q01", "s01")).to_csv("test.csv", index=False)
    run_without_pages()
    explained = explain("q01")
    row = read_results("predictions").set_index("id").loc["q01"]
    assert explained["person"]["groups"] == {"AD": 2, "MCI": 1, "HC": 2}
    score = max(row["score_AD"], row["score_MCI"]) - row["score_HC"]
    assert figures_of(explained)["Score for AD, MCI"]["value"] == pytest.approx(score)
    assert "train/s01 MCI not scored" in " ".join(printed(explained).split())

    queries.drop(columns="label").to_csv("test.csv", index=False)
    run_without_pages()
    explained = explain("q01")
    assert explained["person"]["compared_with"] == "train" and not figures_of(explained)["Score for AD, MCI"]["ranges"]
    assert_ranges(figures_of(explained)["education"], support["education"], support["label"])
    assert "Compared with the other people in train" in printed(explained)


def test_a_number_has_bands_for_classes_and_a_run_without_measures_says_so():
    support, _ = make_clinic(NO_MODEL, 25, 0, methods=["tfidf"], target="mmse")
    run_without_pages()
    explained = explain("s00")
    others = support.set_index("id").drop("s00")
    bands = others.groupby("label")["mmse"].transform(lambda band: f"MMSE {band.min()} to {band.max()}")
    estimates = read_results("predictions").set_index("id")["predicted"]
    assert_ranges(figures_of(explained)["Estimated MMSE"], estimates[others.index], bands)
    assert "mmse" not in figures_of(explained) and "words" in figures_of(explained)

    Path("results/measures.csv").unlink()
    text = invoke("explain", "s00").stdout
    assert "Education" in text and "This run has no measures" in text


def test_imported_answers_have_no_score_and_influence_leads_with_the_strongest_sentences():
    _, queries = make_clinic(NO_MODEL, methods=["tfidf", {"use": "imported", "path": "other.csv"}])
    queries.loc[0, "text"] = " ".join(people("long", 12)["text"])
    queries.to_csv("test.csv", index=False)
    queries[["id"]].assign(predicted="HC").to_csv("other.csv", index=False)
    run_without_pages()
    explained = explain("q00", name="imported")
    assert "predicted HC" in printed(explained)
    assert {figure["kind"] for figure in explained["person"]["figures"]} == {"covariate", "measure"}

    explained = explain("q00", name="tfidf", with_influence=True)
    *strongest, rest = printed(explained).partition("The sentences that matter most:\n")[2].splitlines()
    ranked = pd.DataFrame(explained["sentence_influence"]).sort_values("influence", key=abs, ascending=False)
    assert [line.split(None, 1)[1] for line in strongest] == list(ranked["sentence"][:5])
    assert f"None of the other 19 changes it by more than {abs(ranked['influence'].iloc[5]):.4f}" in rest
