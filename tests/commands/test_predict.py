"""New transcripts get the workflow's margins, for the price of their own passes."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tiny
from clinic import run_without_pages
from helpers import prompter_for, transcripts
from layouts import chat, write
from studies import (
    ROOT,
    SHORT_PROMPT,
    command,
    configure,
    counting_tokens,
    invoke,
    make_cohort,
    make_study,
    predictions_of,
    read_results,
    write_corpus,
    write_table,
)

import da4icl
from da4icl import StudyError
from da4icl.commands.explain import explain


@pytest.mark.parametrize("folds", [None, 3])
def test_predict_gives_the_workflows_margins_under_the_last_runs_settings(llama, encoder, folds):
    methods = ["recipe", "da4icl", "delta-knn", {"name": "auto", "use": "da4icl", "gamma": "auto", "calibrate": True}]
    if not folds:
        methods += [
            {"name": "main", "use": "da4icl", "sub_exclude": "main", "order": "shuffled", "anchoring": "add"},
            {"name": "drawn", "use": "da4icl", "sub_retrieval": "random", "vectors": "shuffled", "anchoring": "add"},
            {"name": "own", "use": "icl-random", "retrieval": f"{ROOT}/examples/own_retrieval.py:shared_words"},
            {"name": "other", "use": "icl-dcr", "model": str(tiny.save_model("other", "gpt2")), "decode": "generate"},
            {
                "name": "mixed",
                "use": "blend",
                "of": ["icl-random", {"use": "bert-cls", "encoder": str(encoder), "epochs": 1}],
            },
            {"use": "tv-add", "layer": "auto", "pairs": 1},
            {"use": "lora-cls", "epochs": 1},
            "icl-ensemble",
        ]
    config = {"methods": methods, "temperature": 0, "gamma_candidates": [3]}
    if folds:
        make_cohort(llama, 22, **config)
    else:
        make_study(llama, 18, 1, **config)
    run_without_pages(gamma=2)
    configure(gamma=0.1)
    write_corpus("new.csv", transcripts("fresh", 3))
    ours = pd.concat(da4icl.predict("new.csv", method=name) for name in read_results("predictions")["method"].unique())
    assert da4icl.predict("new.csv")["method"][0] == "recipe"

    shutil.rmtree("artifacts")
    corpora = [{"name": "train", "path": "train.csv"}, {"name": "test", "path": "new.csv"}]
    theirs = predictions_of(gamma=2, corpora=corpora, folds=None).query("seed == 0")
    ours, theirs = (table.reset_index(drop=True) for table in (ours, theirs))
    theirs.loc[ours["warning"].str.contains("No answer"), ["predicted", "probability"]] = None
    columns = ["id", "method", "predicted", "margin", "probability"]
    pd.testing.assert_frame_equal(ours[columns], theirs[columns], atol=1e-3)


def test_predict_costs_only_the_new_transcripts_passes_even_after_folds_and_with_an_empty_cache(llama):
    make_cohort(llama, methods=["da4icl", "recipe", "delta-knn"])
    # With no other corpus, a run leaves the whole support set's vectors to `predict`.
    configure(corpora=[{"name": "train", "path": "train.csv"}, {"name": "test", "path": "test.csv"}])
    run_without_pages()
    for shard in sorted(Path("artifacts/memo").rglob("*.npz")):
        shard.unlink()
    da4icl.predict(texts={"warm": "the boy."}, method="da4icl")  # a model's first job checks prefix reuse
    prompter, (new,) = prompter_for(llama, **SHORT_PROMPT), transcripts("fresh", 1)
    spent = {}
    for name in ("da4icl", "recipe", "delta-knn"):
        with counting_tokens() as tokens:
            da4icl.predict(texts={"x": new.text}, method=name)
        spent[name] = sum(tokens)

    write_corpus("test.csv", [new])
    run_without_pages(folds=None)
    alone = prompter.size([], new)
    da4icl_prompt, delta_prompt = (len(explain(new.id, name=name)["token_ids"]) for name in ("da4icl", "delta-knn"))
    assert spent == {"da4icl": alone + da4icl_prompt, "recipe": alone, "delta-knn": delta_prompt}


@pytest.fixture
def study(copy_finished_study):
    copy_finished_study("no model is needed", 30, methods=["tfidf"], seeds=1, drop_phrases=["okay then"])


def test_the_command_prints_csv_and_warns_of_what_lies_outside_the_support_set(study):
    usual, known = transcripts("fresh", 1, shortest=10)[0].text, transcripts("support", 1)[0].text
    write("new/a.cha", chat(f"okay then {usual[:-1]} .", "*INV:\tthe stool ."))
    rows = [("=1+1", "boy"), ("long", usual * 9), ("german", "der junge nimmt einen keks und fällt"), ("copy", known)]
    write_table("more.csv", [("id", "text", "label"), *((*row, "no matter") for row in rows)])
    done = command("da4icl", "predict", "new", "more.csv", write("b.txt", usual))
    table = pd.read_csv(io.StringIO(done.stdout)).set_index("id")
    assert list(table.index) == ["a", "'=1+1", "long", "german", "copy", "b"]
    assert list(table.columns[:2]) == ["predicted", "margin"] and table["margin"]["a"] == table["margin"]["b"]
    assert table["warning"][["a", "b"]].isna().all()
    warnings = ["far shorter", "far longer", "another task or language", "nearly the text of s00"]
    assert all(
        warning in own and warning in done.stderr for warning, own in zip(warnings, table["warning"][1:5], strict=True)
    )


def test_predict_warns_of_a_known_person_and_of_a_method_at_chance():
    make_study("no model is needed", methods=[{"use": "tfidf", "calibrate": True}], seeds=1)
    rows = [(f"{n:03d}-0", ["AD", "HC"][n % 2], f"word{n} said{n}") for n in range(10)]
    write_table("train.csv", [("id", "label", "text"), *rows])
    run_without_pages()
    for name in ("001-3", "099-0", "later"):
        write(f"new/{name}.txt", f"text{name[:3]} too")
    write("new/people.csv", "id,participant,label\nlater,002,anything")
    warnings = da4icl.predict("new")["warning"]
    assert warnings.str.extract(r"same person as (\S+)")[0].fillna("").tolist() == ["001-0", "", "002-0"]
    assert warnings.str.contains("no better than chance").all()


def test_predict_runs_on_the_last_runs_device_not_that_of_an_older_artifact(llama):
    make_study(llama, methods=["icl-zero"], seeds=1)
    run_without_pages(model={"dtype": "float32"})
    run_without_pages(model={"dtype": "float32", "device": "cuda:99"})
    with pytest.raises(StudyError, match="device is cuda:99"):
        da4icl.predict(texts={"a": "the boy"})


def test_python_reads_paths_from_where_it_is_and_stays_there(study, tmp_path_factory, monkeypatch):
    folder, elsewhere = Path.cwd(), tmp_path_factory.mktemp("elsewhere")
    monkeypatch.chdir(elsewhere)
    table = da4icl.predict(write("a.txt", "The boy is falling."), texts={"b": "the BOY is falling ."}, study=folder)
    assert table["id"].tolist() == ["a", "b"] and table["margin"].nunique() == 1 and Path.cwd() == elsewhere
    with pytest.raises(StudyError, match="Run the study first"):
        da4icl.predict("a.txt")


def test_what_predict_refuses(study):
    Path("empty").mkdir()
    for arguments, message in [
        ({"paths": "gone.txt"}, "(?s)gone.txt: No such file.*`da4icl run` first"),
        ({"paths": "empty"}, "empty: no transcripts"),
        ({"paths": [write("1/a.txt", "a cup"), write("2/a.txt", "a jar")]}, "duplicate id 'a'"),
        ({"texts": {"a": " "}}, r"texts\['a'\]: no participant speech"),
        ({"texts": {"a": "a cup"}, "method": "tfid"}, "Did you mean 'tfidf'"),
    ]:
        with pytest.raises(StudyError, match=message):
            da4icl.predict(**arguments)

    write_table("other.csv", [("id", "margin"), *((t.id, 2) for t in transcripts("queries", 4))])
    run_without_pages(methods=[{"use": "imported", "path": "other.csv"}])
    with pytest.raises(StudyError, match="cannot score new text"):
        da4icl.predict("1/a.txt")


def test_predict_refuses_an_edited_retrieval_function_and_an_overlong_transcript(llama):
    write("mine.py", "def pick(query, support, pairs, seed):\n    return [support[0].id]")
    make_study(llama, methods=[{"use": "da4icl", "retrieval": "mine.py:pick"}], seeds=1)
    run_without_pages()
    with pytest.raises(StudyError, match=r"new/long.*max_transcript_tokens"):
        da4icl.predict(texts={"long": "the " * 5000})
    write("mine.py", "def pick(query, support, pairs, seed):\n    return [support[1].id]")
    with pytest.raises(StudyError, match=r"mine\.py changed"):
        da4icl.predict(texts={"a": "the boy"})


def test_the_command_scores_what_it_can_read_and_names_the_rest(study):
    write("new/good.txt", "the boy is on a stool.")
    write("new/empty.txt", " ")
    done = invoke("predict", "new")
    assert done.exit_code == 1
    assert list(pd.read_csv(io.StringIO(done.stdout))["id"]) == ["good"]
    assert "Not scored:\n  new/empty.txt: no participant speech" in done.stderr
    with pytest.raises(StudyError, match=r"empty\.txt"):
        da4icl.predict("new")
