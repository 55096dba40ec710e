"""A method's scores on support transcripts that it has not seen, and the γ that they favour."""

import json
import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from da4icl.files import write_json
from da4icl.method_settings import Anchored, Method
from da4icl.methods.calibration import calibrated
from da4icl.methods.folds import inner_tasks
from da4icl.methods.preparing import module_of, prepare, with_embeddings
from da4icl.methods.task import POSITIVE, Prepared, Score, Task, by_seed

log = logging.getLogger(__name__)

WORTH_A_LINE = 20  # seconds


class Quality(NamedTuple):
    """Means over seeds. The better of two is the greater."""

    balanced_accuracy: float
    auroc: float


class Trial(NamedTuple):
    method: Method
    held_out: list[Score]
    quality: Quality


def quality(task: Task, held_out: Sequence[Score], calibrate: bool) -> Quality:
    """Answers are those of the fitted threshold, or else of the margin's sign."""
    runs = []
    for scores in by_seed(calibrated(task, held_out, held_out).scores if calibrate else held_out).values():
        positive, margins = task.is_positive(score.id for score in scores), [score.margin for score in scores]
        said = [score.answer == POSITIVE if calibrate else score.margin > 0 for score in scores]
        runs.append((balanced_accuracy_score(positive, said), roc_auc_score(positive, margins)))
    return Quality(*(round(fmean(values), 12) for values in zip(*runs, strict=True)))


def _fold_scores(task: Task, method: Method, candidates: Sequence[Method], folder: Path) -> list[list[Score]]:
    """They are kept in `folder`, so that a killed job goes on, and a trained network need not be."""
    kept, weights, module = folder / "scores.json", folder / "weights", module_of(method)
    # The frozen model's passes are in the memo, and asking for them again keeps the count of their cost whole.
    if method.is_trained or not method.uses_llm:
        with suppress(OSError, ValueError):
            return [[Score(*row) for row in rows] for rows in json.loads(kept.read_bytes())]
    if method.is_fitted:
        module.train(task, method, weights)
    prepared = prepare(task, method, Prepared(weights=weights))
    scores = [module.score(task, candidate, prepared).scores for candidate in candidates]
    write_json(kept, scores)
    shutil.rmtree(weights, ignore_errors=True)
    return scores


def trials(task: Task, method: Method, calibrate: bool, scratch: Path) -> list[Trial]:
    """One for each γ that the method may take. Each inner fold is a whole task, with its own sub-demos, μ and Δ."""
    candidates: Sequence[Method] = method.candidates if isinstance(method, Anchored) else [method]
    held_out: list[list[Score]] = [[] for _ in candidates]
    folds, began = inner_tasks(with_embeddings(task, method)), time.monotonic()
    for number, inner in enumerate(folds):
        for pooled, scores in zip(
            held_out, _fold_scores(inner, method, candidates, scratch / str(number)), strict=True
        ):
            pooled += scores
        if time.monotonic() - began > WORTH_A_LINE:
            log.info("%d of %d inner folds scored", number + 1, len(folds))
    shutil.rmtree(scratch)
    return [Trial(c, scores, quality(task, scores, calibrate)) for c, scores in zip(candidates, held_out, strict=True)]


def best(tried: Sequence[Trial]) -> Trial:
    """Of equals the first, so that γ = 0 stands unless another does better."""
    return max(tried, key=lambda trial: trial.quality)
