"""Transcripts and tables in the shapes that recognisers, meeting software and survey tools write."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from helpers import SHARED_DATA
from layouts import chat, write

from da4icl.config.study import Settings
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.standalone import read_texts
from da4icl.settings import CorpusSettings, Reading

ONE, TWO, ASK = "A girl reaches up.", "Her mother dries a cup.", "What else is going on?"
SAID = "a girl reaches up. her mother dries a cup."


def vtt(*cues, head="WEBVTT\n\n"):
    return head + "\n".join(f"00:00:0{n}.000 --> 00:00:0{n + 1}.000\n{cue}\n" for n, cue in enumerate(cues))


def srt(*cues):
    return "\n".join(f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{cue}\n" for n, cue in enumerate(cues))


def segments(*turns, key="speaker"):
    return [{"start": n, "text": f" {words}"} | ({key: who} if who else {}) for n, (who, words) in enumerate(turns)]


TURNS = [("SPEAKER_01", ONE), ("SPEAKER_00", ASK), ("SPEAKER_01", TWO)]
# By file name: its contents, and the setting `speaker`.
FILES = {
    "name-then-time.txt": (
        f"Speaker 2  0:01\n{ONE}\n\nSpeaker 1  0:07\n{ASK}\n\nSpeaker 2  0:09\n{TWO}\n",
        "Speaker 2",
    ),
    "time-then-name.txt": (f"[00:00:01] PAR: {ONE}\n[00:00:07] INV: {ASK}\n[00:00:09] PAR: {TWO}\n", None),
    "name-with-time.txt": (f"Patient (00:01): {ONE}\nDoctor (00:07): {ASK}\nPatient (00:09): {TWO}\n", None),
    "stamps-at-the-end.txt": (f"I: {ASK} #00:00:02-4#\nB: {ONE} #00:00:05-1#\nB: {TWO} #00:00:09-0#\n", "B"),
    "spans.txt": (f"[0.00s -> 2.50s]  {ONE}\n[2.50s -> 5.00s]  {TWO}\n", None),
    "events.txt": (f"[00:00:00.000 --> 00:00:02.000]  {ONE}\n[BLANK_AUDIO]\n(coughing)\n{TWO}\n", None),
    "bracketed-speakers.txt": (
        "".join(f"[00:00:0{n}.000 --> 00:00:0{n + 1}.000]  (speaker {w[-1]}) {t}\n" for n, (w, t) in enumerate(TURNS)),
        "speaker 1",
    ),
    "tiers.txt": (f"PAR\t\t0.5\t2.0\t1.5\t{ONE}\nINV\t\t2.0\t3.0\t1.0\t{ASK}\nPAR\t\t3.0\t5.0\t2.0\t{TWO}\n", None),
    "subtitles-as-text.txt": (srt(ONE, TWO), None),
    "voices.vtt": (vtt(f"<v.loud Participant>{ONE}</v>", f"<v Examiner>{ASK}", f"<v Participant>{TWO}"), None),
    "long-names.vtt": (
        vtt(f"<v Roe, Ann (Ward 4)>{ONE}</v>", f"<v Poe, Ed>{ASK}</v>", f"<v Roe, Ann (Ward 4)>{TWO}</v>"),
        "Roe, Ann (Ward 4)",
    ),
    "pronouns.vtt": (vtt(f"Participant: {ONE}", f"Dr. Poe (he/him): {ASK}", f"Participant: {TWO}"), None),
    "rolling.vtt": (vtt("A girl<00:00:00.500><c> reaches up.</c>", ONE, f"{ONE}\n{TWO}", TWO), None),
    "highlighted.srt": (srt("<u>A girl</u> reaches up.", "A girl <u>reaches up.</u>", f"<u>{TWO}</u>"), None),
    "styled.srt": (srt(f'{{\\an8}}<font color="#fff"><i>{ONE}</i></font>', f"<b>{TWO}</b>"), None),
    "segments.json": (json.dumps({"text": f"{ONE} {ASK} {TWO}", "segments": segments(*TURNS)}), "SPEAKER_01"),
    "one-without-speaker.json": (json.dumps({"segments": segments(*TURNS, (None, "Hm."))}), "SPEAKER_01"),
    "beside-chunks.json": (json.dumps({"speakers": segments(*TURNS), "text": f"{ONE} {ASK} {TWO}"}), "SPEAKER_01"),
    "nested.json": (json.dumps({"model": {"type": "x"}, "transcription": segments((None, ONE), (None, TWO))}), None),
    "whole.json": (json.dumps({"results": {"transcripts": [{"transcript": f"{ONE} {TWO}"}], "items": []}}), None),
    "segments.csv": (f'start,end,text\n0,2000," {ONE}"\n2000,4000," {TWO}"\n', None),
    "segments.tsv": (f"start\tend\ttext\n0\t2000\t{ONE}\n2000\t4000\t{TWO}\n", None),
    "html-cell.csv": (f'id,text\na,"<p>{ONE}</p><p><span style=""x"">{TWO}</span>&nbsp;</p>"\n', None),
}
SAVED = {
    "as it is": lambda text: text.encode(),
    "CRLF and a BOM": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def texts(name, content=None, **reading):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    records, findings = read_texts([Path(name)], Reading(**reading))
    return [record.text for record in records], findings


def corpus(path, labels=None, **settings):
    records, findings = read_corpus(CorpusSettings(name="c", path=path, **settings), labels or Settings().labels)
    return {record.id: record for record in records}, findings


def workbook(name, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    book.save(name)
    return name


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_only_the_participants_words_are_read(name, saved):
    content, speaker = FILES[name]
    found, findings = texts(name, SAVED[saved](content), speaker=speaker)
    assert (found, findings.errors, findings.warnings) == ([SAID], (), ())


@pytest.mark.parametrize(
    "speech",
    [
        "they came home at 2:00 and it was wet.",
        "2:00 is when they eat.",
        "Final word: the sink runs over.",
        "she has 2 < 3 cups and 5 > 4 plates.",
        "the patient mother dries a cup.",
    ],
)
def test_times_and_colons_in_a_sentence_are_speech(speech):
    assert texts("a.txt", speech)[0] == [speech.lower()]


def test_a_speaker_who_repeats_a_line_is_not_taken_for_rolling_captions():
    assert texts("a.srt", srt("no no", "no no", ONE))[0] == ["no no no no a girl reaches up."]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{ONE}\nand 00:01.5 --> 00:02.0 {TWO}", "a.txt:2: this line holds a time"),
        (f"{ONE}\n>> {ASK}", "a.txt:2: this line holds a speaker's label"),
        (f'{ONE}\n<Turn speaker="a">{TWO}</Turn>', "a.txt:2: this line holds markup"),
        (f"{{\\rtf1\\ansi {ONE}}}", "a.txt: this is RTF"),
        (f"{ONE}\n{{\\rtf1\\ansi {TWO}}}", "a.txt:2: this line holds markup"),
        (f"Ann Roe: {ONE}\nEd Poe: {ASK}", "its speakers are Ann Roe, Ed Poe. Set `speaker`"),
        ("PAR: I see two things.\nFirst: a girl.\nSecond: a cup.", "a.txt:2: 'First:' could be a speaker"),
    ],
)
def test_structure_that_is_not_understood_is_refused_with_its_line(content, cause):
    found, findings = texts("a.txt", content)
    assert found == []
    assert cause in findings.errors[0]


def test_a_speaker_setting_that_picks_nothing_or_little_is_refused_and_a_file_can_name_each():
    Path("talks").mkdir()
    write("talks/a.json", json.dumps({"segments": segments(*TURNS)}))
    write("talks/b.json", json.dumps({"segments": segments(("SPEAKER_00", f"{ONE} {TWO}"), ("SPEAKER_01", "Go on."))}))
    write("talks/c.txt", SAID)
    errors = " ".join(texts("talks", speaker="SPEAKER_01")[1].errors)
    assert "b.json (18%)" in errors
    assert "no speakers are marked in talks/c.txt" in errors
    assert "a.json" not in errors
    write("who.csv", "id;speaker\na;SPEAKER_01\nb.wav;SPEAKER_00\n")
    assert texts("talks", speaker_file="who.csv")[0] == [SAID] * 3


@pytest.mark.parametrize(
    ("encoding", "speech"),
    [
        ("cp1250", "dziewczynka sięga po słoik, a chłopiec spada ze stołka. zlew się przelewa."),
        ("cp1253", "το κορίτσι απλώνει το χέρι και η μητέρα σκουπίζει ένα πιάτο."),
        ("cp1251", "девочка тянется к банке, а мама вытирает тарелку."),
        ("cp1252", "a mãe enxuga a louça e não vê a água no chão."),
        ("mac_roman", "a mãe enxuga a louça e não vê a água no chão."),
    ],
)
def test_an_old_encoding_is_detected_or_set(encoding, speech):
    for setting in ("auto", encoding):
        found, findings = texts("a.txt", speech.encode(encoding), encoding=setting)
        assert (found, findings.warnings) == ([speech], ())


@pytest.mark.skipif(not (SHARED_DATA / "dnlt-bp").is_dir(), reason="DNLT-BP is not here")
@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman"])
def test_real_transcripts_in_an_old_encoding(encoding):
    for path in (SHARED_DATA / "dnlt-bp").glob("*/*/*.txt"):
        saved = path.read_text(encoding="utf-8-sig").encode(encoding, errors="ignore")
        assert texts("a.txt", saved)[0] == texts("b.txt", saved.decode(encoding))[0] != [], path


def test_the_encoding_setting_reads_what_is_never_guessed_and_leaves_unicode_alone():
    assert texts("a.csv", "id,text\na,não é.".encode("cp850"), encoding="cp850")[0] == ["não é."]
    assert texts("b.txt", "não é.", encoding="mac_roman")[0] == ["não é."]


def test_gems():
    lines = ["@G:\tCookie", "*PAR:\tone .", "@Bg:\taside", "*PAR:\ttwo .", "@Eg:\taside", "*PAR:\tthree ."]
    write("a.cha", chat("x").replace("@End", "\n".join([*lines, "@G:\tOther", "*PAR:\tfour .", "@End"])))
    assert texts("a.cha")[0] == ["one. two. three."]
    assert texts("a.cha", gem="")[0][0].endswith("one. two. three. four.")


def test_a_workbooks_line_breaks_tabs_and_merged_cells():
    rows = [("id", "label", "participant", "text"), ("a", "AD", "p", f"{ONE}_x000D_\n{TWO}")]
    records, findings = corpus(workbook("t.xlsx", [*rows, ("b", None, None, f"{ONE}\t{TWO}")], "B2:B3", "C2:C3"))
    assert [(r.label, r.participant, r.text) for r in records.values()] == [("AD", "p", SAID)] * 2
    assert not findings.errors


def test_the_codes_of_statistics_packages_are_missing_values():
    rows = [("id", "participant", "sex", "age", "mmse", "text"), *((n, "#NULL!", "#NULL!", 999, 88, ONE) for n in "ab")]
    records, findings = corpus(workbook("t.xlsx", rows))
    assert {(r.participant, r.sex, r.age, r.mmse) for r in records.values()} == {(None,) * 4}
    assert [warning.split()[0] for warning in findings.warnings] == ["age", "mmse"]


def test_a_surveys_further_header_rows_are_no_transcripts():
    write("t.csv", f'Rid,Q1\nResponse,Describe it.\n"{{""ImportId"":""a""}}","{{""ImportId"":""b""}}"\nR_1,{ONE}\n')
    assert list(corpus("t.csv", columns={"id": "Rid", "text": "Q1"})[0]) == ["R_1"]


def test_a_row_for_each_visit_is_named_as_that():
    write("t.csv", f"id,event,text\n1,first,\n1,second,{ONE}\n")
    (error,) = corpus("t.csv")[1].errors
    assert "One id has several rows" in error
    assert "skip_unreadable" not in error


def test_folders_that_match_no_label_are_named():
    write("talks/ADs/a.txt", ONE)
    write("talks/Controls/b.txt", TWO)
    assert "the folders ADs, Controls match no label" in corpus("talks")[1].warnings[0]


def test_a_table_without_the_usual_columns_shows_its_own_and_the_line_to_add():
    write("t.csv", f"Subject,Group,Speech\na,AD,{ONE}\nb,AD,{TWO}\n")
    (error,) = corpus("t.csv")[1].errors
    assert "Its columns are Subject, Group, Speech" in error
    assert '`columns: {id: "Subject", text: "Speech"}`' in error


def test_a_label_spelled_na_is_a_label():
    write("t.csv", f"id,label,text\na,NA,{ONE}\nb,AMN,{TWO}\nc,n/a,{ASK}\n")
    records, _ = corpus("t.csv", Settings(labels=[{"name": "AMN"}, {"name": "NA"}]).labels)
    assert [record.label for record in records.values()] == ["NA", "AMN", None]


CASES = SHARED_DATA.parent / "input-cases"


@pytest.mark.skipif(not CASES.exists(), reason="the public cases are not here")
def test_cases_modelled_on_public_bug_reports():
    for name, speaker, right, may_refuse in pd.read_csv(CASES / "texts.tsv", sep="\t").fillna("").to_numpy():
        found, findings = texts(CASES / name, speaker=speaker or None)
        assert found[:1] == [right] or (may_refuse == "yes" and not found and name in findings.errors[0]), name
