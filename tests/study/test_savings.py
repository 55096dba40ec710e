"""Work that a run leaves out, since no result needs it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import transcripts
from studies import configure, counting_tokens, jobs_named, make_cohort, predictions_of, run_here, write_corpus

import da4icl
from da4icl.commands.explain import explain
from da4icl.errors import StudyError
from da4icl.study.artifacts import read_vectors

RECIPE = {"name": "recipe", "use": "blend", "of": ["probe", "tfidf"], "calibrate": True}
WITH_NEW = [{"name": "train", "path": "train.csv"}, {"name": "test", "path": "new.csv"}]


def test_only_predict_extracts_the_whole_support_sets_vectors_and_it_needs_no_cache(llama):
    make_cohort(llama, methods=["da4icl"])
    run_here()
    assert len(read_vectors(jobs_named("extract_vectors")[0].artifact.file("vectors.h5"))) <= 3 * 16
    assert Path("results/figures/figure_7.png").exists() and explain("s00")["demos"]

    # A file in the cache's place can be neither read nor written, whoever the user is.
    shutil.rmtree("artifacts/memo")
    Path("artifacts/memo").touch()
    write_corpus("new.csv", transcripts("fresh", 2))
    with counting_tokens() as tokens:
        predicted = da4icl.predict("new.csv")
    assert sum(tokens) > 0

    shutil.rmtree("artifacts")
    as_queries = predictions_of(corpora=WITH_NEW, folds=None)
    pd.testing.assert_series_equal(predicted["margin"], as_queries["margin"], atol=1e-4)


@pytest.mark.parametrize(
    ("methods", "has_noise"),
    [([RECIPE], False), (["icl-zero", "icl-ensemble", "lora-cls"], False), (["icl-dcr"], True), (["da4icl"], True)],
)
def test_noise_is_measured_only_for_logits_after_demos(llama, methods, has_noise):
    make_cohort(llama, methods=methods)
    assert bool(jobs_named("noise", model={"dtype": "bfloat16"})) == has_noise


def test_folds_that_cannot_be_drawn_are_reported_with_all_other_problems():
    make_cohort("no model is needed", 4, methods=["tfidf"])
    configure(covariates=["age"], methods=["tfidf", {"use": "imported", "path": "absent.csv"}])
    with pytest.raises(StudyError, match=r"(?s)3 folds need 3 different people.*absent\.csv"):
        run_here("validate")
