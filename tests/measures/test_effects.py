"""The tables of effects against scikit-learn, scipy and brute force."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from da4icl.evaluation.effects import effect_tables, word_effects
from da4icl.measures.effects import people_of, strongest_words
from da4icl.measures.word_lists import Vocabulary
from da4icl.retrieval import Transcript
from da4icl.target import Classes, Quantity

TWO = Classes(("AD", "HC"))
THREE = Classes(("AD", "MCI", "HC"))
WORDS = [f"w{number}" for number in range(25)]
NO_PREDICTIONS = pd.DataFrame(columns=["corpus", "id", "method", "seed"])


def cohort(size, labels=("AD", "HC"), seed=0, corpus="c"):
    """Everyone says the same words by chance, and those with AD also say `here`, so their texts are longer."""
    draw = random.Random(seed)
    people = []
    for number in range(size):
        label = labels[number % len(labels)]
        words = draw.choices(WORDS, k=draw.randint(20, 40)) + ["here"] * draw.randint(3, 9) * (label == "AD")
        people.append(Transcript(corpus, f"p{number:02d}", " ".join(words), label, value=draw.gauss(len(words), 4)))
    return people


def tables(people, target=TWO, predictions=NO_PREDICTIONS):
    return effect_tables(people, people, predictions, target, Vocabulary())


def lengths(people):
    return np.array([len(person.text.split()) for person in people])


def rates(people, word):
    return np.array([100 * person.text.split().count(word) for person in people]) / lengths(people)


@pytest.mark.parametrize("target", [TWO, THREE])
def test_each_class_is_compared_with_the_last(target):
    people = cohort(36, target.labels)
    made = tables(people, target)
    effects = made["measure_effects"].set_index(["measure", "class"])
    words = made["word_effects"].set_index(["word", "class"])
    for label in target.labels[:-1]:
        pair = [person for person in people if person.label in (label, "HC")]
        is_first = np.array([person.label == label for person in pair])
        row = effects.loc["words", label]
        assert (row["against"], row["n_participants"]) == ("HC", len(pair))
        assert row["effect"] == pytest.approx(roc_auc_score(is_first, lengths(pair)))
        assert row["p"] == pytest.approx(stats.mannwhitneyu(lengths(pair)[is_first], lengths(pair)[~is_first]).pvalue)
        assert row[f"median_{label}"] == np.median(lengths(pair)[is_first])
        assert 0 <= row["ci_low"] < row["effect"] < row["ci_high"] <= 1
        for word in ("here", "w3"):
            assert words.loc[(word, label), "effect"] == pytest.approx(roc_auc_score(is_first, rates(pair, word)))
            assert words.loc[(word, label), f"rate_{label}"] == pytest.approx(rates(pair, word)[is_first].mean())
    assert effects["p_holm"].min() == pytest.approx(len(effects) * effects["p"].min())
    assert not {"fillers", "pauses", "seconds"} & set(made["measure_effects"]["measure"])  # constant, or blank
    assert (words.index[0], list(words.index[words["p_corrected"] < 0.01])) == (("here", "AD"), [("here", "AD")])


def test_a_number_gets_spearmans_correlation():
    people = cohort(30)
    made = tables(people, Quantity("mmse"))
    values = [person.value for person in people]
    row = made["measure_effects"].set_index("measure").loc["words"]
    assert (row["effect"], row["p"]) == pytest.approx(tuple(stats.spearmanr(lengths(people), values)))
    assert (row["ci_low"] < row["effect"] < row["ci_high"], row["median"]) == (True, np.median(lengths(people)))
    effect = made["word_effects"].set_index("word")["effect"]["here"]
    assert effect == pytest.approx(stats.spearmanr(rates(people, "here"), values).statistic)
    assert made["measures"]["label"].tolist() == values


def test_a_words_p_is_that_of_the_largest_effect_over_all_permutations():
    people = cohort(10)
    words = tables(people)["word_effects"]
    by_word = np.array([rates(people, word) for word in words["word"]])
    largest = []
    for patients in map(list, itertools.combinations(range(10), 5)):
        u = stats.mannwhitneyu(by_word[:, patients], np.delete(by_word, patients, 1), axis=1, method="asymptotic")
        largest.append(np.abs(u.statistic / 25 - 0.5).max())
    exact = [np.mean(np.array(largest) >= abs(effect - 0.5) - 1e-9) for effect in words["effect"]]
    assert min(exact) < 0.5 and words["p_corrected"].tolist() == pytest.approx(exact, abs=0.025)


@pytest.mark.parametrize("target", [TWO, Quantity("mmse")])
def test_the_strongest_words_are_those_of_brute_force(target):
    people = [replace(person, text=f"{person.text} all") for person in cohort(20)]
    truth = target.truth(people)

    def distance(word):
        if target.labels:
            return abs(roc_auc_score(truth, rates(people, word)) - 0.5)
        return abs(stats.spearmanr(truth, rates(people, word)).statistic)

    expected = sorted([*WORDS, "here", "all"], key=lambda word: (-round(distance(word), 10), word))
    assert strongest_words(people, target, 27) == expected == list(tables(people, target)["word_effects"]["word"])
    assert strongest_words(people[:4], target, 5) == []
    assert strongest_words([replace(person, text="...") for person in people], target, 5) == []


def test_visits_count_as_one_participant():
    people = [replace(person, group=person.id) for person in cohort(12)]
    people[:4] = [replace(person, text=f"{person.text} rare") for person in people[:4]]
    people[:5] = [replace(person, text=f"{person.text} common") for person in people[:5]]
    again = [replace(person, id=f"{person.id}-{visit}") for person in people[:4] for visit in (2, 3)]
    converted = replace(people[5], id="p05-2", label="AD", text="rare " * 9)
    once, with_visits = tables(people), tables([*people, *again, converted])
    for name in ("measure_effects", "word_effects"):
        pd.testing.assert_frame_equal(with_visits[name], once[name])
    speakers = once["word_effects"].set_index("word")["n_participants"]
    assert (speakers["common"], "rare" in speakers) == (5, False)


def test_each_corpus_stands_alone_and_one_without_labels_has_only_its_measures():
    first, second = cohort(20), cohort(12, seed=1, corpus="d")
    unlabelled = [replace(person, label=None) for person in cohort(6, corpus="e")]
    one_class = cohort(8, ["HC"], corpus="f")
    known = [*first, *second, *one_class]
    made = effect_tables([*known, *unlabelled], known, NO_PREDICTIONS, TWO, Vocabulary())
    assert made["measures"].groupby("corpus")["label"].count().to_dict() == {"c": 20, "d": 12, "e": 0, "f": 8}
    for name in ("measure_effects", "word_effects"):
        alone = pd.concat([tables(first)[name], tables(second)[name]], ignore_index=True)
        pd.testing.assert_frame_equal(made[name], alone)


def test_a_score_is_correlated_within_classes_and_for_each_seed():
    people = cohort(31)
    is_patient = np.array([person.label == "AD" for person in people])
    noise = np.random.default_rng(0).normal(size=(2, 31))
    margins = {"length": lengths(people) + 5 * noise, "label": np.array([is_patient, is_patient]) - 0.5}
    predictions = pd.DataFrame(
        {"corpus": "c", "id": person.id, "method": name, "seed": seed, "predicted": "AD", "margin": margin}
        for name, by_seed in margins.items()
        for seed in range(2)
        for person, margin in zip(people, by_seed[seed], strict=True)
    )
    heard = tables(people, predictions=predictions)["heard"].set_index(["method", "measure"])["correlation"]
    by_class = [
        np.mean([stats.spearmanr(of_seed[rows], lengths(people)[rows]).statistic for of_seed in margins["length"]])
        for rows in (is_patient, ~is_patient)
    ]
    assert heard["length", "words"] == pytest.approx(np.average(by_class, weights=[16, 15]))
    assert "label" not in heard  # it goes with the length, but only through the class


def test_shuffled_labels_seldom_name_a_word():
    people = cohort(24)
    named = 0
    for seed in range(40):
        labels = random.Random(seed).sample([person.label for person in people], len(people))
        shuffled = [replace(person, label=label) for person, label in zip(people, labels, strict=True)]
        named += min(row["p_corrected"] for row in word_effects(shuffled, people_of(TWO, shuffled), TWO)) < 0.05
    assert named <= 4
