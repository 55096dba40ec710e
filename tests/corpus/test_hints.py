"""A line that a message offers works when it is put where the message says, whatever other corpus the study has."""

import re

import pytest
import yaml
from helpers import SHARED_DATA, sentence
from layouts import write
from studies import ROOT, write_table

from da4icl import StudyError
from da4icl.commands.check import Preview
from da4icl.config.loading import parse_settings
from da4icl.corpus.standalone import read_new

HINT = re.compile(r"`([^`]+)` in the entry of '(\w+)' under `corpora`")
SITE_A = {"Samples": "a{n}", "Group": "{label}", "MEEM": "2{n}", "Speech": "{text}"}
A_COLUMNS = {"id": "Samples", "label": "Group", "mmse": "MEEM", "text": "Speech"}


def table(path, columns, labels=("AD", "HC")):
    """Ten people, with a template for each column's cells."""
    people = [{"n": n, "label": labels[n % len(labels)], "text": sentence(f"{path}{n}", 10)} for n in range(10)]
    write_table(path, [list(columns), *([cell.format(**person) for cell in columns.values()] for person in people)])


def two_sites(second, **config):
    table("a.csv", SITE_A)
    corpora = [{"name": "a", "path": "a.csv"}, {"name": "b", **second}]
    return {"corpora": corpora, "support": "a", "columns": A_COLUMNS, "methods": ["tfidf"]} | config


def preview(config):
    return Preview(parse_settings(config))


def follow(message, config, header="..."):
    """Does what a message says, to the letter. `header` is what the user knows and the message cannot."""
    line, corpus = HINT.search(message).groups()
    (entry,) = (entry for entry in config["corpora"] if entry["name"] == corpus)
    entry |= yaml.safe_load(line.replace("...", header))


def rows_after_one_hint(config, header="..."):
    """The second site's rows, once the first problem's hint has been followed. The first site must read as before."""
    before = preview(config)
    follow(before.findings.errors[0], config, header)
    after = preview(config)
    assert after.findings.errors == ()
    assert [row for row in after.rows if row["corpus"] == "a"] == [row for row in before.rows if row["corpus"] == "a"]
    return [row for row in after.rows if row["corpus"] == "b"]


@pytest.mark.parametrize(
    ("columns", "has_mmse"),
    [
        ({"Sample": "b{n}", "Group": "{label}", "Speech": "{text}"}, False),
        ({"Sample": "b{n}", "Group": "{label}", "Said: all": "{text}", "MEEM": "2{n}"}, True),
        ({"id": "b{n}", "label": "{label}", "text": "{text}", "Status": "seen"}, False),
        ({"Samples": "b{n}", "Diagnosis (2020)": "{label}", "Speech": "{text}", "MMSE total": "2{n}"}, True),
    ],
)
def test_a_second_table_with_other_headers(columns, has_mmse):
    table("b.csv", columns)
    rows = rows_after_one_hint(two_sites({"path": "b.csv"}))
    assert [(row["id"], row["label"]) for row in rows[:2]] == [("b0", "AD"), ("b1", "HC")]
    assert rows[1]["mmse"] == (21 if has_mmse else None) and rows[1]["text"] == sentence("b.csv1", 10)


@pytest.mark.parametrize("own", [{}, {"columns": {"id": "Sample"}}, {"columns": {}}])
def test_a_second_folder_with_a_label_file(own):
    for n in range(10):
        write(f"b/b{n}.txt", sentence(n))
    table("b.csv", {"Chart ID": "7{n}", "Sample": "b{n}.txt", "Status": "seen", "Befund": "{label}"})
    rows = rows_after_one_hint(two_sites({"path": "b", "label_file": "b.csv", **own}))
    assert [row["label"] for row in rows] == ["AD", "HC"] * 5


def test_a_hint_keeps_the_names_that_only_the_label_file_has():
    table("b.csv", {"Subject": "b{n}", "Speech": "{text}"})
    table("labels.csv", {"Subject": "b{n}", "Group": "{label}", "MEEM": "2{n}"})
    rows = rows_after_one_hint(two_sites({"path": "b.csv", "label_file": "labels.csv"}))
    assert (rows[1]["label"], rows[1]["mmse"]) == ("HC", 21)


def test_two_tables_of_one_corpus_that_name_the_id_differently_are_told_to_rename_one():
    table("b.csv", {"Samples": "b{n}", "Speech": "{text}"})
    table("labels.csv", {"Sample": "b{n}", "Group": "{label}", "MEEM": "2{n}"})
    config = two_sites({"path": "b.csv", "label_file": "labels.csv"})
    (error,) = preview(config).findings.errors
    assert error.endswith("Rename its column 'Sample' to `id`.") and not HINT.search(error)
    table("labels.csv", {"id": "b{n}", "Group": "{label}", "MEEM": "2{n}"})
    assert preview(config).findings.errors == ()


