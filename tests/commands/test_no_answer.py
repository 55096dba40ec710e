"""`predict` gives a margin and no answer where it has no ground for one."""

import io
import random
from pathlib import Path

import pandas as pd
import pytest
from clinic import make_clinic, people, run_without_pages
from layouts import chat
from studies import invoke, write_table

import da4icl

WORDS = {"use": "tfidf", "min_people": 5}
NEW = dict(zip("abcd", people("fresh", 4, ("AD", "HC"))["text"], strict=True))


def study(change=lambda table: table, **config):
    """Runs a cohort whose words tell its classes, and exports its method. Gives the two ways to predict."""
    support, _ = make_clinic("no model is needed", 60, 0, **{"methods": [WORDS], "ignore_labels": ["MCI"]} | config)
    change(support).to_csv("train.csv", index=False)
    run_without_pages()
    assert invoke("export", "out").exit_code == 0
    return {}, {"export": "out"}


def test_a_sound_method_answers_all_but_a_text_that_is_far_too_short(caplog):
    for source in study(calibrate=True):
        table = da4icl.predict(texts=NEW | {"short": "uh"}, **source).set_index("id")
        assert list(table["predicted"][:4]) == ["AD", "HC", "AD", "HC"] and table["probability"][:4].notna().all()
        assert table.loc["short", ["predicted", "probability"]].isna().all() and table["margin"].notna().all()
        assert table["warning"]["short"].startswith("No answer: It is far shorter")
    Path("cut.cha").write_text(chat(NEW["a"]).replace("@End", ""))
    warnings = da4icl.predict("cut.cha", texts={"b": NEW["b"]}).set_index("id")["warning"]
    assert "has no @End" in warnings["cut"] and "@End" not in warnings["b"]
    assert caplog.text.count("has no @End") == 1
    Path("three.txt").write_text(f"INV: Go on.\nPAR: {NEW['a']}\nWIFE: He means the jar.")
    assert "Turns whose speaker is not known" in da4icl.predict("three.txt")["warning"][0]
    write_table("new.csv", [("id", "text"), ("long", " ".join(NEW.values())), ("short", "no idea")])
    done = invoke("predict", "new.csv")
    _, row = pd.read_csv(io.StringIO(done.stdout), keep_default_na=False).itertuples()
    assert (done.exit_code, row.predicted, row.probability) == (0, "", "") and row.warning.startswith("No answer")


@pytest.mark.parametrize("config", [{"calibrate": True}, {"calibrate": False}, {"target": "mmse"}])
def test_a_method_that_found_no_signal_gives_no_answer(config):
    def shuffled(table):
        return table.assign(text=random.Random(1).sample(list(table["text"]), len(table)))

    for source in study(shuffled, **config):
        table = da4icl.predict(texts=NEW, **source)
        assert table[["predicted", "probability"]].isna().all(axis=None) and table["margin"].notna().all()
        assert table["warning"].str.contains("No answer: tfidf did no better than chance").all()


def test_the_examiners_words_are_refused_unless_the_caller_says_that_there_is_one_speaker():
    asked = {"p": "tell me everything that you see going on in this picture. " + NEW["a"]}
    study(one_speaker=True)
    assert da4icl.predict(texts=asked)["margin"].notna().all()
    with pytest.raises(da4icl.StudyError, match="--one-speaker"):
        da4icl.predict(texts=asked, export="out")
    assert da4icl.predict(texts=asked, export="out", one_speaker=True)["margin"].notna().all()
    Path("p.txt").write_text(asked["p"])
    assert invoke("predict", "p.txt", "--from", "out", "--one-speaker").exit_code == 0


def test_a_method_that_gave_everyone_one_answer_gives_none_until_it_is_calibrated():
    Path("mine.py").write_text(
        "from da4icl.methods import Method\n"
        "class Fillers(Method):\n"
        "    def values(self, task, prepared):\n"
        "        return [1 + query.text.split().count('uh') for query in task.queries]\n"
    )
    methods = [
        {"name": "raw", "use": "mine.py:Fillers"},
        {"name": "fitted", "use": "mine.py:Fillers", "calibrate": True},
    ]
    make_clinic("no model is needed", 45, 0, methods=methods, ignore_labels=["MCI"])
    run_without_pages()
    raw, fitted = (da4icl.predict(texts=NEW, method=name) for name in ("raw", "fitted"))
    assert raw["predicted"].isna().all() and raw["warning"].str.contains("same answer.*`calibrate: true`").all()
    assert list(fitted["predicted"]) == ["AD", "HC", "AD", "HC"] and raw["margin"].equals(fitted["margin"])
