"""After `clean --participant`, no file of the study holds anything of that person."""

import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import sentence
from sounds import said, write
from studies import command, configure, invoke, make_study, read_results, run_here, write_table

from da4icl.errors import StudyError

WORD = "zanzibar"  # only the person who withdraws says it
ROWS = [(f"t{n:02d}", f"p{n:02d}", ["AD", "HC"][n % 2], sentence(n)) for n in range(12)]
THEIRS = [(f"gone{name}", "withdrawn", "AD", f"{WORD} {sentence(name)}") for name in ("first", "second")]


def write_cohort(rows, path="cohort.csv"):
    write_table(path, [("id", "participant", "label", "text"), *rows])


@pytest.fixture
def study(llama):
    make_study(llama, corpora=[{"name": "c", "path": "cohort.csv"}], folds=2, seeds=1, methods=["icl-zero", "tfidf"])
    write_cohort([*ROWS, *THEIRS])


def contents(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_csv().encode()
    if zipfile.is_zipfile(path):
        return b"".join(map(zipfile.ZipFile(path).read, zipfile.ZipFile(path).namelist()))
    return path.read_bytes()


def files_with(*words):
    files = filter(Path.is_file, Path().rglob("*"))
    return {str(path) for path in files if any(word.encode() in str(path).encode() + contents(path) for word in words)}


def test_one_command_leaves_no_trace_and_the_next_run_is_that_of_a_study_without_them(study):
    run_here("linear")  # so that no other process has to import torch
    command("da4icl", "run", "--config", "report={transcripts: true}")
    write_cohort(ROWS)
    run_here()  # a run without them does not remove them
    traces = files_with(WORD, "withdrawn", "gonefirst")
    assert {"artifacts/history/1/people.parquet"} < traces
    without_them, cached = read_results("predictions"), list(Path("artifacts/memo").rglob("*.npz"))

    assert "Nothing was deleted" in invoke("clean", "--participant", "withdrawn").stdout
    assert files_with(WORD, "withdrawn", "gonefirst") == traces
    assert "gonefirst, gonesecond" in invoke("clean", "--participant", "withdrawn", "--yes").stdout
    assert files_with(WORD, "withdrawn", "gonefirst", "gonesecond") == set()
    assert cached and not any(map(Path.exists, cached)) and Path("model.lock").exists()

    assert run_here("linear")[1] > 0
    command("da4icl", "run")
    pd.testing.assert_frame_equal(read_results("predictions"), without_them, atol=1e-4)
    assert invoke("runs").stdout.count("Run ") == 1


@pytest.mark.parametrize(
    ("rows", "name", "message"),
    [
        ([*ROWS, *THEIRS], "withdrawn", r"still has gonefirst \(cohort.csv"),
        ([*ROWS, THEIRS[1]], "gonefirst", "still has gonesecond"),
        ([*ROWS, ("gonefirst", "p99", *THEIRS[0][2:])], "withdrawn", "still has gonefirst"),
        (ROWS, "withdrawm", "No stored run has"),
        (ROWS[2:], "p1", "No stored run has"),
        ([*ROWS, ROWS[0]], "withdrawn", "duplicate id"),
    ],
)
def test_nothing_is_deleted_until_the_person_is_known_to_be_gone_from_the_input(study, rows, name, message):
    run_here(methods=["tfidf"])
    write_cohort(rows)
    before = set(Path().rglob("*"))
    with pytest.raises(StudyError, match=message):
        invoke("clean", "--participant", name, "--yes")
    assert set(Path().rglob("*")) == before


def test_users_files_and_inputs_are_kept_and_named(study):
    configure(methods=["tfidf"])
    run_here()
    shutil.copy("results/predictions.csv", "results/my copy.csv")
    Path("results/methods.txt").write_text("With my ethics approval.")
    configure(fold_file="results/folds.csv")
    write_cohort(ROWS)
    printed = invoke("clean", "--participant", "withdrawn", "--yes").stdout
    assert files_with("gonefirst") == {"results/my copy.csv", "results/folds.csv"}
    assert all(f"  results/{name}\n" in printed for name in ("my copy.csv", "folds.csv", "methods.txt"))
    run_here()
    assert Path("results/methods.txt.yours").read_text() == "With my ethics approval."


def test_the_same_id_in_another_corpus_may_be_someone_else(study):
    write_cohort([("gonefirst", "q1", "AD", sentence("q1")), ("other", "q2", "HC", sentence("q2"))], "site.csv")
    corpora = [{"name": "c", "path": "cohort.csv"}, {"name": "site", "path": "site.csv"}]
    configure(corpora=corpora, support="c", methods=["tfidf"])
    run_here()
    write_cohort(ROWS)
    with pytest.raises(StudyError, match=r"'site' still has gonefirst.*--corpus"):
        invoke("clean", "--participant", "withdrawn", "--yes")
    invoke("clean", "--participant", "withdrawn", "--corpus", "c", "--yes")
    assert files_with(WORD, "gonefirst") == {"site.csv"}


def test_their_transcription_goes_and_other_peoples_corrections_stay(tones, recogniser):
    for n in range(9):
        write(f"c/{['ad', 'cn'][n % 2]}/voice{n}x.wav", said(sentence(n).strip(".")))
    configure(corpora=[{"name": "c", "path": "c"}], folds=2, seeds=1, methods=["tfidf"], model={"device": "cpu"})
    configure(audio={"model": recogniser}, one_speaker=True)
    run_here()
    for name, text in {"voice0x.txt": WORD, "voice0x.old.txt": "a backup", "voice1x.txt": "my correction"}.items():
        Path("transcribed/c", name).write_text(text)
    run_here()
    Path("c/ad/voice0x.wav").unlink()
    printed = invoke("clean", "--participant", "voice0x", "--yes").stdout
    assert files_with(WORD, "voice0x") == {"transcribed/c/voice0x.old.txt"} and "voice0x.old.txt" in printed
    run_here()
    assert pd.read_parquet("results/transcripts.parquet")["read_from"].tolist() == ["correction"] + ["recording"] * 7
