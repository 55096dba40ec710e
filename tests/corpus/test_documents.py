"""Word files are read, and formats that are not are refused by name."""

from pathlib import Path

import docx
import pandas as pd
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from test_tools import ASK, ONE, SAID, TWO, corpus, texts


def document(name, *paragraphs, rows=()):
    made = docx.Document()
    for paragraph in paragraphs:
        made.add_paragraph(paragraph)
    table = made.add_table(0, len(rows[0])) if rows else None
    for row in rows:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    made.save(name)
    return made


@pytest.mark.parametrize(
    ("paragraphs", "rows"),
    [
        ([f"PAR: {ONE}", "", f"INV:\t{ASK}\nPAR:\t{TWO}"], []),
        ([], [("Participant", ONE), ("Examiner", ASK), ("Participant", TWO)]),
        ([], [("Time", "Speaker", "Text"), ("0:01", "PAR", ONE), ("0:03", "INV", ASK), ("0:05", "PAR", TWO)]),
    ],
)
def test_paragraphs_and_tables_are_lines(paragraphs, rows):
    document("c/ad/p1.docx", *paragraphs, rows=rows)
    assert texts("c/ad/p1.docx")[0] == [SAID]
    records, _ = corpus("c")
    assert (records["p1"].text, records["p1"].label) == (SAID, "AD")


def test_tracked_changes_are_accepted_and_a_title_is_no_speech():
    made = document("a.docx")
    made.add_heading("Dementia group, visit 2")
    made.sections[0].header.paragraphs[0].text = "Clinic"
    runs = "<w:r><w:t>A </w:t></w:r><w:del><w:r><w:delText>boy</w:delText></w:r></w:del>"
    runs += "<w:ins><w:r><w:t>girl</w:t></w:r></w:ins><w:r><w:t> reaches up.</w:t></w:r>"
    field = f"<w:sdt {nsdecls('w')}><w:sdtContent><w:p><w:r><w:t>{TWO}</w:t></w:r></w:p></w:sdtContent></w:sdt>"
    made.element.body.extend([parse_xml(f"<w:p {nsdecls('w')}>{runs}</w:p>"), parse_xml(field)])
    made.save("a.docx")
    found, findings = texts("a.docx")
    assert found == [SAID] and "Titles and headings" in findings.left_out[0]


SALT = "E Tell me about it.\nP The girl reach/3s up.\n= points\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.rtf", r"{\rtf1\ansi PAR: the boy\par}", "RTF. Save it as .docx"),
        ("a.txt", r"{\rtf1\ansi the boy}", "RTF. Save it as .docx"),
        ("a.docx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old or has a password"),
        ("a.docx", b"PK\x03\x04 cut off", "not a readable Word file"),
        ("a.txt", b"PK\x03\x04\0\0", "Name it .docx"),
        ("a.txt", f"$ Patient, Examiner\n+ Group: dementia\n{SALT}", "SALT"),
        ("a.txt", SALT, "SALT"),
        ("a.slt", SALT, "SALT"),
        ("a.txt", "line\ttmin\ttier\ttext\ttmax\n1\t0.5\tPAR\tthe boy\t1.5\n".encode("utf-16"), "Praat's table"),
        ("a.csv", "tmin,text,tmax\n0.5,the boy,1.5\n", "Praat's table"),
        ("a.txt", 'File type = "ooTextFile"\nObject class = "TextGrid"\n', "Praat's"),
    ],
)
def test_other_formats_are_refused_by_name(name, content, message):
    found, findings = texts(name, content)
    assert not found and name in findings.errors[0] and message in findings.errors[0]


@pytest.mark.parametrize("version", [114, 118])
def test_stata_is_refused_by_name(version):
    pd.DataFrame({"id": ["a"], "text": [ONE]}).to_stata("t.dta", version=version)
    assert "Stata file. Export it as CSV" in corpus("t.dta")[1].errors[0]


def test_speech_that_opens_with_one_letter_is_not_salt():
    assert texts("a.txt", "E aí ela foi.\nA menina saiu.\nO sapato caiu.")[0] == [
        "e aí ela foi. a menina saiu. o sapato caiu."
    ]
