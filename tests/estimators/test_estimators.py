"""The estimators against the workflow, and inside scikit-learn's own tools."""

import gc
import io
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from clinic import make_clinic, people
from helpers import transcripts
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from studies import ROOT, SHORT_LORA_PROMPT, SHORT_PROMPT, counting_tokens, make_study, predictions_of

import da4icl
from da4icl.engine.engine import Engine
from da4icl.engine.passes import BlockStates
from da4icl.fitting import models

X, Y = zip(*((t.text, t.label) for t in transcripts("support", 24)), strict=True)


@pytest.fixture
def loads(monkeypatch):
    """A weak reference to each model that is loaded."""
    references, load = [], models.load_model

    def recording(*start):
        references.append(weakref.ref(model := load(*start)))
        return model

    monkeypatch.setattr(models, "load_model", recording)
    return references


def on(model):
    return {"model": {"name": str(model), "threads": 1}, "prompt": SHORT_PROMPT}


def tables():
    return [pd.read_csv(f"{name}.csv", index_col="id") for name in ("train", "test")]


def test_every_kind_of_method_gives_the_workflows_margins(llama, encoder):
    methods = ["da4icl", "icl-zero", "icl-random", "tv-add", "delta-knn", "tfidf", "recipe"]
    methods += [{"name": "auto", "use": "da4icl", "gamma": "auto", "gamma_candidates": [3], "calibrate": True}]
    methods += [{"name": "spz", "encoder": str(encoder), "epochs": 1}]
    make_study(llama, 16, methods=methods, seeds=1, temperature=0)
    stored, (train, test) = predictions_of(), tables()
    shuffled = train.sample(frac=1, random_state=0)
    for name, rows in stored.groupby("method"):
        fitted = da4icl.Classifier(name, "config.yaml").fit(shuffled["text"], shuffled["label"])
        assert list(fitted.classes_) == ["AD", "HC"]
        assert fitted.decision_function(test["text"]) == pytest.approx(-rows["margin"].to_numpy(), abs=1e-3), name
        assert list(fitted.predict(list(test["text"]))) == list(rows["predicted"])
        if rows["probability"].notna().all():
            assert fitted.predict_proba(test["text"])[:, 0] == pytest.approx(rows["probability"].to_numpy(), abs=1e-3)
    with counting_tokens() as tokens:
        da4icl.Classifier("da4icl", ".", cache=".").fit(train["text"], train["label"]).predict(test["text"])
    assert not tokens


def test_three_classes_and_a_number_are_the_workflows(llama):
    make_clinic(llama, methods=["recipe"])
    stored, (train, test) = predictions_of(), tables()
    fitted = da4icl.Classifier("recipe", ".").fit(train["text"], train["label"])
    assert fitted.decision_function(test["text"]) == pytest.approx(
        stored[["score_AD", "score_HC", "score_MCI"]].to_numpy(), abs=1e-3
    )
    assert fitted.predict_proba(test["text"]).max(1) == pytest.approx(stored["probability"].to_numpy(), abs=1e-3)
    estimates = da4icl.Regressor("recipe", ".").fit(train["text"], train["mmse"]).predict(test["text"])
    assert estimates == pytest.approx(predictions_of(target="mmse")["predicted"].to_numpy(), abs=1e-3)


