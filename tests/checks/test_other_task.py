"""Transcripts of another picture or language are noticed, and those of the same task seldom are."""

import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import SHARED_DATA
from scipy.stats import betabinom
from sklearn.feature_extraction.text import TfidfVectorizer
from studies import configure, invoke, make_study, run_here, write_table

import da4icl
from da4icl.checks.novelty import CommonWords, Marks, SupportWords, corpus_warnings
from da4icl.commands.export import export
from da4icl.corpus.rows import transcript_rows
from da4icl.corpus.standalone import read_texts
from da4icl.settings import Reading

ANOTHER = "another task or language"


@cache
def story(picture, seed):
    """Words that every picture calls for, and words of this picture, some of them common and many rare."""
    draw = random.Random(f"{picture}{seed}")
    weights = [1 / rank for rank in range(1, 201)]
    numbers = draw.choices(range(200), weights, k=draw.randint(60, 100))
    return " ".join(f"{draw.choice(['any', picture])}{number}" for number in numbers)


def told(picture, seeds):
    return [{"text": story(picture, seed), "group": str(seed)} for seed in seeds]


def texts_of(rows):
    return [row["text"] for row in rows]


def plain_likeness(text, others):
    """With scikit-learn. The vocabulary includes the text's own words, so that those count which no other has."""
    words = sorted({word for each in (text, *others) for word in each.split()})
    vectorizer = TfidfVectorizer(vocabulary=words, sublinear_tf=True).fit(others)
    cosines = (vectorizer.transform(others) @ vectorizer.transform([text]).T).toarray().ravel()
    return np.sort(cosines)[-3:].mean()


def test_likeness_is_scikit_learns_and_a_support_transcript_is_compared_without_its_own_person():
    support = [row | {"group": str(number // 2)} for number, row in enumerate(told("jar", range(14)))]
    words = SupportWords(support)
    new = [story("jar", 99), story("dog", 99), "nothing known"]
    assert words.likeness(new) == pytest.approx([plain_likeness(text, texts_of(support)) for text in new])
    strangers = [texts_of(other for other in support if other["group"] != row["group"]) for row in support]
    assert sorted(words.own_likeness()) == pytest.approx(sorted(map(plain_likeness, texts_of(support), strangers)))


@pytest.mark.parametrize(("people", "visits"), [(8, 1), (40, 1), (20, 3)])
def test_the_share_marked_in_the_same_task_is_what_the_doubt_says_even_where_visits_are_alike(people, visits):
    same, other = [], []
    for trial in range(25):
        seeds = random.Random(trial).sample(range(400), people + 20)
        first_visits = told("jar", seeds[:people])
        support = SupportWords([row | {"text": f"{row['text']} v{n}"} for row in first_visits for n in range(visits)])
        for usual in (support, CommonWords.of(support)):
            marks = usual.marks(texts_of(told("jar", seeds[people:])))
            same.append(np.mean(marks.is_marked))
        other.append(np.mean(support.marks(texts_of(told("dog", range(10)))).is_marked))
    one_in = {8: 7, 40: 14, 20: 11}[people]
    assert f"about 1 in {one_in} " in marks.warning
    assert 0.4 / one_in < np.mean(same[::2]) < 1.5 / one_in and np.mean(same[1::2]) < 2 / one_in
    assert np.mean(other) > 0.95


def test_a_warning_needs_most_of_a_corpus_and_more_people_than_chance_would_mark():
    assert Marks([], 41).chance_of(3, 7) == pytest.approx(betabinom.sf(2, 7, 3, 39))
    assert Marks([True] * 6 + [False] * 4, 41).are_of_another_task(people=10)
    assert not Marks([True] * 5 + [False] * 5, 41).are_of_another_task(people=10)
    assert not Marks([True], 500).are_of_another_task(people=1)
    assert not Marks([True] * 6, 41).are_of_another_task(people=1)  # one person's visits
    assert not Marks([True, True, False], 10).are_of_another_task(people=3)


def test_too_few_people_and_recordings_without_words_give_no_warning():
    dog = told("dog", range(10))
    assert corpus_warnings(told("jar", range(6)), {"dog": dog})
    assert not corpus_warnings(told("jar", range(5)) * 4, {"dog": dog})
    assert not corpus_warnings(told("jar", range(20)), {"dog": [row | {"waits": True} for row in dog]})
    assert not corpus_warnings([], {"dog": dog})


def test_check_the_run_predict_and_an_export_notice_a_second_site(caplog):
    make_study("no model is needed", methods=[{"use": "tfidf", "min_people": 5, "calibrate": True}], seeds=1)
    for name, picture, seeds in [("train", "jar", range(30)), ("test", "jar", range(30, 40)), ("dog", "dog", range(8))]:
        rows = [
            (f"{name}{seed}", ["AD", "HC"][seed % 2], story(picture, seed) + " uh" * 9 * (seed % 2)) for seed in seeds
        ]
        write_table(f"{name}.csv", [("id", "label", "text"), *rows])
    configure(corpora=[{"name": name, "path": f"{name}.csv"} for name in ("train", "test", "dog")])
    warning = f"dog: 8 of 8 transcripts may be of {ANOTHER}"
    printed = invoke("check").stdout
    assert warning in printed and printed.count(ANOTHER) == 1
    run_here()
    assert warning in caplog.text and warning in Path("results/report.html").read_text()

    export(Path("out"))
    for source in ({}, {"export": "out"}):
        dog = da4icl.predict("dog.csv", **source)
        assert dog["warning"].str.contains(f"No answer: In this batch, [78] of 8 transcripts may be of {ANOTHER}").all()
        assert dog[["predicted", "probability"]].isna().all(axis=None) and dog["margin"].notna().all()
        assert ANOTHER in da4icl.predict(texts={"one": story("dog", 0)}, **source)["warning"][0]
        foreign = da4icl.predict(texts={"one": story("dog", 0).replace("any", "wort")}, **source).iloc[0]
        assert foreign[["predicted", "probability"]].isna().all() and foreign["warning"].startswith("No answer")
        same = da4icl.predict("test.csv", **source)
        assert same["warning"].str.contains(ANOTHER).sum() <= 2 and list(same["predicted"]) == ["AD", "HC"] * 5


def test_an_export_keeps_only_words_that_five_people_said_whatever_its_method(llama):
    rows = [{"text": "the " + "rare " * (n < 4) + "usual " * (n < 5), "group": str(n)} for n in range(9)]
    assert sorted(CommonWords.of(SupportWords(rows * 2)).speakers) == [5, 9]

    make_study(llama, 24, methods=["probe"], seeds=1)
    run_here()
    export(Path("out"))
    assert ANOTHER in da4icl.predict(texts={"one": story("dog", 0)}, export="out")["warning"][0]


@pytest.mark.skipif(not (SHARED_DATA / "dnlt-bp").is_dir(), reason="DNLT-BP is not here")
def test_dog_and_cinderella_are_other_tasks_to_each_other():
    cinderella, dog = (
        transcript_rows(name, read_texts([SHARED_DATA / "dnlt-bp" / name], Reading())[0])
        for name in ("Cinderella", "Dog")
    )
    for support, new in [(cinderella, dog), (dog, cinderella)]:
        assert np.mean(SupportWords(support).marks(texts_of(new)).is_marked) > 0.9
        assert not corpus_warnings(support[::2], {"the other half": support[1::2]})
