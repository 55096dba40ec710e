"""Corpora as they are downloaded, and files as people save them."""

import json
import os
import re
import sys
from pathlib import Path

import layouts
import openpyxl
import pandas as pd
import pytest
from layouts import chat, speech, write

from da4icl.config.study import Settings
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.words import filler_warnings
from da4icl.settings import CorpusSettings

AD, HC = Settings().labels
CODED = [label.model_copy(update={"aliases": (*label.aliases, code)}) for label, code in ((AD, "1"), (HC, "0"))]


def attempt(path, labels=CODED, **settings):
    records, findings = read_corpus(CorpusSettings(name="c", path=str(path), **settings), labels)
    return {record.id: record for record in records}, findings


def read(path, **settings):
    records, findings = attempt(path, **settings)
    assert not findings.errors
    return records


def essentials(records):
    return {id_: (record.label, record.text) for id_, record in records.items()}


def test_adress_train():
    records = read(layouts.adress_train("train", each=2))
    assert essentials(records) == {
        n: ("AD" if n > "S050" else "HC", speech(n)) for n in ("S001", "S002", "S051", "S052")
    }
    assert [(r.age, r.sex, r.mmse) for r in records.values()][:2] == [(60, "male", None), (61, "female", 21)]


def test_adress_test_finds_its_labels_and_refuses_the_file_without_them():
    root = layouts.adress_test("test")
    for label_file, labels in ((None, (AD, HC)), ("test/meta_data_test.txt", (HC, AD)), (None, CODED)):
        records = read(root, labels=labels, label_file=label_file)
        assert [(r.label, r.age, r.mmse) for r in records.values()][1:3] == [("HC", 71, 28), ("AD", 72, 27)]
    assert "meta_data.txt:1: no column 'label'" in attempt(root, label_file="test/meta_data.txt")[1].errors[0]
    Path("test/meta_data_test.txt").unlink()
    assert {record.label for record in read(root).values()} == {None}


def test_pitt():
    records, findings = attempt(layouts.pitt("Pitt"))
    assert [(r.participant, r.visit, r.label, r.age, r.mmse) for r in records.values()] == [
        ("001", "0", "HC", 58, 29),
        ("001", "2", "HC", 60.5, 30),
        ("002", "0", "HC", None, None),
        ("003", "0", "AD", 71, 19),
        ("004", "1", "AD", 66, 26),
    ]
    assert records["003-0"].text == speech("003-0") and not findings.errors
    assert "15 files of other tasks" in findings.left_out[0]
    assert "the folder says AD but the @ID group says 'MCI'" in findings.notes[0] and not findings.warnings
    assert "004-1" not in read("Pitt", ignore_labels=["mci"])
    assert read("Pitt", label_from="folder", ignore_labels=["mci"])["004-1"].label == "AD"
    assert "004-1" not in read("Pitt", label_from="group", ignore_labels=["mci"])


def test_lu():
    records, findings = attempt(layouts.lu("Lu"))
    assert [(r.label, r.mmse) for r in records.values()] == [("HC", None), ("AD", None), ("AD", None)]
    assert findings == type(findings)()


def test_delaware():
    (error,) = attempt(layouts.delaware("Delaware"))[1].errors
    assert re.search(r"Delaware/MCI: unknown label 'MCI'.*aliases.*ignore_labels", error)
    assert essentials(read("Delaware", ignore_labels=["MCI"])) == {"01-1": ("HC", speech("01-1"))}


WHISPER = {
    "json": json.dumps({"text": " The boy falls. Oh, 2 cups!", "segments": []}),
    "txt": "The boy falls.\nOh, 2 cups!\n",
    "srt": "1\n00:00:00,000 --> 00:00:02,000\nThe boy falls. Oh,\n\n2\n00:00:02,000 --> 00:00:04,000\n2\ncups!\n",
    "vtt": "WEBVTT\n\nNOTE made by a tool\n\n00:00.000 --> 00:02.000\n<i>The boy falls.</i>\nOh, 2 cups!\n",
    "tsv": "start\tend\ttext\n0\t2000\tThe boy falls.\n2000\t4000\tOh, 2 cups!\n",
}


