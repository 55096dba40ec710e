"""Work that a run leaves out: passes that no result needs, and libraries that a job does not use."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from helpers import transcripts
from studies import command, configure, counting_tokens, make_cohort, plan_of, predictions_of, run_here, write_corpus

import da4icl
from da4icl.commands.explain import explain
from da4icl.errors import StudyError
from da4icl.pipeline.storage import state_files

RECIPE = {"name": "recipe", "use": "blend", "of": ["probe", "tfidf"], "calibrate": True}
WITH_NEW = [{"name": "train", "path": "train.csv"}, {"name": "test", "path": "new.csv"}]


def test_only_predict_extracts_the_whole_support_sets_vectors_and_it_needs_no_memo(llama):
    make_cohort(llama, methods=["da4icl"])
    run_here()
    (extraction,) = plan_of().parts["da4icl"][0]["extract_vectors"]
    assert {index.params["fold"] for index in extraction.parents()["sub"]} == {0, 1, 2}
    assert len(state_files.read_vectors(extraction.folder / "vectors.h5").rows) <= 3 * 16
    assert Path("results/figures/figure_7.png").exists() and explain("s00")["demos"]

    # A file in the memo's place can be neither read nor written, whoever the user is.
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
    stages = {artifact.stage for artifact in plan_of(model={"dtype": "bfloat16"}).nodes}
    assert ("noise" in stages) == has_noise


def test_folds_that_cannot_be_drawn_are_reported_with_all_other_problems():
    make_cohort("no model is needed", 4, methods=["tfidf"])
    configure(covariates=["age"], methods=["tfidf", {"use": "imported", "path": "absent.csv"}])
    with pytest.raises(StudyError, match=r"(?s)3 folds need 3 different people.*absent\.csv"):
        run_here("validate")


def test_the_light_jobs_import_neither_pandas_nor_scikit_learn():
    make_cohort("no model is needed", methods=["tfidf"])
    run_here("score")
    Path("artifacts/gate").touch()
    plan = plan_of()
    shutil.rmtree(plan.validate.folder)
    (answers,) = (artifact.folder / "node.json" for artifact in plan.nodes if artifact.stage == "infer")
    command("da4icl", "run", answers, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert plan.validate.is_done and answers.exists()
    imported = Counter(re.findall(r"\| +([\w.]+)$", Path("logs/snakemake.log").read_text(), re.MULTILINE))
    assert {"snakemake.workflow", "da4icl.checks.inspection", "da4icl.pipeline.stages.scoring.infer"} <= set(imported)
    assert imported["sklearn"] == 0 and imported["pandas.core.frame"] <= 1  # by Snakemake itself
