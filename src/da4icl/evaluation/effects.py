"""Which speech measures and words differ between the classes, and which measures each method's score follows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from da4icl.evaluation.differences import mann_whitney, with_holm
from da4icl.evaluation.intervals import Estimate, estimates_of
from da4icl.evaluation.metrics import Answers, Flags, Reals
from da4icl.evaluation.sample import Rows, answers_of
from da4icl.measures.effects import Contrast, People, Sparse, common_words, contrasts_of, people_of, ranks, unit_ranks
from da4icl.measures.speech import Conventions, measured
from da4icl.measures.word_lists import Vocabulary, measures_of
from da4icl.retrieval import Transcript
from da4icl.target import Quantity, Target, TwoClasses

FEWEST_PEOPLE = 3  # any two are in perfect order, one way or the other
PERMUTATIONS = 2000
AT_ONCE = 500


def class_columns(prefix: str, target: Target) -> list[str]:
    """The names of the columns with a figure for each class. For a number there is one, for everyone."""
    return [f"{prefix}_{label}" for label in target.labels] or [prefix]


def _classes(people: People, target: Target) -> list[Flags]:
    """For each class, who is in it. For a number, everyone is in one."""
    return [people.truth == label for label in target.labels] or [np.ones(len(people.truth), bool)]


def _effect_and_p(values: Reals, truth: NDArray[Any], is_of_classes: bool) -> tuple[Estimate, float]:
    """The AUROC with Mann and Whitney's p, or Spearman's ρ with its p. Each is a metric of the values' ranks."""
    from scipy.stats import spearmanr

    scores = ranks(values)[:, None]
    everyone = np.arange(len(values))
    if is_of_classes:
        estimates = estimates_of(Answers(TwoClasses, truth, scores > 0, scores), everyone)
        return estimates["auroc"], mann_whitney(values[truth], values[~truth])
    estimates = estimates_of(Answers(Quantity, ranks(truth), scores, scores), everyone)
    # The t test gives 0 for a perfect order, which a few people fall into by chance.
    least = 2 / math.factorial(min(len(values), 100))
    return estimates["r"], max(float(spearmanr(values, truth).pvalue), least)


def measure_effects(by_measure: Mapping[str, Reals], people: People, target: Target) -> Rows:
    """A row for each contrast of each measure that varies. `by_measure` has each person's value, or NaN."""
    rows: Rows = []
    for name, values in by_measure.items():
        is_known = ~np.isnan(values)
        medians = {}
        for column, is_in_class in zip(class_columns("median", target), _classes(people, target), strict=True):
            of_class = values[is_in_class & is_known]
            medians[column] = round(float(np.median(of_class)), 10) if len(of_class) else math.nan
        for contrast in contrasts_of(target, people):
            is_kept = is_known[contrast.members]
            known, truth = values[contrast.members][is_kept], contrast.truth[is_kept]
            if len(known) < FEWEST_PEOPLE or len(np.unique(truth)) < 2 or not np.ptp(known):
                continue
            effect, p = _effect_and_p(known, truth, contrast.is_of_classes)
            low, high = effect.interval()
            rows.append(
                {
                    "measure": name,
                    "class": contrast.label,
                    "against": contrast.against,
                    "effect": effect.value,
                    "ci_low": round(low, 12),
                    "ci_high": round(high, 12),
                    "p": p,
                    "n_participants": len(known),
                    **medians,
                }
            )
    return with_holm(rows)