@pytest.mark.parametrize("first", range(len(WHISPER)))
def test_one_of_whispers_files_is_read_for_each_recording(first):
    for place, (suffix, text) in enumerate(list(WHISPER.items())[first:]):
        write(f"asr/adrso002.{suffix}", text.replace("boy", "girl") if place else text)
    write("asr/scores.csv", '"","adressfname","mmse","dx"\n"1","adrso002.mp3",17,"ad"\n')
    records = read("asr")
    assert essentials(records) == {"adrso002": ("AD", "the boy falls. oh, 2 cups!")} and records["adrso002"].mmse == 17


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("a.txt", "INV: What do you see?\nPAR: She said: no .\nA cup.\nNURSE: Time.", {}),
        ("a.txt", "Participant: She said: no.\nInterviewer 1: Go.\nDr. Lee: Go.\nParticipant: A cup.", {}),
        (
            "a.vtt",
            "WEBVTT\n\n0:00.0 --> 0:01.0\n<v Dr Lee>Go.\n<v Mary Ann>She said: no. A cup.",
            {"speaker": "Mary Ann"},
        ),
        ("a.tsv", "start\tspeaker\ttext\n0\t0\tGo.\n1\t1\tShe said: no. A cup.", {"speaker": "1"}),
        ("a.txt", "*PAR:\tshe said , no [* s:r] . [+ gram]\n*PAR:\ta &=sighs cup .", {}),
        ("a.txt", "Examiner: Go. Participant: She said: no. A cup.", {}),
        ("a.txt", "SPEAKER_00: Go.\nSPEAKER_01: She said: no. A cup.", {"speaker": "SPEAKER_01"}),
        ("a.txt", "Okay, tell me more! She said: no. A cup.", {"drop_phrases": ["okay tell me more"]}),
        ("a.json", '{"segments": [{"text": "She said: no."}, {"text": "A cup."}]}', {}),
        (
            "a.json",
            '{"text": "x", "segments": [{"speaker": "A", "text": "Go."}, '
            '{"speaker": "B", "text": "She said: no. A cup."}]}',
            {"speaker": "B"},
        ),
    ],
)
def test_the_examiner_is_left_out_of_plain_text(name, text, settings):
    write(f"c/{name}", text)
    assert read("c", **settings)["a"].text == ("she said, no. a cup." if "[*" in text else "she said: no. a cup.")


def test_a_warning_about_lost_fillers():
    (warning,) = filler_warnings({"a": ["uh the um boy"], "b": ["the boy"]})
    assert "50.0 per 100 words in a, 0.0 in b" in warning
    assert not filler_warnings({"a": ["uh the boy"], "b": ["um a girl falls"]})


CLEAN = 'id,label,text\n007,1,"The café, it’s wet ."\nNA,0,None\n'
EXPECTED = {"007": ("AD", "the café, it's wet."), "NA": ("HC", "none")}
SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "decomposed": lambda text: text.replace("é", "e\u0301"),
    "terminal colours": lambda text: text.replace("café", "\x1b[32mcafé\x1b[0m"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
}
TYPINGS = {
    "semicolons": "id;label;text\n007;1;The café, it’s wet .\nNA;0;None",
    "tabs": "id\tlabel\ttext\n007\t1\tThe café, it’s wet .\nNA\t0\tNone",
    "padded": ' ID , Label ,TEXT\n 007 , Dementia , "The café, it’s wet ." \nNA, CONTROL ,None',
    "title": "Our cohort; 2024,,\n,,\n" + CLEAN + ",,\n",
    "sep": "sep=,\n" + CLEAN,
    "floats": CLEAN.replace(",1,", ",1.0,").replace(",0,", ",0.0,"),
    "extensions": CLEAN.replace("007", "007.CHA").replace("NA,", "NA.wav,"),
    "line in a cell": CLEAN.replace(", it", ",\nit"),
}


@pytest.mark.parametrize(
    "data", [*(save(CLEAN) for save in SAVINGS.values()), *TYPINGS.values()], ids=[*SAVINGS, *TYPINGS]
)
def test_a_table_as_people_save_it(data):
    assert essentials(read(write("my données/a b.CSV", data))) == EXPECTED


@pytest.mark.parametrize("saving", SAVINGS)
def test_chat_as_people_save_it(saving):
    write("my données/DEMENTIA/007.CHA", SAVINGS[saving](chat("The café ,\n\tit’s wet .")))
    write("my données/__MACOSX/DEMENTIA/007.cha", b"\0")
    assert essentials(read("my données")) == {"007": EXPECTED["007"]}


