"""`readout: states`: a logistic regression on the state at the query's arrow, one for each block."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.engine.passes import Floats
from da4icl.methods.base import Method
from da4icl.methods.folds import inner_tasks
from da4icl.methods.linear import logistic, state_weights
from da4icl.methods.preparing import prepare, with_embeddings
from da4icl.methods.questions import Question, arrow_states
from da4icl.methods.task import Prepared, Task


class Readout(NamedTuple):
    """Each block's regression, as it applies to states that are not standardised. Two classes have one value."""

    weights: NDArray[np.float64]  # (blocks, width, values)
    intercepts: NDArray[np.float64]  # (blocks, values)

    def by_layer(self, states: Floats) -> NDArray[np.float64]:
        """The log-odds, (blocks, values), that each block's regression gives one query's states, (blocks, width)."""
        return np.asarray(np.einsum("bw,bwv->bv", states, self.weights) + self.intercepts)

    def save(self, file: Path) -> None:
        np.savez(file, weights=self.weights, intercepts=self.intercepts)

    @classmethod
    def load(cls, file: Path) -> "Readout":
        with np.load(file) as arrays:
            return cls(**arrays)


def _fit_layers(task: Task, states: Floats) -> Readout:
    """The regressions on the support set's states, (transcripts, blocks, width)."""
    _, blocks, width = states.shape
    weights, intercepts = zip(
        *(state_weights(task, states[:, block], logistic) for block in range(blocks)), strict=True
    )
    return Readout(np.reshape(weights, (blocks, width, -1)), np.reshape(intercepts, (blocks, -1)))


def fit_readouts(
    task: Task, method: Method, questions_of: Callable[[Task, Prepared], Sequence[Question]]
) -> dict[int, Readout]:
    """A readout for each seed that the method's questions have, from the task's support set alone.

    Each support transcript is a query of its inner fold, which is a whole task with its own demos, sub-demos and μ. So
    no one's label has a part in their own hidden states.
    """
    states: dict[int, dict[str, Floats]] = defaultdict(dict)  # by seed and id
    for inner in inner_tasks(with_embeddings(replace(task, queries=[]), method.needs)):
        questions = questions_of(inner, prepare(inner, method, Prepared()))
        for question, of_query in zip(questions, arrow_states(inner.model, questions), strict=True):
            states[question.seed][question.query.id] = of_query
    return {
        seed: _fit_layers(task, np.array([by_id[transcript.id] for transcript in task.support]))
        for seed, by_id in states.items()
    }
