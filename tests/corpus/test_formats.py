"""What follows from the table of formats, and what is said of formats that are refused."""

from pathlib import Path

import pytest

from da4icl.corpus.files import TRANSCRIPTS, clean_id
from da4icl.corpus.folders import input_checksums
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.standalone import read_new, read_texts
from da4icl.settings import CorpusSettings, Reading

CORPUS = CorpusSettings(name="clinic", path="clinic")


def write_files(*names):
    Path("clinic").mkdir()
    for name in names:
        Path("clinic", name).write_text("the boy falls")


@pytest.mark.parametrize("suffix", TRANSCRIPTS)
def test_each_format_is_named_hashed_and_taken_off_ids(suffix):
    write_files()
    _, findings = read_corpus(CORPUS, [])
    (error,) = findings.errors
    assert "no transcripts" in error and suffix in error
    Path(f"clinic/a{suffix}").touch()
    assert input_checksums(CORPUS)[f"clinic/a{suffix}"] != "not read"
    assert clean_id(f"a{suffix.upper()}") == "a"


def test_a_folder_of_refused_formats_is_an_error_with_the_way_out():
    write_files("a.rtf", "b.RTF", "c.slt", "README.pdf")
    paths = [Path("clinic")]
    for records, findings in (read_corpus(CORPUS, []), read_texts(paths, Reading()), read_new(paths, {}, Reading())):
        rtf, salt, *rest = findings.errors
        assert not records
        assert rtf == "clinic: each of a.rtf, b.RTF is RTF. Save it as .docx, or as plain text."
        assert salt.startswith("clinic: c.slt is a SALT transcript") and "SALTIN" in salt
        assert not any("is a PDF" in error for error in rest)


def test_a_refused_format_beside_transcripts_is_only_named():
    write_files("a.txt", "b.doc")
    records, findings = read_corpus(CORPUS, [])
    listing, way_out = findings.left_out
    assert [record.id for record in records] == ["a"] and not findings.errors
    assert listing.endswith("or tables: b.doc.")
    assert way_out == "clinic: b.doc is a Word file in the old format. Save it as .docx, or as plain text."


def test_a_refused_format_does_not_hide_that_recordings_could_be_read():
    write_files("a.wav", "consent.pdf")
    _, findings = read_corpus(CORPUS, [])
    assert "add `audio:" in findings.errors[-1]