@pytest.mark.parametrize("names", [("AD", "HC"), (1, 0), (True, False), ("yes", "no"), (2, 7)])
def test_any_two_labels_give_scikit_learns_own_scores(names):
    y = [names[label == "HC"] for label in Y]
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w[\w']*")
    theirs = make_pipeline(words, LogisticRegression(class_weight="balanced")).fit(X[:16], y[:16])
    ours = da4icl.Classifier().fit(X[:16], y[:16])
    for step in ("decision_function", "predict_proba"):
        assert getattr(ours, step)(X[16:]) == pytest.approx(getattr(theirs, step)(X[16:]), abs=1e-6)
    assert list(ours.predict(X[16:])) == list(theirs.predict(X[16:]))
    assert list(cross_val_score(ours, X, y, cv=3, scoring="roc_auc")) == list(
        cross_val_score(theirs, X, y, cv=3, scoring="roc_auc")
    )


def test_a_grid_over_gamma_loads_the_model_once_and_extracts_each_vector_once(model_of, monkeypatch, loads):
    config, computed = {"model": {"name": str(model_of("qwen2")), "threads": 1}, "prompt": SHORT_PROMPT}, []
    compute = Engine._compute

    def counting(self, passes, known):
        computed.append([run.key for run in passes if any(isinstance(read, BlockStates) for read in run.reads)])
        compute(self, passes, known)

    monkeypatch.setattr(Engine, "_compute", counting)
    grid = {"method__gamma": np.array([0.1, 0.5, 1, 2, 4])}
    search = GridSearchCV(da4icl.Classifier("da4icl", config), grid, cv=2, scoring="neg_log_loss", refit=False)
    assert len(set(search.fit(X, Y).cv_results_["mean_test_score"])) == 5
    assert sum(map(bool, computed)) == 2
    assert len(loads) == 1 and loads[0]() is not None
    del search
    gc.collect()
    assert loads[0]() is None


def test_parameters_are_never_changed_in_place(llama):
    config = {"model": {"name": str(llama), "threads": 1}, "prompt": SHORT_PROMPT}
    first = da4icl.Classifier("probe", config)
    second = clone(first).set_params(gamma=0.5, config__model__threads=2, method__layer=1)
    assert (second.config["gamma"], second.config["model"]["threads"]) == (0.5, 2)
    assert second.method == {"use": "probe", "layer": 1}
    assert (
        first.fit(X, Y).get_params() == {"method": "probe", "config": config, "cache": None, "classes": None}
        and "gamma" not in config
    )


class Recording(pickle.Unpickler):
    """Notes each class and function that a pickle names."""

    def __init__(self, saved):
        super().__init__(io.BytesIO(saved))
        self.names = set()

    def find_class(self, module, name):
        self.names.add(f"{module}.{name}")
        return super().find_class(module, name)


def check_copies(fitted, holds_text):
    """A pickle has no class of ours and no needless text, and every kind of copy answers as the estimator does."""

    def answers(estimator):
        steps = (getattr(estimator, step, None) for step in ("predict", "predict_proba", "decision_function"))
        return [step(["the boy is um taking a cookie", "water on the floor"]).tolist() for step in steps if step]

    saved = pickle.dumps(fitted)
    unpickler = Recording(saved)
    joblib.dump(fitted, "saved.joblib", compress=True)
    for copy in (unpickler.load(), joblib.load("saved.joblib"), deepcopy(fitted)):
        assert answers(copy) == answers(fitted) == answers(deepcopy(copy))
    others = {name for name in unpickler.names if not name.startswith(("numpy.", "pathlib.", "types."))}
    assert others == {f"da4icl.{type(fitted).__name__}"}
    assert any(text[:-1].encode() in saved for text in X) == holds_text


TRAINED = {"epochs": 1, "batch_size": 12}
WITH_DEMOS = [
    {"use": "da4icl", "gamma": "auto", "gamma_candidates": [3], "calibrate": True},
    {"use": "da4icl", "readout": "states"},
    {"use": "icl-random", "decode": "generate", "pairs": 1},
    {"use": "icl-ensemble", "pairs": 1},
    {"use": "tv-add", "pairs": 1},
    {"use": "delta-knn", "pairs": 1},
    {"use": "blend", "of": ["icl-random", "tfidf"]},
]
WITHOUT_DEMOS = [
    *({"use": use} for use in ("icl-zero", "tfidf", "length", "measures", "probe", "recipe")),
    {"use": "icl-zero", "readout": "states", "calibrate": True},
    *({"use": use} | TRAINED for use in ("bert-cls", "spz", "lora-cls")),
    {"use": "lora-gen"} | TRAINED | SHORT_LORA_PROMPT,
]


@pytest.mark.parametrize("method", WITH_DEMOS + WITHOUT_DEMOS, ids=lambda method: method["use"])
def test_a_pickle_has_only_settings_and_arrays_and_answers_alike(llama, encoder, method):
    entry = method | {"encoder": str(encoder)} if method["use"] in ("bert-cls", "spz") else method
    check_copies(da4icl.Classifier(entry, on(llama)).fit(X, Y), holds_text=method in WITH_DEMOS)


def test_pickles_of_three_classes_and_of_a_number_answer_alike(llama, encoder):
    check_copies(da4icl.Classifier("recipe", on(llama)).fit(X, ["AD", "MCI", "HC"] * 8), holds_text=False)
    for method in ("recipe", {"use": "bert-cls", "encoder": str(encoder)} | TRAINED):
        check_copies(da4icl.Regressor(method, on(llama)).fit(X, list(map(len, X))), holds_text=False)


def test_a_pickle_of_a_users_class_and_function_names_neither(llama, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from own_edit import turn
    from own_method import Nearest

    for method in (Nearest, {"use": "da4icl", "anchoring": turn}):
        fitted = da4icl.Classifier(method, on(llama)).fit(X, Y)
        check_copies(fitted, holds_text=True)
        refitted = clone(pickle.loads(pickle.dumps(fitted))).fit(X, Y)
        assert list(refitted.decision_function(X[:2])) == list(fitted.decision_function(X[:2]))


def test_a_pickle_in_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("da4icl.estimators.FORMAT", 99)
        saved = pickle.dumps(da4icl.Classifier())
    with pytest.raises(da4icl.StudyError, match="newer da4icl"):
        pickle.loads(saved)


@pytest.mark.parametrize(
    ("estimator", "x", "y", "message"),
    [
        ({"method": "tfidff"}, X, Y, "Did you mean 'tfidf'"),
        ({"config": {"gama": 1}}, X, Y, "Did you mean 'gamma'"),
        ({"method": "covariates"}, X, Y, "does not work from the texts"),
        ({"config": {"labels": [{"name": "a"}, {"name": "b"}]}}, X, Y, "y has the classes AD, HC"),
        ({"method": {"use": "blend", "of": ["tfidf", "length"]}}, X[:4], Y[:4], "different people"),
        ({}, [*X[1:], None], Y, "no text at the positions 23"),
        ({}, [*X[1:], " "], Y, "no participant speech"),
        ({}, pd.DataFrame({"text": X}), Y, "list or a Series"),
    ],
)
def test_bad_input_is_named(estimator, x, y, message):
    with pytest.raises(da4icl.StudyError, match=message):
        da4icl.Classifier(**estimator).fit(x, y)


def test_a_regressor_refuses_methods_for_classes_and_nothing_predicts_unfitted():
    with pytest.raises(da4icl.StudyError, match="da4icl can only choose among classes"):
        da4icl.Regressor("da4icl").fit(X, range(24))
    with pytest.raises(NotFittedError):
        da4icl.Classifier().predict(X)


def test_named_integers_keep_their_classes_within_scikit_learns_wrappers(llama):
    zero_shot = da4icl.Classifier("icl-zero", on(llama), classes=["AD", "HC"])
    direct = clone(zero_shot).fit(X, Y)
    probabilities, leads = direct.predict_proba(X), direct.decision_function(X)
    assert np.abs(probabilities - 0.5).max() > 0.05
    assert cross_val_predict(zero_shot, X, Y, cv=2, method="predict_proba") == pytest.approx(probabilities)
    assert VotingClassifier([("a", zero_shot)], voting="soft").fit(X, Y).predict_proba(X) == pytest.approx(
        probabilities
    )
    stacked = StackingClassifier([("a", zero_shot)], cv=2).fit(X, Y)
    assert stacked.transform(X)[:, 0] == pytest.approx(probabilities[:, 1])
    calibrated = CalibratedClassifierCV(zero_shot, cv=2, ensemble=False).fit(X, Y)
    theirs = CalibratedClassifierCV(FrozenEstimator(direct), cv=2).fit(X, Y)
    assert calibrated.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-6)
    own_labels = on(llama) | {"labels": [{"name": "HC", "text": "well"}, {"name": "AD", "text": "jar"}]}
    named = zero_shot.set_params(config=own_labels)
    expected = clone(named).fit(X, Y).decision_function(X)
    assert cross_val_predict(named, X, Y, cv=2, method="decision_function") == pytest.approx(expected)
    assert expected != pytest.approx(leads)


def test_unexplained_integers_are_refused_only_where_the_model_is_asked_for_a_label(llama):
    ones_for_ad = [int(label == "AD") for label in Y]
    expected = da4icl.Classifier("icl-zero", on(llama)).fit(X, Y).predict_proba(X)[:, 0]
    with_aliases = on(llama) | {"labels": [{"name": "AD", "aliases": ["1"]}, {"name": "HC", "aliases": ["0"]}]}
    for config in (on(llama), with_aliases):
        with pytest.raises(ValueError, match="parameter `classes`"):
            cross_val_predict(da4icl.Classifier("icl-zero", config), X, Y, cv=2, method="predict_proba")
    probe = da4icl.Classifier("probe", on(llama)).fit(X, ones_for_ad)
    assert list(probe.predict(X)) == ones_for_ad and probe._fit_result.settings.label_names == ("0", "1")
    three = people("support", 18)
    numbers = three["label"].map(["AD", "HC", "MCI"].index)
    explained = da4icl.Classifier("icl-zero", on(llama), classes=["HC", "AD"]).fit(X, ones_for_ad)
    named = da4icl.Classifier("icl-zero", on(llama), classes=["AD", "HC", "MCI"]).fit(three["text"], numbers)
    assert explained.predict_proba(X)[:, 1] == pytest.approx(expected)
    assert [label.text for label in named._fit_result.settings.labels] == ["AD", "HC", "MCI"]


@pytest.mark.parametrize("classes", ["AD", ["AD"], ["AD", "AD"], {"AD", "HC"}, ["ill", "well"]])
def test_classes_that_do_not_name_y_are_refused(classes):
    with pytest.raises(da4icl.StudyError, match=r"`?classes`? (should|has)"):
        da4icl.Classifier(classes=classes).fit(X, Y)


@pytest.mark.parametrize(("entry", "calibrate"), [({"calibrate": True}, True), ({"sweep": {"min_people": [2]}}, False)])
def test_a_name_means_the_configs_entry_with_that_use_unless_it_is_a_sweep(entry, calibrate):
    by_name = da4icl.Classifier("tfidf", {"methods": [{"use": "tfidf"} | entry]}).fit(X, Y)
    written_out = da4icl.Classifier({"use": "tfidf", "calibrate": calibrate}).fit(X, Y)
    np.testing.assert_array_equal(by_name.predict_proba(X), written_out.predict_proba(X))


def test_no_text_is_skipped():
    fitted = da4icl.Classifier(config={"skip_unreadable": True}).fit(X, Y)
    with pytest.raises(da4icl.StudyError, match=r"(?s)000000.*no participant speech. Remove it\..*can skip none"):
        fitted.predict(["[laughs]", "a", "b"])


def test_threads_share_an_estimator(llama, loads):
    fitted = da4icl.Classifier("icl-semantic", on(llama), cache="first").fit(X[:12], Y[:12])
    with ThreadPoolExecutor(4) as pool:
        together = np.concatenate(list(pool.map(fitted.decision_function, np.split(np.array(X[12:]), 4))))
    assert len(loads) == 1
    alone = clone(fitted).set_params(cache="second").fit(X[:12], Y[:12]).decision_function(X[12:])
    assert together == pytest.approx(alone, abs=1e-4)
    assert any(Path("first").rglob("*.npz")) and any(Path("second").rglob("*.npz"))
