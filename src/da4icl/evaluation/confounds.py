"""Whether age, sex, education or sheer length tell as much as the methods do, and what a method adds to them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from da4icl.evaluation.answers import Answers, answers_of
from da4icl.evaluation.differences import Difference, add_corrected_p, difference, standing
from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.evaluation.sample import Measured, Rows, Sample
from da4icl.evaluation.significance import ALPHA, z_of
from da4icl.evaluation.weighted import Reals
from da4icl.methods.base import Method
from da4icl.methods.baselines import Covariates, shared_covariates
from da4icl.methods.fitting.folds import affordable_inner_tasks
from da4icl.methods.task import Prepared, Task
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, TIMING
from da4icl.target import Target

COLUMNS = ["baseline", "covariate", "metric", "mean", "mean_low", "mean_high", "best", *Difference._fields, "confound"]
COLUMNS += ["standing", "as_good", "n_methods"]
ADDED_COLUMNS = ["method", "metric", "covariates", "together", *Difference._fields, "p_holm", "adds"]
OF_THE_SPEECH = (FEW_WORDS, TIMING)  # baselines that may do as well as a method without being a confound


def on_covariates(names: Sequence[str]) -> Covariates:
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


def beats_chance(measured: Measured, target: Target, picked_from: int = 1) -> bool:
    """Whether the scores order the queries better than chance, allowing for a pick of the best among several."""
    low, _ = measured.figures[target.ranking_metric].interval(z_of(ALPHA / picked_from))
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
        of_the_best = standing(metric, gap, picked_from=len(contenders))
        as_good = of_the_best != "better" and beats_chance(rival, task.target, len(alone) if covariate else 1)
        return {
            "baseline": baseline,
            "covariate": covariate,
            "metric": metric,
            "mean": rival.means[metric],
            "best": best,
            "mean_low": low,
            "mean_high": high,
            **gap._asdict(),
            "confound": as_good and baseline not in OF_THE_SPEECH,
            "standing": of_the_best,
            "as_good": as_good,
            "n_methods": len(contenders),
        }

    rows = [against_the_best(sample.methods[name], name) for name in baselines if name in sample.methods]
    for covariate, predictions in alone.items():
        in_corpus = predictions[predictions["corpus"] == sample.corpus]
        if len(in_corpus):
            rival = sample.measure(answers_of(in_corpus, sample.queries, task.target))
            rows.append(against_the_best(rival, COVARIATES, covariate))
    return rows


def _regression(
    scores: Reals, covariates: Sequence[str], queries: Sequence[Transcript], folds: Sequence[Task]
) -> pd.DataFrame:
    """The predictions of a regression on the covariates and these scores, (queries, any number), in these folds."""
    features = {}  # by id, under keys that no user's column can take
    for query, query_scores in zip(queries, scores.tolist(), strict=True):
        values = {f"covariate {name}": query.covariates[name] for name in covariates if name in query.covariates}
        features[query.id] = values | {f"score {number}": score for number, score in enumerate(query_scores)}

    def with_features(transcripts: Sequence[Transcript]) -> list[Transcript]:
        return [replace(transcript, covariates=features[transcript.id]) for transcript in transcripts]

    tasks = [replace(fold, support=with_features(fold.support), queries=with_features(fold.queries)) for fold in folds]
    regression = on_covariates(sorted({key for values in features.values() for key in values}))
    rows = predictions_of(regression, tasks)
    fold_of = {query.id: number for number, fold in enumerate(folds) for query in fold.queries}
    return rows.assign(fold=rows["id"].map(fold_of))


def _scores_by_draw(answers: Answers) -> list[Reals]:
    """A method's scores, (queries, any number): their mean over seeds, or each seed's where it drew its own folds."""
    scores = answers.scores.reshape(*answers.said.shape, -1)
    return list(scores.swapaxes(0, 1)) if answers.has_draws else [scores.mean(1)]


def added(
    contenders: Sequence[str],
    covariates: Sequence[str],
    known: Mapping[tuple[str, str], Transcript],
    task: Task,
    sample: Sample,
) -> Rows:
    """Over the scored queries, a regression on a method's score and the covariates against one on those alone.

    Useless covariates often fall below chance under cross-validation, and anything then seems to add to them. So a
    method `adds` only if the two together also beat chance.
    """
    queries = [known[key] for key in zip(sample.queries["corpus"], sample.queries["id"], strict=True)]
    folds = affordable_inner_tasks(replace(task, support=queries, queries=[]))
    covariates = shared_covariates(covariates, queries)
    if not covariates or not folds or not all(fold.can_be_fitted for fold in folds):
        return []

    def measured(draws: Sequence[Reals]) -> Measured:
        by_draw = [_regression(scores, covariates, queries, folds) for scores in draws]
        predictions = pd.concat([rows.assign(seed=seed) for seed, rows in enumerate(by_draw)])
        return sample.measure(answers_of(predictions, sample.queries, task.target))

    metric = task.target.deciding_metrics[0]  # a regression has scores, and so has every metric
    alone = measured([np.empty((len(queries), 0))])
    rows: Rows = []
    for name in contenders:
        answers = sample.methods[name].answers
        if not np.isfinite(answers.scores).all():
            continue
        together = measured(_scores_by_draw(answers))
        gain = difference(sample, together, alone, metric)
        rows.append(
            {
                "method": name,
                "metric": metric,
                "covariates": alone.means[metric],
                "together": together.means[metric],
                **gain._asdict(),
                "adds": standing(metric, gain) == "better" and beats_chance(together, task.target),
            }
        )
    add_corrected_p(rows)
    return [row | {"adds": row["adds"] and row["p_holm"] < ALPHA} for row in rows]
