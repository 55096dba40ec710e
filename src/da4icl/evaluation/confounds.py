"""Whether age, sex, education or sheer length tell as much as the methods do, and what a method adds to them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from da4icl.evaluation.answers import answers_of
from da4icl.evaluation.differences import Difference, difference, is_clear_gain
from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.evaluation.sample import Measured, Rows, Sample
from da4icl.evaluation.weighted import Reals
from da4icl.methods.base import Method
from da4icl.methods.baselines import Covariates, shared_covariates
from da4icl.methods.fitting.folds import affordable_inner_tasks
from da4icl.methods.task import Prepared, Task
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import COVARIATES
from da4icl.target import Target

COLUMNS = ["baseline", "covariate", "metric", "mean", "mean_low", "mean_high", "best", *Difference._fields, "confound"]
ADDED_COLUMNS = ["method", "metric", "covariates", "together", *Difference._fields]


def on_covariates(names: Sequence[str]) -> Method:
    """The baseline that reads these covariates."""
    return Covariates(name=COVARIATES, use=COVARIATES, covariates=tuple(names))


def predictions_of(method: Method, tasks: Sequence[Task]) -> pd.DataFrame:
    """The predictions of a baseline, which needs nothing prepared and draws nothing."""
    rows: Rows = []
    for task in tasks:
        for score in method.score(task, Prepared()).scores:
            cells = task.target.cells(score.margin, score.answer, score.values)
            rows.append({"corpus": score.corpus, "id": score.id, "method": method.name, "seed": 0} | cells)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["corpus", "id", "method", "seed", "predicted"])


def best_of(sample: Sample, names: Sequence[str]) -> tuple[str, str] | None:
    """The best of these methods, and by which metric: the first of the target's deciding ones that any has."""
    if not names:
        return None
    for metric in sample.methods[names[0]].answers.kind.deciding_metrics:
        means = {name: sample.methods[name].means[metric] for name in names}
        candidates = [name for name in names if not math.isnan(means[name])]
        if candidates:
            best = min if metric_named(metric).less_is_better else max
            return best(candidates, key=means.__getitem__), metric
    return None


def _beats_chance(baseline: Measured, target: Target) -> bool:
    low, _ = baseline.intervals[target.ranking_metric]
    return low > chance_levels(target)[target.ranking_metric]


def confounds(
    contenders: Sequence[str], baselines: Sequence[str], alone: Mapping[str, pd.DataFrame], task: Task, sample: Sample
) -> Rows:
    """Each baseline, and each covariate alone, against the best method. `alone` has each covariate's predictions."""
    winner = best_of(sample, contenders)
    if winner is None:
        return []
    best, metric = winner

    def against_the_best(rival: Measured, baseline: str, covariate: str | None = None) -> dict[str, Any]:
        low, high = rival.intervals[metric]
        gap = difference(sample, sample.methods[best], rival, metric)
        return {
            "baseline": baseline,
            "covariate": covariate,
            "metric": metric,
            "mean": rival.means[metric],
            "best": best,
            "mean_low": low,
            "mean_high": high,
            **gap._asdict(),
            "confound": _beats_chance(rival, task.target) and not is_clear_gain(metric, gap),
        }

    rows = [against_the_best(sample.methods[name], name) for name in baselines if name in sample.methods]
    for covariate, predictions in alone.items():
        in_corpus = predictions[predictions["corpus"] == sample.corpus]
        if len(in_corpus):
            rival = sample.measure(answers_of(in_corpus, sample.queries, task.target))
            rows.append(against_the_best(rival, COVARIATES, covariate))
    return rows


def _regression(
    scores: Reals, covariates: Sequence[str], queries: Sequence[Transcript], folds: Sequence[Task], sample: Sample
) -> Measured:
    """A regression on the covariates and on these scores, (queries, any number), cross-validated over the queries."""
    features = {}  # by id, under keys that no user's column can take
    for query, query_scores in zip(queries, scores.tolist(), strict=True):
        values = {f"covariate {name}": query.covariates[name] for name in covariates if name in query.covariates}
        features[query.id] = values | {f"score {number}": score for number, score in enumerate(query_scores)}

    def with_features(transcripts: Sequence[Transcript]) -> list[Transcript]:
        return [replace(transcript, covariates=features[transcript.id]) for transcript in transcripts]

    tasks = [replace(fold, support=with_features(fold.support), queries=with_features(fold.queries)) for fold in folds]
    regression = on_covariates(sorted({key for values in features.values() for key in values}))
    answers = answers_of(predictions_of(regression, tasks), sample.queries.drop(columns="fold"), folds[0].target)
    return sample.measure(answers)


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
    covariates = shared_covariates(covariates, queries)
    if not covariates or not folds or not all(fold.can_be_fitted for fold in folds):
        return []
    metric = task.target.deciding_metrics[0]  # a regression has scores, and so has every metric
    alone = _regression(np.empty((len(queries), 0)), covariates, queries, folds, sample)
    rows: Rows = []
    for name in contenders:
        scores = sample.methods[name].answers.scores.mean(1).reshape(len(queries), -1)
        if not np.isfinite(scores).all():
            continue
        together = _regression(scores, covariates, queries, folds, sample)
        rows.append(
            {
                "method": name,
                "metric": metric,
                "covariates": alone.means[metric],
                "together": together.means[metric],
                **difference(sample, together, alone, metric)._asdict(),
            }
        )
    return rows
