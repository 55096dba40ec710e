"""The method `measures` and the row `few-words`, against plain scikit-learn and through a study."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import make_clinic, people
from helpers import method
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import configure, make_cohort, read_results, run_here

import da4icl
from da4icl.commands.export import export
from da4icl.methods.baselines import FewWords
from da4icl.methods.task import Prepared, Task, inner_tasks
from da4icl.retrieval import Transcript

FEW_WORDS = FewWords(name="few-words", use="few-words")
LISTS = {"furniture": ["stool", "curtain*"]}


def chatter(count, seed=0):
    """Transcripts whose words have nothing to do with their labels."""
    draw = random.Random(seed)
    words = [f"w{number}" for number in range(300)]
    return [
        Transcript("c", f"p{n:02d}", " ".join(draw.choices(words, k=90)), ["AD", "HC"][n % 2]) for n in range(count)
    ]


def plain_regression():
    return make_pipeline(
        SimpleImputer(strategy="median"), StandardScaler(), LogisticRegression(class_weight="balanced")
    )


def test_few_words_is_a_regression_on_the_strongest_words_that_five_people_said():
    everyone = chatter(30)
    support = everyone[:24]
    counts = pd.DataFrame([pd.Series(t.text.split()).value_counts() for t in (*support, *everyone[24:])]).fillna(0)
    rates = 100 * counts.div(counts.sum(axis=1), axis=0).reset_index(drop=True)
    known, is_patient = rates[:24], [t.label == "AD" for t in support]
    common = sorted(known.columns[(known > 0).sum() >= 5])
    chosen = sorted(common, key=lambda word: -round(abs(roc_auc_score(is_patient, known[word]) - 0.5), 9))[:5]
    expected = plain_regression().fit(known[chosen], is_patient).decision_function(rates[24:][chosen])
    values = FEW_WORDS.values(Task(("AD", "HC"), support, everyone[24:]), Prepared())
    assert values == pytest.approx(expected, abs=1e-6)


def test_few_words_needs_five_people_and_not_five_visits():
    visits = [Transcript("c", str(n), "here" * (n % 2) + " so", ["HC", "AD"][n % 2], str(n % 4)) for n in range(20)]
    apart = [replace(visit, group=visit.id) for visit in visits]
    assert [FEW_WORDS.can_score(Task(("AD", "HC"), support, []), []) for support in (visits, apart)] == [False, True]


def test_few_words_finds_nothing_in_noise_since_each_fold_chooses_its_own():
    areas = []
    for seed in range(6):
        task = Task(("AD", "HC"), chatter(40, seed), [])
        scores = [score for fold in inner_tasks(task) for score in FEW_WORDS.score(fold, Prepared()).scores]
        areas.append(roc_auc_score(task.truth(s.id for s in scores), [s.margin for s in scores]))
    assert np.mean(areas) == pytest.approx(0.5, abs=0.12)  # words chosen from all 40 would give about 0.9


@pytest.mark.parametrize("kind", ["two", "three", "number"])
def test_measures_is_scored_exported_and_fitted_alike(kind):
    changes = {"two": {"ignore_labels": ["MCI"]}, "three": {}, "number": {"target": "mmse"}}[kind]
    methods = ["measures", {"use": "blend", "of": ["measures", {"use": "tfidf", "min_people": 5}]}]
    support, queries = make_clinic("no model is needed", 30, methods=methods, word_lists=LISTS, **changes)
    support.loc[::4, "text"] = support["text"][::4].str.replace(".", " [pause]")  # pauses, and no sentences
    support.to_csv("train.csv", index=False)
    run_here()
    predictions = read_results("predictions").query("method == 'measures'")
    texts = dict(zip(queries["id"], queries["text"], strict=True))
    column = "predicted" if kind == "number" else "margin"
    predicted = da4icl.predict(texts=texts, method="measures").set_index("id")[column]
    assert predicted[predictions["id"]].tolist() == pytest.approx(predictions[column].tolist())

    new = dict(zip("abc", [*people("fresh", 2)["text"], "zebra... stool"], strict=True))
    for name in ("measures", "blend"):
        export(Path(name), name)
        exported = da4icl.predict(texts=new, export=name)
        columns = ["predicted", "margin"]
        pd.testing.assert_frame_equal(exported[columns], da4icl.predict(texts=new, method=name)[columns])
    assert "word lists and content units of the config stand in export.json" in Path("blend/README.md").read_text()
    assert b"curtain*" in Path("measures/export.json").read_bytes()
    assert not any(b"window" in path.read_bytes() for path in Path("measures").iterdir())

    assert "test: no transcript gives pauses, which measures learned" in Path("results/run.json").read_text()

    if kind == "two":
        table = read_results("measures").drop(columns=["id", "participant", "visit"])
        known, asked = (rows.drop(columns=["corpus", "label"]) for _, rows in table.groupby("corpus", sort=False))
        assert known["words_per_sentence"].isna().any() and asked["pauses"].isna().all()
        columns = known.columns[known.notna().any()]
        fitted = plain_regression().fit(known[columns], table["label"][known.index] == "AD")
        expected = fitted.decision_function(asked.assign(pauses=0)[columns])  # the support set marks pauses
        assert predictions["margin"].tolist() == pytest.approx(expected, abs=1e-3)
        rows = support[support["label"] != "MCI"]
        classifier = da4icl.Classifier("measures", {"word_lists": LISTS}).fit(rows["text"], rows["label"])
        assert -classifier.decision_function(list(texts.values())) == pytest.approx(predicted.to_numpy(), abs=1e-3)


def test_measures_that_never_vary_give_no_score():
    support = [Transcript("c", str(number), "ab", ["AD", "HC"][number % 2]) for number in range(4)]
    task = Task(("AD", "HC"), support, [Transcript("q", "q", "a b c.")])
    measures = method("measures")
    assert measures.values(task, Prepared()) == [0]
    assert measures.values_from(task, measures.learned(task, Prepared())).tolist() == [[0]]


def test_a_new_list_reruns_no_model_job_and_a_users_method_keeps_its_name(llama):
    make_cohort(llama, 12, methods=["icl-zero", "measures"])
    run_here("infer")
    ran, tokens = run_here(word_lists=LISTS)
    assert (tokens, [node.stage for node in ran if node.loads_model]) == (0, [])
    assert read_results("measures")["furniture"].sum() > 0
    assert set(read_results("baselines")["method"]) == {"length", "few-words"}
    assert set(read_results("heard")["method"]) == {"icl-zero", "measures"}

    configure(methods=[{"name": "few-words", "use": "tfidf"}])
    run_here()
    assert set(read_results("baselines")["method"]) == {"length"}
    assert set(read_results("predictions")["method"]) == {"few-words"}
