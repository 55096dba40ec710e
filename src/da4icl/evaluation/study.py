"""All of a study's statistics, from its predictions and the transcripts' labels and covariates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from da4icl.evaluation import confounds, differences, subgroups
from da4icl.evaluation.analysis import Analysis
from da4icl.evaluation.groups import group_differences
from da4icl.evaluation.metrics import columns_of_runs
from da4icl.evaluation.mistakes import mistakes
from da4icl.evaluation.sample import FIGURES, Sample, Samples, gathered, samples
from da4icl.methods.baselines import Baseline, unasked
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import MEAN
from da4icl.target import Classes, Target

KEYS = ["corpus", "id"]
READINGS = ["margin", "label_mass", "probability", "threshold"]  # what a table of predictions has beside the answer


class Evaluation(NamedTuple):
    """The tables that need nothing but predictions and labels."""

    metrics: pd.DataFrame
    runs: pd.DataFrame  # a row for each seed
    comparisons: pd.DataFrame  # accuracy against the reference method


def evaluation_of(every: Samples, target: Target, pairs: Sequence[tuple[str, str]]) -> Evaluation:
    """Every sample's metrics, and the tests of accuracy between these pairs of methods."""
    return Evaluation(
        metrics=gathered(every, Sample.metrics, ["method", *FIGURES]),
        runs=gathered(every, Sample.runs, ["method", "seed", *columns_of_runs(type(target))]),
        comparisons=gathered(every, partial(differences.accuracy_tests, pairs), differences.ACCURACY_COLUMNS),
    )


def evaluate(predictions: pd.DataFrame, transcripts: pd.DataFrame, labels: Sequence[str], reference: str) -> Evaluation:
    """The metrics of predicted classes, with each method tested against the reference."""
    target = Classes(labels)
    pairs = [(name, reference) for name in predictions["method"].unique() if name != reference]
    return evaluation_of(list(samples(predictions, transcripts, target)), target, pairs)


def _with_truth_as_label(transcripts: pd.DataFrame, known: Sequence[Transcript], target: Target) -> pd.DataFrame:
    """The statistics look for the truth in the column `label`, whichever column the corpus has it in."""
    if target.column == "label":
        return transcripts
    truths = {(transcript.corpus, transcript.id): target.truth_of(transcript) for transcript in known}
    keys = zip(transcripts["corpus"], transcripts["id"], strict=True)
    return transcripts.assign(label=pd.Series([truths.get(key) for key in keys], dtype=float))


def _baseline_predictions(method: Baseline, tasks: Sequence[Task], known: Sequence[Transcript]) -> pd.DataFrame:
    """A baseline's predictions. It leaves out a corpus that lacks what it reads, such as covariates or times."""
    if not all(task.can_be_fitted for task in tasks):
        return confounds.predictions_of(method, [])

    def can_score(corpus: str) -> bool:
        return method.can_score(tasks[0], [transcript for transcript in known if transcript.corpus == corpus])

    corpora = set(filter(can_score, {transcript.corpus for transcript in known}))
    tasks = [replace(task, queries=[query for query in task.queries if query.corpus in corpora]) for task in tasks]
    return confounds.predictions_of(method, tasks)


def _beside_truth(
    rows: pd.DataFrame, transcripts: pd.DataFrame, methods: Sequence[str], target: Target
) -> pd.DataFrame:
    """The predictions with each one's truth and fold, in the order and with the columns of predictions.csv."""
    orders = {"corpus": list(transcripts["corpus"].unique()), "method": list(methods)}

    def sort_key(column: pd.Series) -> pd.Series:
        return column.map(orders[column.name].index) if column.name in orders else column

    rows = rows.merge(transcripts[[*KEYS, "label", "fold"]], on=KEYS, validate="many_to_one")
    rows = rows.sort_values(["corpus", "method", "seed", "id"], key=sort_key)
    return rows.reindex(
        columns=[*KEYS, "method", "seed", "label", "predicted", *READINGS, "fold", *target.score_columns]
    )


def _stacked(frames: Sequence[pd.DataFrame], otherwise: pd.DataFrame) -> pd.DataFrame:
    """The frames that have rows, one under another. An empty one would change the columns' types."""
    with_rows = [frame for frame in frames if len(frame)]
    return pd.concat(with_rows) if with_rows else otherwise


def study_tables(
    answers: pd.DataFrame,
    transcripts: pd.DataFrame,
    known: Sequence[Transcript],
    tasks: Sequence[Task],
    analysis: Analysis,
) -> dict[str, pd.DataFrame]:
    """Every table of statistics, by its name.

    `tasks` are the whole support set's and each fold's. `known` has every corpus's labelled transcripts.
    """
    task = tasks[0]
    target = task.target
    covariates = analysis.covariates
    transcripts = _with_truth_as_label(transcripts, known, target)
    predictions = _beside_truth(answers, transcripts, analysis.methods, target)

    baselines = {
        method.name: _baseline_predictions(method, tasks, known)
        for method in unasked(covariates, target, analysis.methods)
    }
    of_baselines = _stacked(list(baselines.values()), otherwise=answers.head(0))
    of_baselines = _beside_truth(of_baselines, transcripts, list(baselines), target)
    every = list(samples(_stacked([predictions, of_baselines], otherwise=predictions), transcripts, target))

    alone = {name: _baseline_predictions(confounds.on_covariates([name]), tasks, known) for name in covariates}
    rivals = [*analysis.baselines, *(name for name in baselines if name != MEAN)]
    known_by_key = {(transcript.corpus, transcript.id): transcript for transcript in known}
    differences_in = partial(differences.differences, analysis.primary)
    subgroups_in = partial(subgroups.subgroups, covariates, transcripts)
    confounds_in = partial(confounds.confounds, analysis.contenders, rivals, alone, task)
    added_in = partial(confounds.added, analysis.contenders, covariates, known_by_key, task)
    return {
        "predictions": predictions,
        "baselines": of_baselines,
        "errors": mistakes(predictions, target),
        **evaluation_of(every, target, analysis.against_reference)._asdict(),
        "differences": gathered(every, differences_in, differences.COLUMNS),
        "subgroups": gathered(every, subgroups_in, subgroups.COLUMNS),
        "confounds": gathered(every, confounds_in, confounds.COLUMNS),
        "added": gathered(every, added_in, confounds.ADDED_COLUMNS),
        "groups": group_differences(transcripts, covariates, target),
    }
