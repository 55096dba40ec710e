"""A cohort with signs of repeated visits must say who is who. One without them runs with no warning."""

import pandas as pd
import pytest
import sklearn
from helpers import sentence
from layouts import write
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from studies import configure, invoke, make_cohort, make_study, read_results, run_here

import da4icl


def cohort(ids, **columns):
    labels = [["AD", "HC"][n // 2 % 2] for n in range(len(ids))]
    return pd.DataFrame({"id": ids, "label": labels, "text": [sentence(id_, 30, 40) for id_ in ids], **columns})


def checked(ids, **columns):
    make_cohort("no model is needed", methods=["tfidf"])
    cohort(ids, **columns).to_csv("train.csv", index=False)
    return invoke("check")


def twice(first, second):
    return [pattern.format(n) for n in range(1, 13) for pattern in (first, second)]


@pytest.mark.parametrize(
    "ids",
    [
        twice("P{:02}_v1", "P{:02}_v2"),
        twice("P{:02}", "P{:02}-V2"),
        twice("P{:02}T0", "P{:02}T1"),
        twice("sub-{:02}_ses-01_cookie", "sub-{:02}_ses-02_cookie"),
        twice("visit1_{}", "visit2_{}"),
        twice("AD{}_baseline", "AD{}_follow-up"),
        twice("P{}_1", "P{}_2"),
        twice("P{}_2021-03-04", "P{}_2022-04-01"),
        twice("P{}_cookie", "P{}_picnic"),
        twice("P{}a", "P{}b"),
        [*(f"P{n}_v1" for n in range(23)), "P7_v2"],
    ],
    ids=lambda ids: ids[-1],
)
def test_ids_that_show_visits_are_refused(ids):
    done = checked(ids)
    assert done.exit_code == 1 and "seem to be visits of one person" in done.stdout
    assert "`participant` column" in done.stdout


@pytest.mark.parametrize(
    "ids",
    [
        twice("AD_{:02}", "HC_{:02}"),
        [f"{n // 4 * 2 + n % 2}_{['AD', 'HC'][n // 2 % 2]}" for n in range(24)],
        twice("site1_{:02}", "site2_{:02}"),
        twice("site1_T{:02}", "site2_T{:02}"),
        twice("T{:02}", "V{:02}"),
        twice("2021-{:02}", "2022-{:02}"),
        twice("M{}", "W{}"),
        [f"P{n}_v1" for n in range(24)],
    ],
    ids=lambda ids: ids[-1],
)
def test_ids_of_different_people_pass_with_no_warning(ids):
    done = checked(ids, visit=1)
    assert done.exit_code == 0 and "Warnings" not in done.stdout


def test_a_visit_column_needs_participants_who_then_stay_in_one_fold():
    ids, visits = [f"r{n}" for n in range(24)], [1, 2] * 12
    done = checked(ids, visit=visits)
    assert done.exit_code == 1 and "are of the visits 1, 2, but name no participant" in done.stdout
    assert checked(ids, visit=visits, participant=[f"p{n // 2}" for n in range(24)]).exit_code == 0
    run_here()
    assert read_results("folds").groupby("participant")["fold"].nunique().tolist() == [1] * 12


def test_a_participant_column_that_is_half_filled_is_refused():
    first_rows = [f"P{n // 2}" if n % 2 == 0 else "" for n in range(24)]
    assert checked(twice("P{}_v1", "P{}_v2"), participant=first_rows).exit_code == 1
    assert checked([f"r{n}" for n in range(24)], participant=first_rows, visit=[1, 2] * 12).exit_code == 1
    only_repeats = ["P1", "P1", *[""] * 22]
    assert checked([f"r{n}" for n in range(24)], participant=only_repeats, visit=[1, 2, *[1] * 22]).exit_code == 0


def test_a_repeated_number_of_any_name_is_refused_and_a_site_is_not():
    ids = [f"r{n}" for n in range(24)]
    assert "its column 'MRN' suggests" in checked(ids, MRN=[70_000 + n // 2 for n in range(24)]).stdout
    assert (
        checked(
            ids,
            site_id=[n % 3 for n in range(24)],
            rater_id=[n % 5 for n in range(24)],
            amyloid=[n // 2 for n in range(24)],
        ).exit_code
        == 0
    )


def test_a_folder_for_each_person_is_refused_until_a_table_says_who_is_who():
    make_cohort("no model is needed", methods=["tfidf"])
    configure(corpora=[{"name": "train", "path": "c"}])
    table = cohort([f"r{n}" for n in range(24)], participant=[f"P{n // 2}" for n in range(24)])
    for row in table.itertuples():
        write(f"c/{row.label}/{row.participant}/{row.id}.txt", row.text)
    assert "seems to be one person's" in invoke("check").stdout
    table[["id", "participant"]].to_csv("c/people.csv", index=False)
    assert invoke("check").exit_code == 0


def test_a_site_and_a_number_are_not_taken_for_a_participant_and_a_visit():
    done = checked(twice("101-{}", "202-{}"))
    assert done.exit_code == 1 and "visits of 2 participants. Their labels or sexes differ" in done.stdout


def test_near_copies_are_no_sign_of_visits():
    make_cohort("no model is needed", methods=["tfidf"])
    table = cohort([*(f"P{n}" for n in range(23)), "P7_2"])
    table.loc[23, ["text", "label"]] = table.loc[7, ["text", "label"]]
    table.to_csv("train.csv", index=False)
    assert invoke("check").exit_code == 0


@pytest.mark.parametrize(("first", "later"), [("{:03}-0", "{:03}-2"), ("P{}_v1", "P{}_v2")])
def test_a_later_visit_in_the_test_corpus_is_refused_unless_the_corpora_number_apart(first, later):
    make_study("no model is needed", methods=["tfidf"])
    cohort([first.format(n) for n in range(12)]).to_csv("train.csv", index=False)
    queries = cohort([later.format(n) for n in range(11, 15)])
    queries.to_csv("test.csv", index=False)
    done = invoke("check")
    assert done.exit_code == 1 and f"train/{first.format(11)} and test/{later.format(11)} are visits" in done.stdout
    queries.loc[3, "id"] = first.format(0)  # another text under a support transcript's id
    queries.to_csv("test.csv", index=False)
    assert invoke("check").exit_code == 0


@pytest.mark.parametrize(
    ("at_second_site", "exit_code"),
    [
        ({"sex": "F", "age": 72}, 1),
        ({"sex": ["M", *"F" * 11], "age": [70, 7, *[70] * 10]}, 1),  # two typing errors
        ({}, 1),
        ({"sex": "M", "age": 70}, 0),
        ({"sex": "F", "age": 85}, 0),
    ],
)
def test_ids_that_differ_in_a_last_word_are_one_person_unless_sex_or_age_says_otherwise(at_second_site, exit_code):
    make_study("no model is needed", methods=["tfidf"])
    cohort([f"{n}_Cinderella" for n in range(12)], sex="F", age=70).to_csv("train.csv", index=False)
    cohort([f"{n}_Dog" for n in range(12)], **at_second_site).to_csv("test.csv", index=False)
    done = invoke("check")
    assert (done.exit_code, "are visits of one person" in done.stdout) == (exit_code, bool(exit_code))


def test_the_ids_can_stand_for_the_participants():
    checked(twice("P{}a", "P{}b"))
    configure(columns={"participant": "id"})
    assert invoke("check").exit_code == 0


def test_groups_reach_the_inner_folds_of_a_search():
    table = cohort([f"P{n // 2}_v{n % 2}" for n in range(48)]).set_index("id")
    groups = [n // 2 for n in range(48)]
    calibrated = da4icl.Classifier({"use": "tfidf", "calibrate": True})
    search = GridSearchCV(calibrated, {"method__min_people": [1, 2]}, cv=StratifiedGroupKFold(2), error_score="raise")
    with pytest.raises(da4icl.StudyError, match=r"are one person's.*enable_metadata_routing"):
        search.fit(table["text"], table["label"], groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        best = search.fit(table["text"], table["label"], groups=groups).best_estimator_
    direct = sklearn.clone(best).fit(table["text"], table["label"], groups=groups)
    assert best.predict_proba(table["text"]) == pytest.approx(direct.predict_proba(table["text"]))
