"""One site exports a method, and another validates it on its own labelled people."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from clinic import THREE, make_clinic, people, run_without_pages
from scipy import stats
from studies import configure, invoke, read_results, run_here

import da4icl
from da4icl.commands.export import export

TITLE = "Picture descriptions in English"


def flat(path):
    return " ".join(Path(path).read_text().split())


def develop(model="no model", **config):
    Path("home").mkdir()
    with chdir("home"):
        config = {"methods": [{"use": "tfidf", "min_people": 5}], "labels": THREE[::2], "title": TITLE} | config
        make_clinic(model, 3, 0, **config)
        people("support", 24, ("AD", "HC")).to_csv("train.csv", index=False)
        run_here()
        export(Path("../shared"))


def second_site(classes=("AD", "MCI", "HC")):
    cohort = people("away", 30, classes)
    cohort.to_csv("away.csv", index=False)
    return cohort, invoke("init", "study", "--cohort", "away.csv", "--from", "shared").output


def test_an_export_is_validated_as_a_fixed_model_with_its_own_prompt(llama):
    develop(llama, methods=["recipe"], min_sensitivity=0.9, drop_phrases=["uh"])
    card = flat("shared/README.md")
    assert all(fact in card for fact in (TITLE, "12 AD and 12 HC", "Sensitivity (%)", "Specificity (%)", "--cohort"))
    assert "A possible confound: education." in card
    cohort, said = second_site()
    assert "Left out 10 MCI" in said
    cohort = cohort.query("label != 'MCI'").set_index("id")
    expected = da4icl.predict(texts=cohort["text"].to_dict(), export="shared").set_index("id")
    with chdir("study"):
        configure(seeds=2, calibrate=True, title="Our clinic")
        assert "The study is ready to run" in invoke("check").output
        run_here()
        predictions = read_results("predictions").set_index("id")
        for column in ("margin", "threshold"):
            assert predictions[column].to_dict() == pytest.approx(expected[column].to_dict(), abs=1e-4)
        assert len(predictions) == 20 and predictions["fold"].isna().all()
        assert read_results("baselines").groupby("method")["seed"].nunique().eq(2).all()

        row = read_results("accuracy").iloc[0]
        interval = stats.binomtest(row["tp"], 10).proportion_ci(method="wilson")
        assert (row["sensitivity_low"], row["sensitivity_high"]) == pytest.approx(interval, abs=1e-4)
        for name in ("report.html", "methods.txt"):
            text = flat(f"results/{name}")
            assert all(fact in text for fact in ("external validation of a fixed model", TITLE, "12 AD and 12 HC"))
            assert "Our clinic" in text and str(Path.cwd().parent) not in text and str(llama) not in text
        assert "Score " in invoke("explain", cohort.index[0]).output
        with pytest.raises(da4icl.StudyError, match="is an export"):
            da4icl.predict(texts={"new": "the boy"})


def test_an_export_of_a_number_is_validated_against_guessing_the_mean():
    develop(target="mmse")
    cohort, _ = second_site()
    with chdir("study"):
        configure(seeds=1)
        run_here()
        errors = read_results("predictions").eval("predicted - label")
        low, high = errors.mean() - 1.96 * errors.std(), errors.mean() + 1.96 * errors.std()
        assert len(errors) == len(cohort) and set(read_results("differences")["reference"]) == {"mean"}
        page = flat("results/report.html")
        assert f"limits of agreement of {low:+.2f} to {high:+.2f}" in page and "Guessing the mean has an RMSE" in page


def test_a_study_that_does_not_suit_the_export_is_refused_before_any_work():
    develop(pauses=True)
    second_site(("AD", "HC"))
    entry = {"use": "exported", "path": "../shared"}
    with chdir("study"):
        for config, message in [
            ({"labels": [{"name": "HC"}, {"name": "AD"}]}, "has the classes AD, HC, and this study has HC, AD"),
            ({"target": "mmse"}, "Set `target: label`"),
            ({"pauses": False}, "read with `pauses: true`"),
            ({"methods": [entry | {"calibrate": True}]}, "an exported method is fixed"),
            ({"methods": [{"use": "blend", "of": ["tfidf", entry]}]}, "cannot blend an exported method"),
        ]:
            with pytest.raises(da4icl.StudyError, match=message):
                run_without_pages(**config)
        shutil.rmtree("../shared")
        with pytest.raises(da4icl.StudyError, match=r"has no export\.json"):
            run_without_pages()


def test_init_says_when_it_pools_folders_and_takes_in_unlabelled_transcripts():
    for story, count in {"Cinderella": 8, "Dog": 6}.items():
        Path("data", story).mkdir(parents=True)
        for row in people(story, count, ("AD", "HC")).itertuples():
            Path("data", story, f"{row.id}.txt").write_text(row.text)
    people("Cinderella", 8, ("AD", "HC"))[["id", "label"]].to_csv("data/labels.csv", index=False)
    said = invoke("init", "study", "--cohort", "data").output
    assert "6 more transcripts have no label" in said and "pools the folders Cinderella (8), Dog (6)" in said
    assert "title: null" in Path("study/config.yaml").read_text()