def _permutation_p(contrast: Contrast, rates: Sparse, effects: Reals) -> Reals:
    """For each word, how often any word lies as far from chance once the members' truths are permuted."""
    weights = np.tile(contrast.weights, (AT_ONCE, 1))
    ranked = contrast.ranked(rates)
    generator = np.random.default_rng(0)
    largest = [np.abs(generator.permuted(weights, axis=1) @ ranked).max(1) for _ in range(PERMUTATIONS // AT_ONCE)]
    as_large = PERMUTATIONS - np.searchsorted(np.sort(largest, None), np.abs(effects - contrast.chance) - 1e-9)
    return (as_large + 1) / (PERMUTATIONS + 1)


def word_effects(transcripts: Sequence[Transcript], people: People, target: Target) -> Rows:
    """A row for each contrast of each common word, the strongest first.

    Each contrast permutes its own two classes, so that a third which differs moves no p. Bonferroni's correction
    then allows for their number.
    """
    words, rates = common_words(transcripts, people)
    if not words:
        return []
    speakers = rates.count_nonzero(0)
    mean_rates = {
        column: (is_in_class @ rates / (is_in_class.sum() or math.nan)).round(10)
        for column, is_in_class in zip(class_columns("rate", target), _classes(people, target), strict=True)
    }
    contrasts = contrasts_of(target, people)
    rows: Rows = []
    for contrast in contrasts:
        effects = contrast.effects(rates)
        columns = {
            "word": words,
            "class": contrast.label,
            "against": contrast.against,
            "effect": effects,
            "p_corrected": np.minimum(len(contrasts) * _permutation_p(contrast, rates, effects), 1),
            "n_participants": speakers,
        }
        rows += pd.DataFrame(columns | mean_rates).to_dict("records")
    return sorted(rows, key=lambda row: (row["p_corrected"], -round(abs(row["effect"] - contrasts[0].chance), 10)))


def _within_classes(scores: Reals, values: Reals, people: People, target: Target) -> dict[str, float] | None:
    """The mean of each class's ρ, weighted by its people. A class in which either number is constant has none.

    Each seed has its own ρ: a score averaged over seeds would be an ensemble's, and could mix repeats of the folds.
    """
    correlations = []
    sizes = []
    for is_in_class in _classes(people, target):
        counts = is_in_class & np.isfinite(scores).all(1) & np.isfinite(values)
        if counts.sum() >= FEWEST_PEOPLE and np.ptp(scores[counts], 0).any() and np.ptp(values[counts]):
            correlations.append(np.mean(unit_ranks(values[counts]) @ unit_ranks(scores[counts])))
            sizes.append(int(counts.sum()))
    if not sizes:
        return None
    return {"correlation": round(float(np.average(correlations, weights=sizes)), 12), "n_participants": sum(sizes)}


def correlations(
    predictions: pd.DataFrame, queries: pd.DataFrame, by_measure: Mapping[str, Reals], people: People, target: Target
) -> Rows:
    """A row for each method, each measure, and the score of each class but the last, or of the number.

    Any score and any measure that both tell the classes apart go together, so only people of one class are compared.
    """
    rows: Rows = []
    labels: Sequence[str | None] = target.labels[:-1] or [None]
    for method, of_method in predictions.groupby("method", sort=False):
        scores = np.atleast_3d(answers_of(of_method, queries, target).scores)  # (transcripts, seeds, classes or 1)
        for index, label in enumerate(labels):
            by_person = people.means(scores[:, :, index])
            for name, values in by_measure.items():
                if cells := _within_classes(by_person, values, people, target):
                    rows.append({"method": method, "class": label, "measure": name} | cells)
    return rows


def effect_tables(
    everyone: Sequence[Transcript],
    known: Sequence[Transcript],
    predictions: pd.DataFrame,
    target: Target,
    vocabulary: Vocabulary | None,
) -> dict[str, pd.DataFrame]:
    """The tables by name, for each corpus alone. `everyone` has all transcripts, and `known` those with a truth.

    Without a `vocabulary`, as for plain texts, no speech is measured.
    """
    measures = measures_of(vocabulary) if vocabulary else {}
    tests = ["class", "against", "effect", "ci_low", "ci_high", "p", "p_holm", "n_participants"]
    word_tests = ["class", "against", "effect", "p_corrected", "n_participants"]
    columns = {
        "measures": ["id", "label", *measures],
        "measure_effects": ["measure", *tests, *class_columns("median", target)],
        "word_effects": ["word", *word_tests, *class_columns("rate", target)],
        "heard": ["method", "class", "measure", "correlation", "n_participants"],
    }
    rows: dict[str, Rows] = {name: [] for name in columns}

    def add(table: str, corpus: str, new_rows: Rows) -> None:
        rows[table] += [{"corpus": corpus} | row for row in new_rows]

    for corpus in dict.fromkeys(transcript.corpus for transcript in everyone):
        transcripts = [transcript for transcript in everyone if transcript.corpus == corpus]
        labelled = [transcript for transcript in known if transcript.corpus == corpus]
        truths = {transcript.id: target.truth_of(transcript) for transcript in labelled}
        values = pd.DataFrame(
            measured(transcripts, measures.values(), Conventions.of(transcripts)),
            index=[transcript.id for transcript in transcripts],
            columns=list(measures),
        )
        by_id = values.to_dict("index")
        add("measures", corpus, [{"id": id_, "label": truths.get(id_)} | cells for id_, cells in by_id.items()])
        if not labelled:
            continue
        people = people_of(target, labelled)
        by_measure = dict(zip(measures, people.means(values.loc[list(truths)].to_numpy()).T, strict=True))
        queries = pd.DataFrame(truths.items(), columns=["id", "label"])
        of_corpus = predictions[predictions["corpus"] == corpus]
        add("measure_effects", corpus, measure_effects(by_measure, people, target))
        add("word_effects", corpus, word_effects(labelled, people, target))
        add("heard", corpus, correlations(of_corpus, queries, by_measure, people, target))
    return {name: pd.DataFrame(rows[name], columns=["corpus", *columns[name]]) for name in columns}
