"""A linear model on one block's standardised, token-averaged zero-shot states."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, singledispatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.engine.passes import Floats
from da4icl.findings import Findings
from da4icl.methods.base import Needs, OnModel, Portable, check_layer, layer_number
from da4icl.methods.linear import PENALTIES, held_out_errors, logistic, ridge, state_weights
from da4icl.methods.preparing import with_embeddings
from da4icl.methods.task import Arrays, Prepared, Scored, Task, affordable_inner_tasks, inner_tasks
from da4icl.prompt import Prompter
from da4icl.settings.defaults import Layer
from da4icl.target import Quantity, Target

FILE = "probe.npz"
GRAM_CELLS = 2**16  # in the Gram matrices of the blocks that are fitted together, so that they stay in the cache

Reals = NDArray[np.float64]


def _gram(states: Floats, kept: NDArray[np.bool_]) -> Reals:
    """Each row's products with the kept rows, in those rows' standard units, and then a 1 for the intercept."""
    centred = states - states[kept].mean(0, np.float64)
    sd = np.sqrt(np.square(centred[kept]).mean(0))
    scaled = centred / np.where(sd > 0, sd, 1)
    return np.asarray(np.c_[scaled @ scaled[kept].T, np.ones(len(states))])


def _held_out_margins(states: Floats, positive: NDArray[np.bool_], kept: NDArray[np.bool_]) -> Reals:
    """What a logistic probe on the kept rows gives the others, (rows, blocks), by Newton's method on their Gram matrix.

    A cohort's choice of block takes thousands of tiny fits, and scikit-learn's overhead is ten times such a fit. Even
    NumPy's is larger than the fit, so the blocks take their steps together.
    """
    rows, blocks, _ = states.shape
    grams = np.array([_gram(states[:, block], kept) for block in range(blocks)])
    kept_grams = np.ascontiguousarray(grams[:, kept])
    y = positive[kept]
    class_weights = 0.5 / np.where(y, y.mean(), 1 - y.mean())
    penalty = np.eye(len(y), len(y) + 1)
    system = np.zeros((blocks, len(y) + 1, len(y) + 1))
    system[:, -1, :-1] = 1
    right_side = np.zeros((blocks, len(y) + 1, 1))
    margins = np.zeros((blocks, rows))
    is_settled = np.zeros((blocks, 1), bool)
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
    """For each block, the AUROC of its held-out margins, up to a constant."""
    from scipy.stats import rankdata

    margins = np.empty(states.shape[:2])
    at_once = max(1, GRAM_CELLS // len(states) ** 2)
    for inner in inner_tasks(task):
        kept = np.array([transcript.id in inner.by_id for transcript in task.support])
        for first in range(0, states.shape[1], at_once):
            blocks = slice(first, first + at_once)
            margins[~kept, blocks] = _held_out_margins(states[:, blocks], positive, kept)
    return np.asarray(rankdata(margins, axis=0)[positive].sum(0) / (positive.sum() * (~positive).sum()))


def best_block(task: Task, states: Floats) -> int:
    """The block with the best held-out AUROC, of each class against the rest; of equals, the deepest."""
    labels = np.array([transcript.label for transcript in task.support])
    ranked = task.labels[: task.target.width]  # of two classes, the second ranks as the first does
    areas = np.sum([_ranking(task, states, labels == label) for label in ranked], 0)
    return max(range(states.shape[1]), key=lambda block: (areas[block], block))


def _standardised(block: int, task: Task) -> tuple[Any, Any]:
    """A block's states as features, in the support set's standard units."""
    rows = np.array([np.asarray(transcript.states)[block] for transcript in task.support], float)
    new = np.array([np.asarray(query.states)[block] for query in task.queries], float)
    mean = rows.mean(0)
    sd = np.where(np.ptp(rows, 0) > 0, rows.std(0), 1)
    return (rows - mean) / sd, (new - mean) / sd


class _Choice(NamedTuple):
    block: int
    fit: Callable[[Any, Any], Any]


@singledispatch
def _choose(target: Target, task: Task, states: Floats, block: int | None) -> _Choice:
    """The block and the linear model that suit the target. A `block` that is given is taken."""
    return _Choice(best_block(task, states) if block is None else block, logistic)


@_choose.register
def _choose_ridge(target: Quantity, task: Task, states: Floats, block: int | None) -> _Choice:
    """The block and the penalty with the least held-out error; of equals, the deepest."""
    inner = affordable_inner_tasks(task)
    blocks = range(states.shape[1]) if block is None else [block]
    errors = {number: held_out_errors(task, inner, partial(_standardised, number)) for number in blocks}
    best = min(blocks, key=lambda number: (errors[number].min(), -number))
    return _Choice(best, partial(ridge, penalties=[PENALTIES[errors[best].argmin()]]))


class Probe(OnModel, Portable):
    """Reads the language model's inner state, and asks it nothing."""

    discloses = (
        "The probe's weights are a weighted sum of the support transcripts' averaged hidden states. Someone who has a "
        "transcript may be able to tell whether it was among them, and its label."
    )

    layer: Layer = "auto"
    """The block that is read: `auto`, `last` or its number."""

    @property
    def needs(self) -> Needs:
        return replace(super().needs, states=True, inner_folds=self.layer == "auto")

    def fit(self, task: Task, folder: Path) -> None:
        task = with_embeddings(task, self.needs)
        states = np.array([transcript.states for transcript in task.support])
        named_block = None if self.layer == "auto" else layer_number(self.layer, states.shape[1])
        block, fit = _choose(task.target, task, states, named_block)
        weights, intercept = state_weights(task, states[:, block], fit)
        np.savez(folder / FILE, block=block, weights=weights, intercept=intercept)

    def learned(self, task: Task, prepared: Prepared) -> Arrays:
        with np.load(prepared.fitted(FILE)) as arrays:
            return dict(arrays)

    def values_from(self, task: Task, learned: Arrays) -> list[Reals]:
        queries = with_embeddings(replace(task, support=[]), self.needs).queries
        block = learned["block"].item()
        return [np.asarray(query.states)[block] @ learned["weights"] + learned["intercept"] for query in queries]

    def score(self, task: Task, prepared: Prepared) -> Scored:
        arrays = self.learned(task, prepared)
        scores = list(map(task.score_of, task.queries, self.values_from(task, arrays)))
        return Scored(scores, {"layer": int(arrays["block"])})

    def description(self, target: Target) -> str:
        block = "a block chosen on the support set" if self.layer == "auto" else f"block {self.layer}"
        return f"{target.linear_model} on the language model's token-averaged states at {block}"

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        check_layer(self.name, self.layer, prompter.info.layers, findings)
