"""What each release stored opens whole, and gives the answers that it gave. `make_fixtures.py` made the archives."""

import io
import json
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from make_fixtures import FIRST, METHODS, SECOND, THIRD
from sklearn.base import clone
from sounds import said, write
from studies import SHORT_PROMPT, configure, invoke, manifests, read_results, run_here

import da4icl
from da4icl.commands.explain import explain
from da4icl.commands.runs import compare
from da4icl.config.loading import load_settings
from da4icl.study.results_folder import check_replaceable

every_release = pytest.mark.parametrize("release", [FIRST, SECOND, THIRD])
later_releases = pytest.mark.parametrize("release", [SECOND, THIRD])


@pytest.fixture
def answers(release):
    """Unpacks here what the release stored, and gives what it answered."""
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(filter="data")
    return json.loads(Path("answers.json").read_text())


def assert_has(ours, theirs, place=""):
    """Nested values have all of theirs, and perhaps further keys. Another CPU may move a float32's last digits."""
    if isinstance(theirs, dict):
        for key in theirs.keys() - {"title"}:  # which is wording
            assert_has(ours[key], theirs[key], f"{place}.{key}")
    elif isinstance(theirs, list):
        for our_item, their_item in zip(ours, theirs, strict=True):
            assert_has(our_item, their_item, place)
    else:
        assert ours == pytest.approx(theirs, abs=1e-4, nan_ok=True), place


def table_in(text):
    return pd.read_csv(io.StringIO(text))


def assert_same_scores(ours, their_text):
    """Two tables of `predict` agree, but for the answers that today's leaves blank with a reason."""
    ours, theirs = table_in(ours.to_csv(index=False)), table_in(their_text).drop(columns="warning")
    theirs.loc[ours["warning"].astype(str).str.contains("No answer"), ["predicted", "probability"]] = None
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, atol=1e-4, check_dtype=False)


def in_order(table):
    return table.sort_values([column for column in table if column != "embedding"], ignore_index=True)


@every_release
def test_after_a_clean_a_study_explains_and_predicts_as_it_did(answers):
    invoke("clean", "--yes")
    before = manifests()
    for key, shown in answers["explain"].items():
        id_, name = key.split()
        if not any(shown.get("gamma", ())):  # so no μ was used
            shown.pop("mu", None)
        explained = explain(id_, name=name)
        if "person" in shown:  # its scores are now means over the seeds
            for person in (shown["person"], explained["person"]):
                person["figures"] = [figure for figure in person["figures"] if figure["kind"] != "score"]
        assert_has(explained, shown, key)
    assert "Compared with the other people in train" in invoke("explain", "s02").stdout
    for name, table in answers["predict"].items():
        assert_same_scores(da4icl.predict("new.csv", method=name), table)
    with pytest.raises(da4icl.StudyError, match="min_people: 5"):
        invoke("export", "shared", "--method", "recipe")
    assert manifests() == before


@every_release
def test_after_a_clean_a_study_runs_again_with_no_model_work(answers, release):
    stored = read_results("predictions")
    configure(prompt=SHORT_PROMPT | {"answer_turn": "user"})  # the changelog's upgrade step
    invoke("clean", "--yes")
    study = da4icl.load()
    tables = {name: getattr(study, name) for name in ("demos", "embeddings", "transcripts")}
    assert len(study.embeddings) == 32 and {"da4icl", "icl-random", "tv-add"} <= set(study.demos["method"])
    if release != FIRST:
        assert in_order(table_in(study.demos.to_csv(index=False))).equals(in_order(table_in(answers["demos"])))

    assert run_here()[1] == 0
    again = read_results("predictions")
    is_kept = stored["method"] != "blend"  # which is calibrated now
    pd.testing.assert_frame_equal(again.loc[is_kept, stored.columns], stored[is_kept], atol=1e-6)
    pd.testing.assert_series_equal(again["margin"], stored["margin"], atol=1e-6)
    assert not compare().differences.query("method != 'blend'")["difference"].any()
    assert not any(Path("results").glob(".stamp-*")) and not any(Path("results").rglob("*.yours"))
    if release == FIRST:
        assert json.loads(Path("results/run.json").read_text())["versions"]["torch"].count("unrecorded") == 1
    study = da4icl.load()
    np.testing.assert_array_equal(
        *(np.stack(in_order(t)["embedding"]) for t in (study.embeddings, tables["embeddings"]))
    )
    assert study.transcripts["text"].equals(tables["transcripts"]["text"])
    shown = study.demos[study.demos["method"].isin(tables["demos"]["method"])]
    assert in_order(shown).equals(in_order(tables["demos"]))

    if release == FIRST:  # whose trained weights are now in the cache alone
        invoke("clean", "--yes")
        labels = [label.model_dump() | {"aliases": []} for label in load_settings().labels]
        assert run_here("infer", labels=labels)[1] == 0


