"""Each common word's effect, with a p that allows for its having been picked from among them all."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from da4icl.evaluation.heard.summaries import CONTRAST_COLUMNS, class_cells, class_columns, contrast_cells
from da4icl.evaluation.sample import Rows
from da4icl.measures.effects import Contrast, People, Reals, contrasts_of
from da4icl.measures.single_words import common_words, rates_in_batches
from da4icl.retrieval import Transcript
from da4icl.target import Target

PERMUTATIONS = 2000
AT_ONCE = 500


def _largest_by_chance(contrast: Contrast, rates: Reals) -> Reals:
    """For each permutation of the members' truths, how far any of these words lies from chance.

    Every call takes the same permutations.
    """
    weights = np.tile(contrast.weights, (AT_ONCE, 1))
    ranked = contrast.ranked(rates)
    generator = np.random.default_rng(0)
    batches = [np.abs(generator.permuted(weights, axis=1) @ ranked).max(1) for _ in range(PERMUTATIONS // AT_ONCE)]
    return np.concatenate(batches)


def _effects_and_p(contrast: Contrast, batches: Iterable[Reals]) -> tuple[Reals, Reals]:
    """Each word's effect, and how often any word lies as far from chance once the truths are permuted."""
    by_batch = []
    largest = np.zeros(PERMUTATIONS)
    for rates in batches:
        by_batch.append(contrast.effects(rates))
        largest = np.maximum(largest, _largest_by_chance(contrast, rates))
    effects = np.concatenate(by_batch)
    as_large = PERMUTATIONS - np.searchsorted(np.sort(largest), np.abs(effects - contrast.chance) - 1e-9)
    return effects, (as_large + 1) / (PERMUTATIONS + 1)


def columns(target: Target) -> list[str]:
    """The columns of `word_effects`."""
    return ["word", *CONTRAST_COLUMNS, "effect", "p_corrected", "n_participants", *class_columns("rate", target)]


def word_effects(transcripts: Sequence[Transcript], people: People, target: Target) -> Rows:
    """A row for each contrast of each common word, the strongest first.

    Each contrast permutes its own two classes, so that a third which differs moves no p. Bonferroni's correction
    then allows for their number.
    """
    speakers = common_words(transcripts, people)
    if not speakers:
        return []
    batches = partial(rates_in_batches, transcripts, people, list(speakers))
    by_class = [class_cells("rate", np.mean, of_word, people, target) for rates in batches() for of_word in rates.T]
    contrasts = contrasts_of(target, people)
    rows: Rows = []
    for contrast in contrasts:
        effects, p_values = _effects_and_p(contrast, batches())
        for word, effect, p, cells in zip(speakers, effects, p_values, by_class, strict=True):
            figures = {"effect": effect, "p_corrected": min(len(contrasts) * p, 1), "n_participants": speakers[word]}
            rows.append({"word": word} | contrast_cells(contrast) | figures | cells)
    return sorted(rows, key=lambda row: (row["p_corrected"], -round(abs(row["effect"] - contrasts[0].chance), 10)))
