"""Where transcripts lie, who may read them, and whose files a run may replace."""

import json
import os
import stat
import subprocess
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import transcripts
from studies import (
    command,
    configure,
    jobs_named,
    make_study,
    read_results,
    run_here,
    study_of,
    write_corpus,
    write_table,
)

import da4icl
from da4icl import StudyError
from da4icl.commands.check import check
from da4icl.commands.explain import explain
from da4icl.commands.export import export
from da4icl.commands.init import init_study
from da4icl.config.loading import load_settings

SPOKEN, CELL, NAME = "zqxspoken", "zqxcell", "Zqxname"


def holding(marker):
    """Parquet is compressed, so it is searched as a table."""

    def contents(path):
        return pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()

    files = (path for folder in ("artifacts", "results", "logs") for path in Path(folder).rglob("*") if path.is_file())
    found = (path.parts for path in files if marker.lower().encode() in contents(path).lower())
    return {"/".join(parts[:2]) for parts in found}


def test_a_run_keeps_text_and_cells_where_the_manual_says_and_closes_its_files_to_others(llama):
    make_study(llama, methods=["icl-dcr", "tfidf"], seeds=1)
    rows = [(t.id, t.label, CELL, f"PAR: {SPOKEN} {t.text}\n{NAME} Roe: Go on.") for t in transcripts("queries", 4)]
    write_table("test.csv", [("id", "label", "age", "text"), *rows])
    before, mode = os.umask(0o002), Path(llama, "config.json").stat().st_mode
    try:
        done = command("da4icl", "run")
    finally:
        os.umask(before)
    assert holding(SPOKEN) == {"artifacts/preprocess"}
    assert da4icl.load().transcripts.query("corpus == 'test'")["text"].str.startswith(SPOKEN).all()
    for marker in (CELL, NAME):
        assert marker.lower() in (done.stdout + done.stderr).lower()
        assert {place.partition("/")[0] for place in holding(marker) - {"artifacts/preprocess"}} == {"logs"}
    assert any("age is not a number" in w and "4 places" in w for w in read_run()["findings"]["warnings"])

    written = [
        path for top in ("artifacts", "results", "logs", ".snakemake") for path in (Path(top), *Path(top).rglob("*"))
    ]
    assert [path for path in written if path.stat().st_mode & stat.S_IRWXO] == []
    assert stat.S_IMODE(Path("results/transcripts.parquet").stat().st_mode) == 0o660
    assert Path(llama, "config.json").stat().st_mode == mode


def test_a_single_word_is_kept_only_if_five_people_said_it_and_never_in_the_history_or_an_export():
    make_study("no model is needed", methods=["measures"], seeds=1, report={"details": False})
    rows = [("id", "participant", "label", "text")]
    for number, transcript in enumerate(transcripts("support", 16)):
        # The first four people come twice.
        extra = "zqxfour zqxfive" if number < 8 else "zqxfive" if number == 8 else ""
        person = f"twice{number % 4}" if number < 8 else f"once{number}"
        rows.append((transcript.id, person, transcript.label, f"{transcript.text} {extra}"))
    write_table("train.csv", rows)
    run_here()
    export(Path("artifacts/exported"), "measures")
    with_text = {"artifacts/preprocess"}
    assert holding("zqxfour") == with_text and list(Path("artifacts/history").glob("1/run.json"))
    assert holding("zqxfive") == with_text | {"artifacts/report", "results/words.csv"}
    assert list(read_results("measures").select_dtypes(exclude="number")) == ["corpus", "id", "label", "participant"]


def read_run():
    return json.loads(Path("results/run.json").read_bytes())


def test_git_ignores_all_that_a_run_writes():
    init_study(Path(), "study")
    subprocess.run(["git", "init", "-q"], check=True)
    names = [f"{folder}/a" for folder in ("artifacts", "results", ".results-new", ".results-old", "logs")]
    assert command("git", "check-ignore", *names).stdout.split() == names


