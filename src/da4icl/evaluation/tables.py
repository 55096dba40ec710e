"""All of a study's statistics, from its predictions and the transcripts' labels and covariates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from da4icl.evaluation import confounds, differences, subgroups
from da4icl.evaluation.analysis import Analysis
from da4icl.evaluation.mistakes import mistakes
from da4icl.evaluation.sample import gathered, samples
from da4icl.evaluation.study import evaluation_of
from da4icl.methods.base import Method
from da4icl.methods.baselines import shared_covariates, unasked
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import MEAN

KEYS = ["corpus", "id"]
READINGS = ["margin", "label_mass", "probability", "threshold"]


def _baseline_predictions(method: Method, tasks: Sequence[Task], known: Sequence[Transcript]) -> pd.DataFrame:
    """None for a corpus that shares no covariate with the support set, if the method reads some."""
    if not all(task.can_be_fitted for task in tasks):
        return confounds.predictions_of(method, [])
    corpora = {
        corpus
        for corpus in {t.corpus for t in known}
        if shared_covariates(method.needs.covariates, tasks[0].support, [t for t in known if t.corpus == corpus])
        or not method.needs.covariates
    }
    asked = [replace(task, queries=[query for query in task.queries if query.corpus in corpora]) for task in tasks]
    return confounds.predictions_of(method, asked)


def _beside_truth(rows: pd.DataFrame, transcripts: pd.DataFrame, methods: Sequence[str], task: Task) -> pd.DataFrame:
    rows = rows.merge(transcripts[[*KEYS, "label", "fold"]], on=KEYS, validate="many_to_one")
    ranks = {"corpus": list(transcripts["corpus"].unique()), "method": list(methods)}
    return rows.sort_values(
        ["corpus", "method", "seed", "id"], key=lambda c: c.map(ranks[c.name].index) if c.name in ranks else c
    ).reindex(columns=[*KEYS, "method", "seed", "label", "predicted", *READINGS, "fold", *task.target.score_columns])


def study_tables(
    answers: pd.DataFrame,
    transcripts: pd.DataFrame,
    known: Sequence[Transcript],
    tasks: Sequence[Task],
    analysis: Analysis,
) -> dict[str, pd.DataFrame]:
    """`tasks` are the whole support set's and each fold's. `known` has every corpus's labelled transcripts."""
    task, covariates = tasks[0], analysis.covariates
    if task.quantity:
        values = {(t.corpus, t.id): t.value for t in known}
        transcripts = transcripts.assign(
            label=pd.Series(map(values.get, map(tuple, transcripts[KEYS].to_numpy())), dtype=float)
        )
    added = unasked(covariates, task.target, analysis.methods)
    names = [method.name for method in added]
    frames = [_baseline_predictions(method, tasks, known) for method in added]
    baselines = _beside_truth(pd.concat([*filter(len, frames)] or [answers[:0]]), transcripts, names, task)
    predictions = _beside_truth(answers, transcripts, analysis.methods, task)
    every = list(samples(pd.concat([predictions, *[baselines] * bool(len(baselines))]), transcripts, task.target))

    alone = {name: _baseline_predictions(confounds.on([name]), tasks, known) for name in covariates}
    rivals = [*analysis.baselines, *(name for name in names if name != MEAN)]
    by_key = {(t.corpus, t.id): t for t in known}
    makers = {
        "differences": (partial(differences.differences, analysis.primary), differences.COLUMNS),
        "subgroups": (partial(subgroups.subgroups, covariates, transcripts), subgroups.COLUMNS),
        "confounds": (partial(confounds.confounds, analysis.contenders, rivals, alone, task), confounds.COLUMNS),
        "added": (partial(confounds.added, analysis.contenders, covariates, by_key, task), confounds.ADDED_COLUMNS),
    }
    tables = {"predictions": predictions, "baselines": baselines, "errors": mistakes(predictions, task.target)}
    tables |= evaluation_of(every, task.target, analysis.against_reference)._asdict()
    return tables | {name: gathered(every, *maker) for name, maker in makers.items()}