def test_new_transcripts_are_told_to_rename_since_the_config_must_go_on_suiting_the_study(tmp_path):
    reading = parse_settings(two_sites({"path": "b.csv"})).corpora[0].reading
    table("new.csv", {"Sample": "n{n}", "Said": "{text}"})
    (error,) = read_new([tmp_path / "new.csv"], {}, reading)[1].errors
    assert error.endswith("Rename its column 'Sample' to `id` and its column 'Said' to `text`.")
    table("new.csv", {"id": "n{n}", "text": "{text}"})
    assert len(read_new([tmp_path / "new.csv"], {}, reading)[0]) == 10


def test_leaving_out_a_label_of_the_second_site_keeps_those_that_the_study_leaves_out():
    table("b.csv", SITE_A | {"Samples": "b{n}"}, labels=("AD", "HC", "MCIs", "Vascular"))
    labels = [{"name": "AD"}, {"name": "MCI", "aliases": ["MCIs"]}, {"name": "HC"}]
    rows = rows_after_one_hint(two_sites({"path": "b.csv"}, labels=labels, ignore_labels=["MCI"]))
    assert [row["id"] for row in rows] == ["b0", "b1", "b4", "b5", "b8", "b9"]


def test_a_source_of_labels_that_only_the_first_site_has():
    table("b.csv", SITE_A | {"Samples": "b{n}"})
    config = two_sites({"path": "b.csv"}, label_from="label_file")
    config["corpora"][0]["label_file"] = "a.csv"
    assert [row["label"] for row in rows_after_one_hint(config)] == ["AD", "HC"] * 5


def test_naming_a_column_that_only_the_support_corpus_has():
    table("b.csv", SITE_A | {"Samples": "b{n}"})
    config = two_sites({"path": "b.csv"}, target="moca", folds=2)
    table("a.csv", SITE_A | {"Who": "p{n}", "Total": "1{n}", "visit": "{n}"})
    for cause, header in {"target is moca": "Total", "name no participant": "Who"}.items():
        (error,) = (error for error in preview(config).findings.errors if cause in error)
        follow(error, config, header)
    after = preview(config)
    assert after.findings.errors == ()
    assert (after.rows[1]["participant"], after.rows[1]["further"]) == ("p1", '{"moca": 11.0}')


def test_a_target_that_turns_out_to_hold_classes():
    table("a.csv", {"Samples": "a{n}", "Stage": "{label}", "text": "{text}"}, labels=("early", "late"))
    config = {"corpora": [{"name": "a", "path": "a.csv"}], "columns": {"id": "Samples"}, "folds": 2}
    config |= {"methods": ["tfidf"], "target": "Stage"}
    (error, *_) = preview(config).findings.errors
    assert "remove `target`, list them in `labels`" in error
    follow(error, config)
    after = preview(config | {"target": "label", "labels": [{"name": "early"}, {"name": "late"}]})
    assert after.findings.errors == () and after.rows[1]["label"] == "late"


def test_a_covariate_with_a_reserved_name():
    table("a.csv", {"id": "a{n}", "label": "{label}", "text": "{text}", "group": "site{n}"})
    config = {"corpora": [{"name": "a", "path": "a.csv"}], "folds": 2, "methods": ["tfidf"]}
    with pytest.raises(StudyError, match="write my_group here, and add `my_group: group` to every `columns`"):
        preview(config | {"covariates": ["group"]})
    after = preview(config | {"covariates": ["my_group"], "columns": {"my_group": "group"}})
    assert after.rows[1]["further"] == '{"my_group": "site1"}'


def test_a_corpus_own_columns_still_replace_the_studys():
    table("b.csv", {"Sample": "b{n}", "label": "{label}", "Group": "site 2", "text": "{text}"})
    found = preview(two_sites({"path": "b.csv", "columns": {"id": "Sample"}}))
    assert found.findings.errors == () and found.rows[-1]["label"] == "HC"


@pytest.mark.skipif(not (SHARED_DATA / "dnlt-bp").is_dir(), reason="DNLT-BP is not here")
def test_dog_joins_a_cinderella_study_after_one_hint(tmp_path):
    (tmp_path / "data").symlink_to(SHARED_DATA)
    config = yaml.safe_load((ROOT / "benchmarks/studies/cinderella.yaml").read_text())
    config["corpora"].append({"name": "b", "path": "data/dnlt-bp/Dog", "label_file": "data/dnlt-bp/dog.csv"})
    rows = rows_after_one_hint(
        config | {"support": "cinderella", "methods": ["tfidf"], "reference": None, "comparisons": []}
    )
    assert len(rows) == 106 and all(row["label"] and row["age"] for row in rows)