def test_no_file_is_deleted_that_a_run_did_not_write(llama):
    make_study(llama, methods=["tfidf"], seeds=1)
    run_here()
    mine = {"results/my-test.csv": Path("test.csv").read_text(), "results/figures/figure_7.png": "mine"}
    for name, content in mine.items():
        Path(name).write_text(content)
    configure(corpora=[{"name": "train", "path": "train.csv"}, {"name": "test", "path": "results/my-test.csv"}])
    configure(methods=["tfidf", "da4icl"])  # which brings a figure of the name that the user took
    run_here()
    assert Path("results/my-test.csv").read_text() == mine["results/my-test.csv"]
    assert Path("results/figures/figure_7.png.yours").read_text() == "mine"

    configure(methods=[{"use": "imported", "path": "results/predictions.csv", "method": "tfidf"}])
    report, can_run = check(load_settings())
    assert not can_run
    assert "results/predictions.csv is an input, and a run writes there" in report


def test_an_edited_result_is_kept_through_every_later_run():
    make_study("no model is needed", methods=["tfidf"], seeds=1)
    run_here()
    written = Path("results/methods.txt").read_text()
    for edit in ("The ethics board approved.", "All gave consent."):
        Path("results/methods.txt").write_text(written + edit)
        run_here()
        assert Path("results/methods.txt.yours").read_text() == written + edit
    Path("results/.da4icl").unlink()  # then the stored report tells which files were edited
    Path("results/summary.txt").write_text("Mine.")
    run_here(seeds=2)
    kept = {path.name: path.read_text().removeprefix(written) for path in Path("results").rglob("*.yours")}
    assert kept == {
        "methods.txt.yours": "All gave consent.",
        "methods.txt.yours.yours": "The ethics board approved.",
        "summary.txt.yours": "Mine.",
    }
    assert "approved" not in Path("results/methods.txt").read_text()


def test_predict_needs_no_right_to_write(llama, monkeypatch):
    make_study(llama, methods=["da4icl"])
    run_here()
    opened = Path.open

    # Permissions do not bind root, who may be running this.
    def read_only(path, mode="r", *more, **options):
        if set(mode) & set("wax+"):
            raise PermissionError(13, "Permission denied", str(path))
        return opened(path, mode, *more, **options)

    files = set(Path().rglob("*"))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", read_only)
        margin = da4icl.predict(texts={"a": "the boy is on a stool."})["margin"].item()
    assert set(Path().rglob("*")) == files
    assert da4icl.predict(texts={"a": "the boy is on a stool."})["margin"].item() == pytest.approx(margin, abs=1e-5)


SHAPES = ["[]", "3", "null", '{"format": 2, "format_version": 2}', "[" * 100_000, '{"format": ' + "9" * 5000 + "}"]


def test_a_stored_file_of_the_wrong_shape_gets_a_message(llama):
    make_study(llama, methods=["icl-zero"])
    run_here()
    record = jobs_named("score")[0].artifact.folder / "node.json"
    readers = {"model.lock": study_of, "results/run.json": lambda: explain("q00"), record: lambda: explain("q00")}
    for path, reader in readers.items():
        whole = Path(path).read_text()
        stored = json.loads(whole)
        emptied = [json.dumps(stored | {key: 7}) for key in stored if isinstance(stored[key], dict | list)]
        for wrong in (*SHAPES, *emptied[:1]):
            Path(path).write_text(wrong)
            with pytest.raises(StudyError, match=Path(path).name):
                reader()
        Path(path).write_text(whole)


def test_ids_that_look_like_formulas_are_read_back_from_our_own_tables(llama):
    make_study(llama, corpora=[{"name": "train", "path": "train.csv"}], folds=2, methods=["tfidf"], seeds=1)
    write_corpus("train.csv", [replace(t, id=f"-{t.id}") for t in transcripts("support", 12)])
    run_here()
    first = read_results("predictions")
    Path("earlier.csv").write_bytes(Path("results/predictions.csv").read_bytes())
    configure(fold_file="results/folds.csv", methods=[{"use": "imported", "path": "earlier.csv", "method": "tfidf"}])
    run_here()
    columns = ["id", "fold", "predicted", "margin"]
    pd.testing.assert_frame_equal(read_results("predictions")[columns], first[columns], atol=1e-4)
