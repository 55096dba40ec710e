"""Cohort tables as spreadsheets and databases leave them: each is read rightly, or refused with the way out."""

import re
import unicodedata
import zipfile
from pathlib import Path

import layouts
import openpyxl
import pandas as pd
import pytest
import yaml
from helpers import SHARED_DATA, sentence
from layouts import chat, write
from openpyxl.styles import Font
from studies import configure, invoke, run_here

from da4icl import load

STOPS = "Problems that stop a run:"


def cohort(size=12, name="s{:02}", **columns):
    rows = {
        "id": [name.format(n + 1) for n in range(size)],
        "label": ["AD", "HC"] * (size // 2),
        "age": [60 + n for n in range(size)],
        "text": [sentence(f"{name}{n}", 60, 90) for n in range(size)],
    }
    return pd.DataFrame(rows | columns)


def folders(rows, root="talk", names=None):
    for row in rows.itertuples():
        write(f"{root}/{(names or {}).get(row.label, row.label)}/{row.id}.txt", row.text)
    return root


def check(path, config=None, **entry):
    """What `da4icl check` prints of a study of one corpus."""
    configure(corpora=[{"name": "c", "path": path, **entry}], folds=2, seeds=1, methods=["tfidf"], **config or {})
    result = invoke("check")
    assert (STOPS in result.output) == bool(result.exit_code), result.output
    return result.output


def problems(path, config=None, **entry):
    return check(path, config, **entry).partition(STOPS)[2].strip()


def saved(rows, name="t.csv"):
    rows.to_excel(name, index=False) if name.endswith("xlsx") else rows.to_csv(name, index=False)
    return name


def test_what_can_be_read_rightly_is():
    visits = cohort(participant=["002", "003", "P04", "005", "006", "007", "2", "3", "p4", "5.0", "'006", "7"])
    visits = visits.assign(label=["01", "02"] * 6, age=["90+", "72;06", 88, 99, *range(60, 68)])
    saved(visits.assign(moca=[88, -4, *range(18, 28)]))
    padded = cohort(4, "{:03}")
    folders(padded, names={"AD": unicodedata.normalize("NFD", "Démence")})
    saved(padded[["age"]].assign(id=[1, 2, 3, 4], participant=["07", "x", "y", "z"]), "talk/people.csv")
    bids = cohort(4, "sub-{:02}")
    folders(bids.assign(label="."), "bids")
    bids.drop(columns="text").rename(columns={"id": "participant_id"}).to_csv("bids/participants.tsv", sep="\t")
    corpora = {"t": "t.csv", "padded": "talk", "bids": "bids", "adress": layouts.adress_test("adress")}
    entries = [{"name": name, "path": path} for name, path in corpora.items()]
    configure(corpora=entries, support="t", folds=2, seeds=1, methods=["tfidf"], covariates=["age", "moca"])
    with Path("config.yaml").open("a", encoding="utf-8") as config:
        config.write("labels: [{name: AD, aliases: [01, Démence]}, {name: HC, aliases: [02]}]\n")
    run_here()
    results = load(".")
    found = dict(list(results.transcripts.groupby("corpus")))
    assert found["t"]["label"].tolist() == ["AD", "HC"] * 6 and found["t"]["participant"].nunique() == 6
    assert found["t"]["age"][:4].tolist() == [90, 72.5, 88, 99]
    assert found["t"]["moca"].isna().tolist() == [True] * 2 + [False] * 10
    for name, rows in {"padded": padded, "bids": bids}.items():
        assert found[name][["id", "label", "age"]].to_numpy().tolist() == rows.iloc[:, :3].to_numpy().tolist()
    assert found["adress"]["label"].tolist() == ["HC", "HC", "AD", "AD"]
    assert set(pd.read_csv("results/overlap.csv", dtype=str)["id"]) == {"001"}


def test_labels_that_contradict_each_other_are_refused_unless_label_from_decides():
    rows = cohort(8).assign(label=["AD"] * 3 + ["HC"] * 5)
    folders(rows)
    saved(rows[["id"]].assign(label=["HC"] * 3 + ["AD"] * 5))
    said = problems("talk", label_file="t.csv")
    assert "the label file says HC but the folder says 'AD'" in said and "`label_from: folder`" in said
    for source in ("folder", "label_file"):
        assert not problems("talk", label_file="t.csv", label_from=source)
    saved(rows, "texts.csv")
    assert "the label column says" in problems("texts.csv", label_file="t.csv")


def test_the_papers_study_reads_pitt_by_its_folders():
    invoke("init", ".", "--paper")
    layouts.adress_train("data/ADReSS/train")
    layouts.adress_test("data/ADReSS/test")
    layouts.lu("data/Lu")
    layouts.pitt("data/Pitt")
    for number, group in enumerate(["Vascular", "Memory", "Other", "PossibleAD", "Control"], 10):
        write(f"data/Pitt/Dementia/cookie/0{number}-0.cha", chat(layouts.speech(number), group=group))
    result = invoke("check", "--config", "methods=[tfidf]", "reference=tfidf")
    assert result.exit_code == 0, result.output
    assert "12 recordings were skipped" in result.output


def test_1_and_0_are_no_labels_until_the_config_says_so():
    saved(cohort(name="S{:03}", label=[1, 0] * 6))
    said = problems("t.csv")
    line = re.search(r"If 1 is AD and 0 is HC, set `(.+?)`", said)[1]
    assert not problems("t.csv", yaml.safe_load(line))


@pytest.mark.parametrize("where", ["talk/who.csv", "who.csv"])
def test_a_table_of_participants_beside_class_folders(where):
    folders(rows := cohort())
    saved(rows[["id"]].assign(participant=[f"p{n % 6}" for n in range(12)]), where)
    said = check("talk", **{"label_file": where} if where == "who.csv" else {})
    assert STOPS not in said and "who.csv gave demographics" in said


def test_labels_under_another_header_are_not_passed_over():
    folders(rows := cohort())
    saved(rows[["id", "label"]].rename(columns={"label": "Befund"}))
    assert '`columns: {label: "Befund"}`' in problems("talk", label_file="t.csv")


@pytest.mark.parametrize(
    ("header", "values", "way_out"),
    [("PTID", list("abcdef") * 2, "PTID"), ("Session", [1, 2] * 6, "id")],
)
def test_repeats_in_a_column_that_is_not_read_are_refused(header, values, way_out):
    saved(cohort(**{header: values}))
    assert f"its column '{header}' suggests that some people have several transcripts" in problems("t.csv")
    assert not problems("t.csv", columns={"participant": way_out})


def test_rows_of_one_transcript_must_agree():
    folders(rows := cohort(sex="M"))
    table = rows.drop(columns="text")
    saved(pd.concat([table, table[:1].assign(age="60.0", sex="male"), table[1:2].assign(age=None)]))
    assert not problems("talk", label_file="t.csv")
    saved(pd.concat([table, table[:1].assign(age=63)]))
    assert "t.csv:14: duplicate id 's01', whose rows disagree on age" in problems("talk", label_file="t.csv")
    saved(table)
    saved(table[["id", "age"]].assign(age=70), "talk/earlier.csv")
    assert "the other is at talk/earlier.csv:2" in problems("talk", label_file="t.csv")


def test_rows_that_match_no_file_are_refused_only_beside_files_without_a_row():
    folders(rows := cohort())
    saved(cohort(14)[["id", "age"]], "talk/people.csv")
    said = check("talk")
    assert "2 rows match no transcript: s13, s14" in said and STOPS not in said
    saved(rows[["id", "age"]].replace("s03", "s-03"), "talk/people.csv")
    assert "1 rows match no transcript (s-03), and 1 transcripts have no row (s03)" in problems("talk")


@pytest.mark.parametrize("column", ["id", "participant"])
@pytest.mark.parametrize("value", ["4.85E+11", "4,85E+11", "5e+11", "485000000000", "2-Jan"])
def test_an_id_that_a_spreadsheet_changed_is_refused(column, value):
    saved(cohort(**{column: [value, *range(485123456780, 485123456791)]}))
    assert f"t.csv:2: the {column} '{value}' was" in problems("t.csv")


@pytest.mark.parametrize(
    "form", ["talk/AD/{}.txt", "{}.cha", r"C:\My data\{} visit 1.docx", "https://example.org/{}", "{}_cookie"]
)
def test_a_column_of_file_names_is_refused(form):
    rows = cohort()
    saved(rows.assign(text=rows["id"].map(form.format)))
    assert "holds file names, paths or codes" in problems("t.csv")


@pytest.mark.parametrize(
    "cell",
    [
        "NASK",
        "NI",
        "-99",
        "999",
        "Not recorded.",
        "fehlt",
        "see audio",
        "talk/s01.wav",
        "n.a.",
        "Not recorded due to equipment failure",
        "Participant declined the picture task",
        r"S:\Memory Clinic\AD group\P001",
    ],
)
def test_a_cell_that_is_no_speech_is_refused_or_skipped(cell):
    rows = cohort()
    rows.loc[0, "text"] = cell
    assert problems(saved(rows)).startswith("t.csv:2")
    assert not problems("t.csv", skip_unreadable=True)


def test_an_age_of_0_and_a_sex_of_9_are_missing_and_a_relatives_education_is_not_guessed():
    saved(cohort(age=[0, *range(70, 81)], sex=[9, *[1, 2] * 5, 1], father_education=range(12)))
    assert "covariates are missing: age for 1, sex for 1" in check("t.csv")
    invoke("init", "study", "--cohort", "t.csv")
    assert "father" not in Path("study/config.yaml").read_text()


def test_a_short_answer_is_speech():
    rows = cohort()
    rows.loc[:2, "text"] = ["Nothing.", "I don't know.", "uh the cookie jar"]
    assert not problems(saved(rows))


@pytest.mark.parametrize("width", [100, 173, 255, 400])
def test_texts_cut_at_a_fixed_width_are_refused(width):
    rows = cohort(24)
    saved(rows.assign(text=rows["text"].str[:width]))
    assert f"cut off at {width} characters" in problems("t.csv")


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public data are not here")
def test_real_texts_are_not_refused():
    for path in SHARED_DATA.glob("*/*support.csv"):
        assert not problems(str(path), {"labels": [{"name": name} for name in set(pd.read_csv(path)["label"])]})


def edited_workbook(edit):
    book = openpyxl.load_workbook(saved(cohort(notes="seen"), "t.xlsx"))
    edit(book.active)
    book.save("t.xlsx")
    return "t.xlsx"


def test_struck_out_and_hidden_rows_are_refused_or_skipped():
    def edit(sheet):
        sheet["A3"].font = sheet["E5"].font = Font(strike=True)
        sheet.row_dimensions[4].hidden = True

    struck, hidden = problems(edited_workbook(edit)).splitlines()
    assert "t.xlsx:3: the row is struck out" in struck and "t.xlsx:4: the row is hidden" in hidden
    assert not problems("t.xlsx", skip_unreadable=True)


@pytest.mark.parametrize(("cell", "stored", "is_refused"), [("C2", "", 1), ("C2", 0, 1), ("C2", 64, 0), ("E2", "", 0)])
def test_a_formula_needs_a_value_where_its_column_is_read(cell, stored, is_refused):
    edited_workbook(lambda sheet: sheet.__setitem__(cell, "=2024-1960"))
    with zipfile.ZipFile("t.xlsx") as source, zipfile.ZipFile("u.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, re.sub(rb"<v ?/>|<v></v>", f"<v>{stored}</v>".encode(), source.read(name)))
    said = problems("u.xlsx")
    assert "u.xlsx:2: a formula has no stored value" in said if is_refused else not said


@pytest.mark.parametrize(
    "header",
    [
        "id,label,MMSE,,text\n,,Recall,Total,",
        "id,label,MMSE,,text\nid,label,Recall,Total,text",
        ",,MMSE,,\nid,label,Recall,Total,text",
    ],
)
def test_a_header_of_two_rows_is_refused(header):
    write("t.csv", f"{header}\na,AD,1,18,the boy falls.\n")
    assert "the header has two rows" in problems("t.csv")


def test_a_table_in_the_folder_that_cannot_be_read_is_refused():
    folders(cohort())
    write("talk/people.csv", "id,age,age\ns01,60,61\n")
    assert "two columns are named 'age'" in problems("talk")


def test_elan_files_are_refused_by_name():
    write("talk/AD/a.eaf", "<ANNOTATION_DOCUMENT/>")
    assert "In ELAN, export it" in problems("talk")


def test_recordings_that_are_passed_over_are_mentioned():
    folders(cohort())
    for name in ("s01", "s13"):
        write(f"talk/AD/{name}.wav", b"RIFF")
    said = check("talk")
    assert "2 recordings were skipped" in said and "1 have no transcript: AD/s13.wav" in said
