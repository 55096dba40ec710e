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


def _tasks_by_draw(tasks: Sequence[Task]) -> dict[int, list[Task]]:
    """For each seed that has folds of its own, their tasks in order."""
    draws: dict[int, list[Task]] = {}
    for task in tasks:
        if task.draw is not None:
            draws.setdefault(task.draw, []).append(task)
    return draws


def _baseline_predictions(method: Baseline, tasks: Sequence[Task], known: Sequence[Transcript]) -> pd.DataFrame:
    """A baseline's predictions. It leaves out a corpus that lacks what it reads, such as covariates or times."""
    if not all(task.can_be_fitted for task in tasks):
        return confounds.predictions_of(method, [])

    def can_score(corpus: str) -> bool:
        return method.can_score(tasks[0], [transcript for transcript in known if transcript.corpus == corpus])

    corpora = set(filter(can_score, {transcript.corpus for transcript in known}))
    tasks = [replace(task, queries=[query for query in task.queries if query.corpus in corpora]) for task in tasks]
    draws = _tasks_by_draw(tasks)
    if not draws:
        return confounds.predictions_of(method, tasks)
    other_corpora = confounds.predictions_of(method, tasks[:1])
    by_seed = []
    for seed, folds in draws.items():
        by_seed += [other_corpora.assign(seed=seed), confounds.predictions_of(method, folds).assign(seed=seed)]
    return _stacked(by_seed, otherwise=other_corpora)


def _folds_by_seed(tasks: Sequence[Task]) -> pd.DataFrame:
    """The fold in which each seed scores each transcript, if the seeds have folds of their own."""
    rows = []
    for seed, folds in _tasks_by_draw(tasks).items():
        for number, task in enumerate(folds):
            rows += [(query.corpus, query.id, seed, number) for query in task.queries]
    return pd.DataFrame(rows, columns=[*KEYS, "seed", "fold"]).astype({"fold": "Int32"})


def _beside_truth(
    rows: pd.DataFrame, transcripts: pd.DataFrame, redrawn: pd.DataFrame, methods: Sequence[str], target: Target
) -> pd.DataFrame:
    """The predictions with each one's truth and fold, in the order and with the columns of predictions.csv.

    `redrawn` has each seed's folds, and no row if all seeds have those of `transcripts`.
    """
    orders = {"corpus": list(transcripts["corpus"].unique()), "method": list(methods)}

    def sort_key(column: pd.Series) -> pd.Series:
        return column.map(orders[column.name].index) if column.name in orders else column

    rows = rows.merge(transcripts[[*KEYS, "label", "fold"]], on=KEYS, validate="many_to_one")
    if len(redrawn):
        rows = rows.drop(columns="fold").merge(redrawn, on=[*KEYS, "seed"], how="left", validate="many_to_one")
    rows = rows.sort_values(["corpus", "method", "seed", "id"], key=sort_key)
    return rows.reindex(
        columns=[*KEYS, "method", "seed", "label", "predicted", *READINGS, "fold", *target.score_columns]
    )


def _without_tests_over_draws(comparisons: pd.DataFrame, redrawn: pd.DataFrame) -> pd.DataFrame:
    """Blanks the tests over seeds where those are draws: all split the same people, so enough of them pass any test."""
    is_redrawn = comparisons["corpus"].isin(redrawn["corpus"])
    return comparisons.assign(**{name: comparisons[name].mask(is_redrawn) for name in ("p_t", "p_wilcoxon")})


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

    `tasks` are the whole support set's and each fold's, in every draw. `known` has every corpus's labelled transcripts.
    """
    task = tasks[0]
    target = task.target
    covariates = analysis.covariates
    transcripts = _with_truth_as_label(transcripts, known, target)
    redrawn = _folds_by_seed(tasks)
    predictions = _beside_truth(answers, transcripts, redrawn, analysis.methods, target)

    baselines = {
        method.name: _baseline_predictions(method, tasks, known)
        for method in unasked(covariates, target, analysis.methods)
    }
    of_baselines = _stacked(list(baselines.values()), otherwise=answers.head(0))
    of_baselines = _beside_truth(of_baselines, transcripts, redrawn, list(baselines), target)
    every = list(samples(_stacked([predictions, of_baselines], otherwise=predictions), transcripts, target))

    alone = {}
    for name in covariates:
        baseline = confounds.on_covariates([name])
        rows = _baseline_predictions(baseline, tasks, known)
        alone[name] = _beside_truth(rows, transcripts, redrawn, [baseline.name], target)
    rivals = [*analysis.baselines, *(name for name in baselines if name != MEAN)]
    known_by_key = {(transcript.corpus, transcript.id): transcript for transcript in known}
    differences_in = partial(differences.differences, analysis.primary)
    subgroups_in = partial(subgroups.subgroups, covariates, transcripts)
    confounds_in = partial(confounds.confounds, analysis.contenders, rivals, alone, task)
    added_in = partial(confounds.added, analysis.contenders, covariates, known_by_key, task)
    evaluation = evaluation_of(every, target, analysis.against_reference)
    return {
        "predictions": predictions,
        "baselines": of_baselines,
        "errors": mistakes(predictions, target),
        "metrics": evaluation.metrics,
        "runs": evaluation.runs,
        "comparisons": _without_tests_over_draws(evaluation.comparisons, redrawn),
        "differences": gathered(every, differences_in, differences.COLUMNS),
        "subgroups": gathered(every, subgroups_in, subgroups.COLUMNS),
        "confounds": gathered(every, confounds_in, confounds.COLUMNS),
        "added": gathered(every, added_in, confounds.ADDED_COLUMNS),
        "groups": group_differences(transcripts, covariates, target),
    }
