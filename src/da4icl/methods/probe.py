"""Logistic regression on one block's standardised, token-averaged zero-shot states."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from da4icl.engine.passes import Floats
from da4icl.files import replacing
from da4icl.method_settings import Probe
from da4icl.methods.embedding import mean_states
from da4icl.methods.folds import inner_tasks
from da4icl.methods.task import ANY_SEED, Prepared, Scored, Task, by_sign

FILE = "probe.npz"
AT_ONCE = 256  # queries whose states, at every block, are in memory together


def _fit(states: Floats, positive: NDArray[np.bool_]) -> tuple[NDArray[np.float64], float]:
    """Weights and an intercept that apply to the states as they are."""
    scaler = StandardScaler()
    # The weights lie in the span of the rows, so the fit needs no more columns than there are transcripts.
    basis, coordinates = np.linalg.qr(scaler.fit_transform(states.astype(np.float64)).T)
    fitted = LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-8).fit(
        coordinates.T, positive
    )
    weights = basis @ fitted.coef_[0] / scaler.scale_
    return weights, float(fitted.intercept_[0] - weights @ scaler.mean_)


def best_block(task: Task, states: Floats, positive: NDArray[np.bool_]) -> int:
    """The block whose held-out margins have the best AUROC; of equals, the deepest."""
    blocks, margins = range(states.shape[1]), np.empty(states.shape[:2])
    for inner in inner_tasks(task):
        kept = np.array([transcript.id in inner.by_id for transcript in task.support])
        for block in blocks:
            weights, intercept = _fit(states[kept, block], positive[kept])
            margins[~kept, block] = states[~kept, block] @ weights + intercept
    return max(blocks, key=lambda block: (round(roc_auc_score(positive, margins[:, block]), 12), block))


def train(task: Task, method: Probe, folder: Path) -> None:
    states, positive = mean_states(task.model, task.support), task.is_positive(task.by_id)
    if method.layer == "auto":
        block = best_block(task, states, positive)
    else:
        block = states.shape[1] - 1 if method.layer == "last" else int(method.layer)
    weights, intercept = _fit(states[:, block], positive)
    with replacing(folder / FILE) as scratch, scratch.open("wb") as file:
        np.savez(file, block=block, weights=weights, intercept=intercept)


def score(task: Task, method: Probe, prepared: Prepared) -> Scored:
    with np.load(prepared.fitted(FILE)) as fitted:
        block, weights, intercept = int(fitted["block"]), fitted["weights"], float(fitted["intercept"])
    scores = []
    for first in range(0, len(task.queries), AT_ONCE):
        queries = task.queries[first : first + AT_ONCE]
        for query, states in zip(queries, mean_states(task.model, queries), strict=True):
            scores.append(by_sign(query, ANY_SEED, float(states[block] @ weights + intercept)))
    return Scored(scores, {"layer": block})
