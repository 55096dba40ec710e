"""A file of `transcribed/` is replaced only if it is what was last written to that very path."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from layouts import write

from da4icl.corpus.audio import corrections
from da4icl.corpus.record import Record
from da4icl.findings import Findings
from da4icl.hashing import digest
from da4icl.settings import CorpusSettings

FILE = Path("transcribed/rec/a1.txt")
PLAIN, PAUSED, MINE = "the boy falls", "the boy ... falls", "the lad falls"


def run(text, corpus="rec"):
    corrections.write(corpus, {"a1": text}, {"a1": "checksum"})


def settings(name="rec"):
    return CorpusSettings(name=name, path=".", audio={})


def unused(name="rec"):
    return list(corrections.unused_warnings([settings(name)]))


@pytest.mark.parametrize("backup", ["original/a1.txt", "a0/a1.txt", "a1.wav.txt"])
def test_a_backup_neither_hides_a_correction_nor_is_one(backup):
    run(PLAIN)
    copy = write(FILE.parent / backup, PLAIN)
    FILE.write_text(MINE)
    run(PAUSED)
    assert (FILE.read_text(), corrections.edited("rec"), unused()) == (MINE, {"a1": FILE}, [])
    copy.write_text("an edit in the wrong place")
    assert corrections.edited("rec") == {"a1": FILE} and backup in unused()[0]


def test_an_edit_back_to_an_earlier_text_is_a_correction_and_white_space_is_none():
    run(PLAIN)
    FILE.write_text(f"\ufeff{PLAIN} \r\n".replace(" ", "  "))
    run(PAUSED)
    assert FILE.read_text() == f"{PAUSED}\n"
    FILE.write_text(PLAIN)
    run(PAUSED)
    assert (FILE.read_text(), corrections.edited("rec")) == (PLAIN, {"a1": FILE})


def test_a_renamed_corpus_is_told_of_its_corrections_until_they_are_copied():
    run(PLAIN)
    assert not unused("renamed")
    FILE.write_text(MINE)
    run(PLAIN, "renamed")
    assert str(FILE) in unused("renamed")[0] and "transcribed/renamed/<id>.txt" in unused("renamed")[0]
    shutil.copy(FILE, "transcribed/renamed")
    assert not unused("renamed") and list(corrections.edited("renamed")) == ["a1"]


@pytest.mark.parametrize("step", ["replacing", "keep_private"])
def test_a_crash_makes_no_correction(monkeypatch, step):
    run(PLAIN)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(corrections, step, None)
        run(PAUSED)
    assert not corrections.edited("rec")


@pytest.mark.parametrize(
    ("written", "last", "now", "is_kept", "is_doubted"),
    [
        ([PLAIN], None, PLAIN, False, False),
        ([PLAIN], None, MINE, True, False),
        ([PLAIN, PAUSED], PLAIN, PLAIN, False, False),
        ([PLAIN, PAUSED], PAUSED, PLAIN, True, False),
        ([PLAIN, PAUSED], None, PLAIN, True, True),
        ([PLAIN, PAUSED], None, MINE, True, False),
    ],
)
def test_a_ledger_in_format_1_loses_no_correction(written, last, now, is_kept, is_doubted):
    write(FILE, now)
    write(FILE.with_name(".written.json"), json.dumps({"a1": ["checksum", [digest(t.split()) for t in written]]}))
    if last:
        Path("results").mkdir()
        row = {"corpus": "rec", "id": "a1", "text": last, "read_from": "recording"}
        pd.DataFrame([row]).to_parquet("results/transcripts.parquet")
    run("heard anew")
    shutil.rmtree("results", ignore_errors=True)
    assert FILE.read_text() == (now if is_kept else "heard anew\n")
    assert bool(corrections.edited("rec")) == is_kept
    if is_kept:
        findings = Findings()
        assert corrections.Corrections(settings()).applied(Record("a1", ""), findings).text == now
        assert bool(findings.warnings) == is_doubted
