"""`init --cohort` writes a config that reads the cohort as it is."""

from pathlib import Path

import pytest
from clinic import people
from studies import invoke

from da4icl.commands.init import init_study
from da4icl.config.loading import load_settings
from da4icl.corpus.reader import read_corpus
from da4icl.errors import StudyError

TFIDF = ("--config", "methods=[tfidf]", "reference=tfidf")
HEADERS = {
    "id": "Sample",
    "label": "Group",
    "text": "What was said",
    "age": "Age (years)",
    "mmse": "MEEM",
    "education": "Schooling",
}


def read(cohort, label_file=None, more=""):
    init_study(Path(), "cohort", Path(cohort), label_file and Path(label_file))
    with Path("config.yaml").open("a") as config:
        config.write(more)
    settings = load_settings()
    records, findings = read_corpus(settings.corpora[0], settings.labels)
    assert not findings.errors and not findings.warnings
    return settings, records


def write_folders(rows, names):
    for row in rows.itertuples():
        Path("talks", names[row.label]).mkdir(parents=True, exist_ok=True)
        Path("talks", names[row.label], f"{row.id}.txt").write_text(row.text)


@pytest.mark.parametrize("name", ["cohort.csv", "cohort.xlsx"])
def test_a_table_with_headers_of_its_own(name):
    rows = people("support", 9)
    written = rows.replace({"label": {"HC": "Healthy control"}}).rename(columns=HEADERS)
    written.to_csv(name, sep=";", index=False) if name.endswith("csv") else written.to_excel(name, index=False)
    settings, records = read(name)
    assert (settings.label_names, settings.covariates) == (("AD", "MCI", "HC"), ("age", "sex", "education"))
    found = [[r.id, r.label, r.text, r.age, r.mmse, r.further["education"]] for r in records]
    assert found == rows[list(HEADERS)].to_numpy().tolist()
    config = Path("config.yaml").read_text()
    assert "# target: mmse" in config and len(config.splitlines()) < 35
    assert settings.redraw_folds and len(settings.repeats) > 1


@pytest.mark.parametrize(
    ("table", "given"), [("talks.csv", None), ("talks/who.csv", None), ("other.csv", "other.csv"), ("", None)]
)
def test_folders_with_a_table_beside_them_inside_them_named_or_absent(table, given):
    write_folders(rows := people("support", 9), {"AD": "ADs", "MCI": "MCIs", "HC": "Controls"})
    if table:
        rows.drop(columns="text").assign(id=rows["id"] + ".txt").rename(columns=HEADERS).to_csv(table, index=False)
    settings, records = read("talks", given)
    assert [settings.label_names.index(record.label) for record in records] == [0, 1, 2] * 3
    assert settings.label_names[::2] == ("AD", "HC") and all((record.mmse is None) != bool(table) for record in records)


@pytest.mark.parametrize("names", [("yes", "no: {x}", "#1"), ("0", "1", "2")])
def test_other_classes_stay_text_and_get_a_prompt_of_their_own(names):
    people("support", 9).assign(label=names * 3).to_csv("cohort.csv", index=False)
    settings, records = read("cohort.csv")
    assert [record.label for record in records] == list(names * 3) and "dementia" not in settings.prompt.system


@pytest.mark.parametrize("labels", [("AD", "HC"), ("AD", "MCI", "HC")])
def test_the_config_shows_a_prompt_that_names_no_picture_for_the_user_to_edit(labels):
    people("support", 9, labels).to_csv("cohort.csv", index=False)
    settings, _ = read("cohort.csv")
    assert "{labels}" in settings.prompt.system and "picture" not in settings.prompt.system
    edited = Path("config.yaml").read_text().replace("You will read", "The task is the story of Cinderella. Read")
    Path("config.yaml").write_text(edited)
    assert "the story of Cinderella" in load_settings().prompt.system
    Path("config.yaml").write_text(edited + "prompt: {system: Mine.}\n")
    assert load_settings().prompt.system == "Mine."


def test_what_a_user_adds_at_the_end_replaces_a_guess_and_nothing_else():
    people("support", 4).assign(label=["bad", "good"] * 2).to_csv("cohort.csv", index=False)
    settings, _ = read("cohort.csv", more="labels: [{name: good}, {name: bad}]\nprompt: {system: Mine.}\n")
    assert (settings.label_names, settings.prompt.system, settings.prompt.answer_turn) == (
        ("good", "bad"),
        "Mine.",
        "assistant",
    )
    with Path("config.yaml").open("a") as config:
        config.write("labels: [{name: bad}, {name: good}]\n")
    with pytest.raises(StudyError, match="'labels' appears twice"):
        load_settings()


def test_1_and_0_are_classes_of_their_own_and_1_is_positive():
    people("support", 4).assign(label=[0, 1] * 2).to_csv("cohort.csv", index=False)
    settings, records = read("cohort.csv")
    assert settings.label_names == ("1", "0") and [record.label for record in records] == ["0", "1"] * 2


def test_codes_take_the_names_of_their_folders():
    write_folders(rows := people("support", 6, ("AD", "HC")), {"AD": "Dementia", "HC": "Controls"})
    rows[["id"]].assign(label=[0, 1] * 3).to_csv("talks.csv", index=False)
    assert [record.label for record in read("talks")[1]] == rows["label"].tolist()


def test_folders_that_contradict_the_table_do_not_become_its_aliases():
    write_folders(rows := people("support", 6, ("AD", "HC")), {"AD": "Controls", "HC": "ADs"})
    rows[["id", "label"]].to_csv("talks.csv", index=False)
    init_study(Path(), "cohort", Path("talks"))
    assert (
        "the label file says AD but the folder says 'Controls'" in invoke("check", *TFIDF).output.partition("stop")[2]
    )


@pytest.mark.parametrize(("table", "given"), [("talks.csv", None), ("talks/who.csv", None), ("who.csv", "who.csv")])
def test_class_folders_with_a_table_of_participants(table, given):
    write_folders(rows := people("support", 8, ("AD", "HC")), {"AD": "AD", "HC": "HC"})
    rows[["id"]].assign(participant=list("abcd") * 2).to_csv(table, index=False)
    _, records = read("talks", given)
    assert [(record.label, record.participant) for record in records] == list(
        zip(rows["label"], "abcd" * 2, strict=True)
    )


def test_of_several_likely_columns_the_first_is_not_simply_taken():
    rows = people("support", 6, ("AD", "HC"))
    table = rows[["id", "text"]].assign(dx___1=[0, 1] * 3, dx___2=[1, 0] * 3, age_at_onset=50, age_at_visit=rows["age"])
    table.assign(mmse_orient=9, mmse_date="2024-01-05", mmse_v1=rows["mmse"]).to_csv("cohort.csv", index=False)
    _, records = read("cohort.csv")
    assert [[record.age, record.mmse] for record in records] == rows[["age", "mmse"]].to_numpy().tolist()
    assert {record.label for record in records} == {None}
    assert "dx___1, dx___2" in Path("config.yaml").read_text()


def test_participant_id_may_be_the_id():
    rows = people("support", 6).rename(columns={"id": "participant_id"})
    rows.to_csv("cohort.tsv", sep="\t", index=False)
    assert [record.id for record in read("cohort.tsv")[1]] == rows["participant_id"].tolist()
