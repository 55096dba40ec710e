"""A linear model on one layer's standardised, token-averaged zero-shot hidden states."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from da4icl.engine.passes import Floats
from da4icl.findings import Findings
from da4icl.methods.base import Needs, OnModel, Portable, check_layer, layer_number
from da4icl.methods.linear import PENALTIES, held_out_errors, logistic, ridge, state_weights
from da4icl.methods.preparing import with_embeddings
from da4icl.methods.task import Arrays, Prepared, Scored, Task, affordable_inner_tasks, inner_tasks, read_arrays
from da4icl.prompt import Prompter
from da4icl.settings.defaults import Layer
from da4icl.target import Target

FILE = "probe.npz"
GRAM_CELLS = 2**16  # in the Gram matrices of the layers that are fitted together, so that they stay in the cache

Reals = NDArray[np.float64]


def _gram(states: Floats, kept: NDArray[np.bool_]) -> Reals:
    """Each row's products with the kept rows, in those rows' standard units, and then a 1 for the intercept."""
    centred = states - states[kept].mean(0, np.float64)
    sd = np.sqrt(np.square(centred[kept]).mean(0))
    scaled = centred / np.where(sd > 0, sd, 1)
    return np.asarray(np.c_[scaled @ scaled[kept].T, np.ones(len(states))])


def _held_out_margins(states: Floats, positive: NDArray[np.bool_], kept: NDArray[np.bool_]) -> Reals:
    """What a logistic probe on the kept rows gives the others, (rows, layers), by Newton's method on their Gram matrix.

    A cohort's choice of layer takes thousands of tiny fits, and scikit-learn's overhead is ten times such a fit. Even
    NumPy's is larger than the fit, so the layers take their steps together.
    """
    rows, layers, _ = states.shape
    grams = np.array([_gram(states[:, layer], kept) for layer in range(layers)])
    kept_grams = np.ascontiguousarray(grams[:, kept])
    y = positive[kept]
    class_weights = 0.5 / np.where(y, y.mean(), 1 - y.mean())
    penalty = np.eye(len(y), len(y) + 1)
    system = np.zeros((layers, len(y) + 1, len(y) + 1))
    system[:, -1, :-1] = 1
    right_side = np.zeros((layers, len(y) + 1, 1))
    margins = np.zeros((layers, rows))
    is_settled = np.zeros((layers, 1), bool)
    for _ in range(100):
        before = margins
        p = (1 + np.tanh(before[:, kept] / 2)) / 2
        curvature = class_weights * p * (1 - p)
        system[:, :-1] = curvature[..., None] * kept_grams + penalty
        right_side[:, :-1, 0] = curvature * before[:, kept] + class_weights * (y - p)
        margins = np.where(is_settled, before, (grams @ np.linalg.solve(system, right_side))[..., 0])
        is_settled = np.abs(margins - before).max(1, keepdims=True) < 1e-6
        if is_settled.all():
            break
    return margins[:, ~kept].T


def _ranking(task: Task, states: Floats, positive: NDArray[np.bool_]) -> Reals:
    """For each layer, the AUROC of its held-out margins, up to a constant."""
    from scipy.stats import rankdata

    margins = np.empty(states.shape[:2])
    at_once = max(1, GRAM_CELLS // len(states) ** 2)
    for inner in inner_tasks(task):
        kept = np.array([transcript.id in inner.by_id for transcript in task.support])
        for first in range(0, states.shape[1], at_once):
            layers = slice(first, first + at_once)
            margins[~kept, layers] = _held_out_margins(states[:, layers], positive, kept)
    return np.asarray(rankdata(margins, axis=0)[positive].sum(0) / (positive.sum() * (~positive).sum()))


def _best_layer(task: Task, states: Floats) -> int:
    """The layer with the best held-out AUROC, of each class against the rest; of equals, the deepest."""
    labels = np.array([transcript.label for transcript in task.support])
    ranked = task.labels[: task.target.width]  # of two classes, the second ranks as the first does
    areas = np.sum([_ranking(task, states, labels == label) for label in ranked], 0)
    return max(range(states.shape[1]), key=lambda layer: (areas[layer], layer))


def _standardised(layer: int, task: Task) -> tuple[Any, Any]:
    """A layer's hidden states as features, in the support set's standard units."""
    rows = np.array([np.asarray(transcript.states)[layer] for transcript in task.support], float)
    new = np.array([np.asarray(query.states)[layer] for query in task.queries], float)
    mean = rows.mean(0)
    sd = np.where(np.ptp(rows, 0) > 0, rows.std(0), 1)
    return (rows - mean) / sd, (new - mean) / sd


def _best_ridge(task: Task, layers: Sequence[int]) -> tuple[int, float]:
    """For a number, the layer and the penalty with the least held-out error; of equals, the deepest."""
    inner = affordable_inner_tasks(task)
    errors = {layer: held_out_errors(task, inner, partial(_standardised, layer)) for layer in layers}
    best = min(layers, key=lambda layer: (errors[layer].min(), -layer))
    return best, PENALTIES[errors[best].argmin()]


class Probe(OnModel, Portable):
    """A linear model on one layer's hidden states in the zero-shot prompt, averaged over the transcript's tokens."""

    discloses = (
        "The probe's weights are a weighted sum of the training texts' averaged hidden states. Someone who has a "
        "text may be able to tell whether it was among them, and its label."
    )

    layer: Layer = "auto"
    """The layer that is read: `last`, its number, or `auto` for the best AUROC in the training set."""

    @property
    def needs(self) -> Needs:
        return replace(super().needs, states=True, inner_folds=self.layer == "auto")

    def fit(self, task: Task, folder: Path) -> None:
        task = with_embeddings(task, self.needs)
        states = np.array([transcript.states for transcript in task.support])
        depth = states.shape[1]
        layers = range(depth) if self.layer == "auto" else [layer_number(self.layer, depth)]
        if task.labels:
            layer = _best_layer(task, states) if self.layer == "auto" else layers[0]
            weights, intercept = state_weights(task, states[:, layer], logistic)
        else:
            layer, penalty = _best_ridge(task, layers)
            weights, intercept = state_weights(task, states[:, layer], partial(ridge, penalties=[penalty]))
        np.savez(folder / FILE, block=layer, weights=weights, intercept=intercept)

    def learned(self, task: Task, prepared: Prepared) -> Arrays:
        return read_arrays(prepared.fitted(FILE))

    def values_from(self, task: Task, learned: Arrays) -> list[Reals]:
        queries = with_embeddings(replace(task, support=[]), self.needs).queries
        layer = learned["block"].item()
        return [np.asarray(query.states)[layer] @ learned["weights"] + learned["intercept"] for query in queries]

    def score(self, task: Task, prepared: Prepared) -> Scored:
        arrays = self.learned(task, prepared)
        scores = list(map(task.score_of, task.queries, self.values_from(task, arrays)))
        return Scored(scores, {"layer": int(arrays["block"])})

    def description(self, target: Target) -> str:
        where = "a layer chosen in the training set" if self.layer == "auto" else f"layer {self.layer}"
        return f"{target.linear_model} on the language model's token-averaged hidden states at {where}"

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        check_layer(self.name, self.layer, prompter.info.layers, findings)