@later_releases
def test_the_history_lists_and_compares_as_it_did(answers):
    listed = invoke("runs").stdout
    assert listed.split() == answers["runs"].split() and "gamma" in listed
    answers["compare"].pop("notes", None)  # which are sentences, and may be reworded
    assert_has(json.loads(invoke("compare", "--json").stdout), answers["compare"])


@later_releases
def test_an_export_scores_as_it_did(answers):
    for folder, texts in (("exported", "new.csv"), ("exported-chinese", "chinese.csv")):
        assert_same_scores(da4icl.predict(texts, export=folder), answers["exports"][folder])


@later_releases
def test_an_upgraded_estimator_answers_as_it_did_with_no_training(answers, monkeypatch):
    monkeypatch.setattr("da4icl.methods.trained.Trained._trained", None)
    texts = [*pd.read_csv("new.csv")["text"], *pd.read_csv("chinese.csv")["text"]]
    for name, expected in answers["estimators"].items():
        contents = Path(name).read_bytes()
        upgraded = da4icl.upgrade_estimator(name)
        saved = pickle.dumps(upgraded)
        for estimator in (upgraded, pickle.loads(saved)):
            assert_has({step: getattr(estimator, step)(texts).tolist() for step in expected}, expected, name)
        assert b"da4icl." not in saved.replace(b"from da4icl.", b"") and Path(name).read_bytes() == contents
        assert type(clone(upgraded)) is type(upgraded)


@later_releases
def test_a_plain_load_of_an_earlier_pickle_names_the_way_out(answers):
    with pytest.raises(da4icl.StudyError, match="upgrade_estimator"):
        pickle.loads(Path("recipe.pickle").read_bytes())


@later_releases
def test_no_recording_is_transcribed_again_and_a_correction_stays(answers, tones, monkeypatch):
    monkeypatch.chdir("recorded")
    for file, text in answers["recordings"].items():
        write(file, said(text))
    before = da4icl.load()
    configure(one_speaker=True)  # the changelog's upgrade step
    run_here()
    after = da4icl.load()
    assert tones.loads == 0 and after.transcripts["text"].equals(before.transcripts["text"])
    assert after.transcripts["text"][0] == "the boy is on the stool"
    assert after.transcripts["read_from"].equals(before.transcripts["read_from"])
    pd.testing.assert_series_equal(after.predictions["margin"], before.predictions["margin"])


@pytest.mark.parametrize("release", [FIRST])
def test_a_clean_keeps_trained_weights_that_the_results_do_not_show(answers):
    shutil.rmtree("results")
    configure(methods=[METHODS[-1]])
    invoke("clean", "--yes")
    assert run_here("infer")[1] == 0


@every_release
def test_a_participant_can_be_removed_from_a_stored_study(answers):
    rows = pd.read_csv("train.csv")
    rows[rows["id"] != "s02"].to_csv("train.csv", index=False)
    assert "are kept" not in invoke("clean", "--participant", "s02", "--yes").stdout
    assert not [path for folder in ("artifacts", "results") for path in Path(folder).rglob("[!.]*.*")]
    check_replaceable()
