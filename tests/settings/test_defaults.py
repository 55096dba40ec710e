"""What a config gets for the settings that it leaves out."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import transcripts
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from studies import invoke, write_corpus

import da4icl
from da4icl.config.loading import parse_settings

X, Y = zip(*((t.text, t.label) for t in transcripts("support", 40)), strict=True)


def test_every_blend_is_calibrated_and_the_papers_methods_are_not():
    blend = {"use": "blend", "of": ["length", "tfidf"], "calibrate": False}
    config = {"calibrate": False, "methods": ["recipe", blend, "da4icl", "icl-dcr", "bert-cls"]}
    assert [method.calibrate for method in parse_settings(config).methods] == [True, True, False, False, False]
    assert not parse_settings({"target": "mmse", "methods": ["recipe"]}).methods[0].calibrate


def test_the_recipe_keeps_its_own_parts_beside_methods_of_their_names():
    recipe, *_ = parse_settings({"methods": ["recipe", "tfidf", {"use": "probe", "layer": 3}]}).methods
    probe, tfidf = recipe.parts
    assert (probe.layer, tfidf.min_people) == ("auto", 5)


def test_min_people_is_scikit_learns_min_df_over_people():
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w[\w']*", min_df=5)
    theirs = make_pipeline(words, LogisticRegression(class_weight="balanced")).fit(X[:32], Y[:32])
    ours = da4icl.Classifier({"use": "tfidf", "min_people": 5})
    assert ours.fit(X[:32], Y[:32]).decision_function(X[32:]) == pytest.approx(theirs.decision_function(X[32:]))
    # Four people with eight visits each share no term among five.
    margins = ours.fit(X[:32], Y[:32], groups=np.arange(32) % 4).decision_function(X[32:])
    assert margins == pytest.approx(np.zeros(8), abs=1e-6)


@pytest.mark.parametrize(
    ("labels", "names_the_picture"),
    [(["AD", "HC"], True), (["control", "dementia"], True), (["MCI", "HC"], False), (["AD", "MCI", "HC"], False)],
)
def test_only_the_papers_classes_get_its_picture(labels, names_the_picture):
    settings = parse_settings({"labels": [{"name": name} for name in labels], "methods": ["lora-gen"]})
    assert ("Cookie Theft" in settings.prompt.system) == names_the_picture
    assert ("cookie jar" in settings.methods[0].system) == names_the_picture
    assert settings.prompt.answer_turn == "assistant"


def test_a_new_cohort_names_no_picture_and_calibrates_all_its_methods():
    write_corpus("cohort.csv", transcripts("support", 12))
    invoke("init", "study", "--cohort", "cohort.csv")
    settings = parse_settings(yaml.safe_load(Path("study/config.yaml").read_text()))
    assert "picture" not in settings.prompt.system and settings.covariates == ("age", "sex", "education")
    assert {method.name: method.calibrate for method in settings.methods} == dict.fromkeys(
        ["recipe", "probe", "tfidf"], True
    )
