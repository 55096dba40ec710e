"""A number as the target, and the covariates."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clinic import make_clinic, people
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from studies import configure, predictions_of, read_results, run_here

import da4icl
from da4icl.commands.check import check
from da4icl.commands.explain import explain
from da4icl.config.loading import load_settings, parse_settings
from da4icl.errors import StudyError
from da4icl.methods.linear import PENALTIES, _ridge_estimates
from da4icl.methods.task import Prepared, Task, fold_numbers
from da4icl.retrieval import Transcript
from da4icl.study.artifacts import read_states


def best_ridge(features, rows, support):
    """By brute force, over the same inner folds."""
    inner = [Transcript("", r.id, "", value=r.mmse) for r in support.itertuples()]
    folds, models = (
        PredefinedSplit(fold_numbers(inner, (), 5)),
        [make_pipeline(features, Ridge(a, tol=1e-10)) for a in PENALTIES],
    )
    errors = [
        np.square(cross_val_predict(model, rows, support["mmse"], cv=folds) - support["mmse"]).sum() for model in models
    ]
    return models[np.argmin(errors)].fit(rows, support["mmse"])


def test_estimates_are_scikit_learns_ridge_with_the_best_held_out_penalty(llama):
    support, queries = make_clinic(llama, target="MMSE", methods=["tfidf", {"use": "probe", "layer": 2}])
    found = dict(iter(predictions_of().groupby("method")))
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w[\w']*")
    expected = best_ridge(words, support["text"], support).predict(queries["text"])
    assert found["tfidf"]["predicted"].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert found["tfidf"]["label"].tolist() == queries["mmse"].tolist()
    states = read_states(next(Path("artifacts/embed").glob("*/states.h5")))
    rows, new = (
        np.array([states[c, id_][2] for id_ in own["id"]], float)
        for c, own in {"train": support, "test": queries}.items()
    )
    expected = best_ridge(StandardScaler(), rows, support).predict(new)
    assert found["probe"]["predicted"].to_numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.figures
def test_every_method_that_can_estimates_without_seeing_the_truth(llama, encoder):
    bert = {"use": "bert-pool", "encoder": str(encoder), "learning_rate": 0.003, "epochs": 12}
    recipe = {"name": "recipe", "use": "blend", "of": ["probe", "tfidf", "covariates"], "calibrate": True}
    methods = [recipe, "probe", bert, {"use": "imported", "path": "other.csv"}]
    _, queries = make_clinic(llama, 30, 9, target="mmse", covariates=["mmse", "age"], methods=methods)
    queries[["id"]].assign(predicted=queries["mmse"] + 1).to_csv("other.csv", index=False)
    run_here()
    before, baselines = read_results("predictions"), read_results("baselines")
    rmse = read_results("metrics").query("metric == 'rmse' and subset == 'all'").set_index("method")["mean"]
    assert (
        rmse["imported"] == 1 and rmse[["recipe", "probe", "bert-pool"]].max() < 0.7 * rmse["mean"] < rmse["covariates"]
    )
    assert "mmse is the target, and so is left out of the covariates" in Path("results/people.html").read_text()
    assert not Path("results/figures/estimates.png").exists()  # a third of nine people would show their values

    Path("new").mkdir()
    Path("new/q00.txt").write_text(queries["text"][0])
    queries[:1].drop(columns="text").to_csv("new/people.csv", index=False)
    told, new = explain("q00", name="recipe"), da4icl.predict("new").iloc[0]
    assert (told["label"], told["predicted"]) == (queries["mmse"][0], pytest.approx(before["predicted"][0]))
    assert new["predicted"] == pytest.approx(before["predicted"][0], abs=1e-3) and "has no" not in new["warning"]
    assert "It has no age" in da4icl.predict(texts={"x": queries["text"][0]})["warning"][0]

    queries.assign(mmse=30 - queries["mmse"], label=np.roll(queries["label"], 1)).to_csv("test.csv", index=False)
    run_here()
    assert read_results("predictions").drop(columns="label").equals(before.drop(columns="label"))
    assert read_results("baselines").drop(columns="label").equals(baselines.drop(columns="label"))


def test_with_folds_fixed_held_out_values_and_covariates_change_nothing_else_in_their_fold(llama):
    support, _ = make_clinic(llama, 24, 0, target="mmse", methods=["tfidf", "covariates"], covariates=["education"])
    before = predictions_of()
    before[:24][["id", "fold"]].to_csv("folds.csv", index=False)
    configure(fold_file="folds.csv")
    held = support.index[before["fold"][:24] == 0]
    support.loc[held, "mmse"], support.loc[held[1:], "education"] = 3, 35
    support.to_csv("train.csv", index=False)
    is_same = (predictions_of()["predicted"] == before["predicted"]).to_numpy()
    assert np.flatnonzero(is_same).tolist() == [*held, 24 + held[0]]


def test_folds_are_stratified_by_the_value_and_keep_people_together():
    values = np.random.default_rng(0).exponential(size=100)
    folds = np.array(fold_numbers([Transcript("", str(n), "", value=v) for n, v in enumerate(values)], (), 5))
    assert all(np.bincount(folds[tenth]).tolist() == [2] * 5 for tenth in np.argsort(values).reshape(10, 10))
    folds = fold_numbers([Transcript("", str(n), "", group=str(n // 2), value=v) for n, v in enumerate(values)], (), 5)
    assert folds[::2] == folds[1::2]


def test_any_numeric_column_is_a_target_with_no_labels_at_all(llama):
    columns = {"columns": {"memory": "Memory (z)"}, "target": "memory"}
    support, _ = make_clinic(llama, 12, 0, methods=["tfidf"], **columns)
    written = [f"{value / 10 - 2.5:.1f}".replace(".", ",") for value in support["mmse"]]
    support[["id", "text"]].assign(**{"Memory (z)": [*written[:-2], "n/a", "<1"]}).to_csv(
        "train.csv", index=False, sep=";"
    )
    found = predictions_of()
    assert found["label"][:10].tolist() == pytest.approx(support["mmse"][:10] / 10 - 2.5)
    assert found["label"][10:].isna().all() and found["predicted"].notna().all()
    report = check(load_settings())[0]
    assert (
        "2 transcripts have no memory" in report
        and "memory is not a number, and counts as missing, in train.csv:13" in report
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            {"target": "mmse", "methods": ["tfidf", "da4icl", "lora-cls"]},
            "da4icl, lora-cls can only choose among classes",
        ),
        ({"target": "mmse", "methods": [{"use": "blend", "of": ["tfidf", "icl-zero"]}]}, "icl-zero can only choose"),
        ({"target": "moca"}, "target is moca, which no transcript has"),
        ({"target": "site"}, "most of its values are not numbers"),
        ({"covariates": ["dx"]}, "covariates: 'label' is not a measurement"),
        ({"columns": {"lable": "x"}}, "unknown key 'lable'. Did you mean 'label'"),
        ({"covariates": ["weight"], "methods": ["covariates"]}, "has none of the covariates"),
        ({"covariates": [], "comparisons": [["tfidf", "covariates"]]}, "there is no such row"),
        ({"comparisons": ["tfidf", "length"]}, "should be a list of pairs"),
        ({"comparisons": [["tfidf", "lenght"]]}, "Did you mean 'length'"),
        (
            {"methods": [{"use": "covariates", "covariates": ["site"]}]},
            "uses 'site', which the study's `covariates` do not",
        ),
    ],
)
def test_what_cannot_work_is_refused_by_name(llama, config, message):
    make_clinic(llama, 12, 3, **{"methods": ["tfidf"]} | config)
    with pytest.raises(StudyError, match=message):
        run_here()


def test_a_column_is_known_by_its_meaning_or_its_header():
    settings = parse_settings(
        {
            "columns": {"mmse": "MEEM"},
            "target": "meem",
            "covariates": ["Gender", "Years of Education", "APOE"],
            "methods": ["tfidf"],
        }
    )
    assert (settings.quantity, settings.covariate_names) == ("mmse", ("sex", "education", "APOE"))
    assert parse_settings(settings.model_dump(mode="json")).model_dump() == settings.model_dump()


def test_the_covariates_are_a_balanced_logistic_regression_with_gaps_filled_from_the_support_set():
    frames = [
        people(name, size, ("AD", "HC", "HC")).astype({"age": float})
        for name, size in {"support": 30, "queries": 9}.items()
    ]
    for frame in frames:
        frame.loc[::4, "age"], frame.loc[1::5, "site"] = np.nan, np.nan
    support, queries = (
        [
            Transcript(name, r["id"], "", r["label"], covariates=r[["age", "site"]].dropna().to_dict())
            for _, r in frame.iterrows()
        ]
        for name, frame in zip("sq", frames, strict=True)
    )
    sites = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False))
    columns = make_column_transformer((SimpleImputer(strategy="median"), ["age"]), (sites, ["site"]))
    fitted = make_pipeline(columns, StandardScaler(), LogisticRegression(class_weight="balanced"))
    expected = fitted.fit(frames[0], frames[0]["label"] == "AD").decision_function(frames[1])
    ours = parse_settings({"covariates": ["age", "site"], "methods": ["covariates"]}).methods[0]
    assert ours.values(Task(("AD", "HC"), support, queries), Prepared()) == pytest.approx(expected, abs=1e-4)

    ageless = [replace(t, covariates={key: v for key, v in t.covariates.items() if key != "age"}) for t in queries]
    by_site = ours.model_copy(update={"covariates": ("site",)}).values(Task(("AD", "HC"), support, queries), Prepared())
    assert ours.values(Task(("AD", "HC"), support, ageless), Prepared()) == by_site


@pytest.mark.parametrize("as_rows", [np.asarray, csr_matrix])
def test_wide_rows_get_scikit_learns_estimates_for_every_penalty(as_rows):
    draw = np.random.default_rng(0)
    rows, truth = draw.normal(1, 1, (25, 200)), draw.normal(25, 3, 20)
    expected = [Ridge(penalty).fit(rows[:20], truth).predict(rows[20:]) for penalty in PENALTIES]
    assert pytest.approx(np.array(expected)) == _ridge_estimates(as_rows(rows[:20]), truth, as_rows(rows[20:])).T
