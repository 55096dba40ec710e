"""Whether age, sex, education or sheer length tell as much as the methods do, and what a method adds to them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from da4icl.evaluation.answers import ERRORS, Estimates
from da4icl.evaluation.differences import Difference, difference, is_clear_gain
from da4icl.evaluation.sample import Measured, Rows, Sample, answers_of
from da4icl.methods.base import Method
from da4icl.methods.baselines import Covariates, shared_covariates
from da4icl.methods.fitting.folds import affordable_inner_tasks
from da4icl.methods.task import Prepared, Task
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import COVARIATES

COLUMNS = ["baseline", "covariate", "metric", "mean", "mean_low", "mean_high", "best", *Difference._fields, "confound"]
ADDED_COLUMNS = ["method", "metric", "covariates", "together", *Difference._fields]


def on(names: Sequence[str]) -> Method:
    return Covariates(name=COVARIATES, use=COVARIATES, covariates=tuple(names))


def predictions_of(method: Method, tasks: Sequence[Task]) -> pd.DataFrame:
    """Of a baseline, which needs nothing prepared and draws nothing."""
    rows = [
        {"corpus": score.corpus, "id": score.id, "method": method.name, "seed": 0}
        | task.target.cells(score.margin, score.answer, score.values)
        for task in tasks
        for score in method.score(task, Prepared()).scores
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["corpus", "id", "method", "seed", "predicted"])


def best_of(sample: Sample, names: Sequence[str]) -> tuple[str, str] | None:
    """The best of these methods, and by which metric: AUROC, or balanced accuracy where none has one; or RMSE."""
    for metric in ("auroc", "balanced_accuracy", "rmse"):
        means = {name: sample.methods[name].means.get(metric, math.nan) for name in names}
        if known := [name for name in names if not math.isnan(means[name])]:
            return (min if metric in ERRORS else max)(known, key=means.__getitem__), metric
    return None


def _beats_chance(own: Measured) -> bool:
    metric, chance = ("r", 0) if isinstance(own.answers, Estimates) else ("auroc", 0.5)
    return own.intervals[metric][0] > chance


def confounds(
    contenders: Sequence[str], baselines: Sequence[str], alone: Mapping[str, pd.DataFrame], task: Task, sample: Sample
) -> Rows:
    """Each baseline, and each covariate alone, against the best method. `alone` has each covariate's predictions."""
    if not (found := best_of(sample, contenders)):
        return []
    (best, metric), corpus = found, sample.queries["corpus"].iloc[0]
    rivals = {(name, ""): sample.methods[name] for name in baselines if name in sample.methods}
    for name, rows in alone.items():
        if len(own := rows[rows["corpus"] == corpus]):
            rivals[COVARIATES, name] = sample.measure(answers_of(own, sample.queries, task.target))
    return [
        {
            "baseline": baseline,
            "covariate": covariate or None,
            "metric": metric,
            "mean": own.means[metric],
            "best": best,
        }
        | dict(zip(("mean_low", "mean_high"), own.intervals[metric], strict=True))
        | (gap := difference(sample, sample.methods[best], own, metric))._asdict()
        | {"confound": _beats_chance(own) and not is_clear_gain(metric, gap)}
        for (baseline, covariate), own in rivals.items()
    ]


def added(
    contenders: Sequence[str],
    covariates: Sequence[str],
    known: Mapping[tuple[str, str], Transcript],
    task: Task,
    sample: Sample,
) -> Rows:
    """Over the scored queries, a regression on a method's score and the covariates against one on those alone."""
    queries = [known[key] for key in zip(sample.queries["corpus"], sample.queries["id"], strict=True)]
    folds = affordable_inner_tasks(replace(task, support=queries, queries=[]))
    if not (names := shared_covariates(covariates, queries)) or not folds or not all(f.can_be_fitted for f in folds):
        return []
    # Under keys that no user's column can take.
    given = {t.id: {f"covariate {name}": t.covariates[name] for name in names if name in t.covariates} for t in queries}

    def cross_validated(scores: np.ndarray) -> Measured:
        own = {
            id_: given[id_] | {f"score {n}": v for n, v in enumerate(row)}
            for id_, row in zip(given, scores.tolist(), strict=True)
        }

        def described(transcripts: Sequence[Transcript]) -> list[Transcript]:
            return [replace(t, covariates=own[t.id]) for t in transcripts]

        tasks = [replace(fold, support=described(fold.support), queries=described(fold.queries)) for fold in folds]
        rows = predictions_of(on(sorted({key for each in own.values() for key in each})), tasks)
        return sample.measure(answers_of(rows, sample.queries.drop(columns="fold"), task.target))

    metric, without, rows = "rmse" if task.quantity else "auroc", cross_validated(np.empty((len(queries), 0))), []
    for name in contenders:
        scores = sample.methods[name].answers.scores.mean(1).reshape(len(queries), -1)
        if np.isfinite(scores).all():
            together = cross_validated(scores)
            means = {"covariates": without.means[metric], "together": together.means[metric]}
            rows.append(
                {"method": name, "metric": metric} | means | difference(sample, together, without, metric)._asdict()
            )
    return rows