def test_other_table_formats_and_column_names():
    frame = pd.DataFrame({"Who": ["007", "NA"], "Class": [1.0, 0.0], "Said": ["The café, it’s wet .", "None"]})
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    book = openpyxl.Workbook()
    book.active.append(["About this workbook"])
    sheet = book.create_sheet("data")
    for row in (["Our cohort"], [], list(frame), [7, *frame.iloc[0, 1:]], list(frame.iloc[1])):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save("t.xlsx")
    for path in ("t.parquet", "t.jsonl", "t.xlsx"):
        assert essentials(read(path, columns={"id": "Who", "label": "Class", "text": "Said"})) == EXPECTED


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id,label,text\na,1,one, two", "t.csv:2: more cells than the header"),
        ('id,label,text\na,1,"one\nb,0,two', "t.csv:2: a quotation mark"),
        ("id,label,text\na,1,one\n\na.cha,0,two", "t.csv:4: duplicate id 'a', also at t.csv:2"),
        ("id,label,text\n,1,one", "t.csv:2: the row has no id"),
        ("id,label,text\na,1,", "t.csv:2: no participant speech"),
        ("id,label,text\na,1,NA", "t.csv:2: no participant speech"),
        ('id\ttext\tlabel\na\t"oh\t1\nb\tstop"\t0', "t.csv:2: a quotation mark joins"),
        ('id,label,text\na,1,"I: go\nP: a cup"', "its speakers are I, P"),
        ("id,label,text\na,2,one", "t.csv:2: unknown label '2'"),
        ("id,label,text,Text\na,1,one,two", "t.csv:1: two columns are named 'text'"),
        ("id,label,speech\na,1,one", "t.csv:1: no column 'text' among id, label, speech"),
        ("a,1,one", "t.csv: found no header"),
        ("id,label,text\n", "t.csv: no transcripts"),
        ("id,label,text\na,1,é\nb,0,".encode() + b"\xe9", "t.csv:3: the text is damaged or mixes encodings"),
        ("id,label,text\na,1,SPEAKER_00: hello", "its speakers are SPEAKER_00"),
    ],
)
def test_an_ambiguous_table_is_refused(data, message):
    assert message in attempt(write("t.csv", data))[1].errors[0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("id,label\n007,1\n008,0", "l.csv:3: '008' has a label but no transcript"),
        ("id,label\n007,1\n7,0", "l.csv:3: '7' has a label but no transcript"),
        ("id,label\n007,1\n007.wav,0", "l.csv:3: duplicate id '007', labelled otherwise at l.csv:2"),
    ],
)
def test_a_label_file_that_does_not_fit(labels, message):
    write("c/007.txt", "a cup")
    assert message in attempt("c", label_file=str(write("l.csv", labels)))[1].errors[0]


def test_what_is_skipped_or_not_read_is_listed():
    for name, text in {"a.cha": chat("hi ."), "b.cha": "prose", "c.txt": "a cup", "d.docx": "PK"}.items():
        write(f"c/{name}", text)
    records, findings = attempt("c", skip_unreadable=True, label_file=str(write("l.csv", "id,label\na,1\nb,0")))
    assert list(records) == ["a"] and not findings.errors
    assert "c.txt, d.docx" in findings.left_out[0] and "b.cha: no CHAT utterance" in findings.left_out[1]


def test_pitts_ids_name_the_participant_in_a_table_too_unless_a_column_does():
    records = read(write("t.csv", "id,participant,text\n001-0,,a\n001-1,,b\n002-0,kim,c"))
    assert [record.participant for record in records.values()] == ["001", "001", "kim"]


def test_nested_folders_that_name_different_labels_are_refused():
    write("c/AD/Control/a.txt", "a cup")
    write("c/2/Control/b.txt", "a jar")
    records, findings = attempt("c")
    assert (
        records["b"].label == "HC" and "'AD/Control'" in findings.errors[0] and "Nested folders" in findings.errors[0]
    )
    assert read("c", label_file=str(write("l.csv", "id,label\na,0")))["a"].label == "HC"


def test_a_mistyped_column_does_not_fall_back_to_the_usual_one():
    path = write("t.csv", "id,text,asr_text\na,one,two")
    assert "no table has the column 'asr_txt'" in attempt(path, columns={"text": "asr_txt"})[1].errors[0]


def test_words_of_an_unknown_speaker_and_a_file_without_its_end_are_mentioned():
    write("c/a.json", '{"segments": [{"speaker": "PAR", "text": "a cup"}, {"text": "whose?"}]}')
    write("d/a.cha", chat("a cup .").removesuffix("@End\n"))
    assert "speaker is not known" in attempt("c")[1].left_out[0] and "may be cut off" in attempt("d")[1].warnings[0]


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
def test_a_file_name_that_is_not_utf8():
    write(os.fsdecode(b"c/Jos\xe9.txt"), "a cup")
    assert attempt("c")[1].errors[0].startswith("c/Jos?.txt: the name is not UTF-8")
