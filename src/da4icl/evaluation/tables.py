"""A study's tables of statistics, from its predictions and the transcripts' labels and covariates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from da4icl.evaluation import accuracy, covariates, differences, visits
from da4icl.evaluation.design import Analysis
from da4icl.evaluation.metrics import Counts, Reals, metrics_of
from da4icl.evaluation.sample import KEYS, METRIC_COLUMNS, Rows, Sample, samples, score_table
from da4icl.methods.baselines import Baseline, CutOff, default_baselines
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript
from da4icl.settings.types import MEAN
from da4icl.target import Quantity, Target, against_the_rest

FEWEST_TESTED = 5  # people of a corpus who took a comparator, for it to get a row
READINGS = ["margin", "label_mass", "probability", "threshold"]  # what a table of predictions has beside the answer
# For any number of classes runs.csv has these columns, and after them those of any other metric.
RUN_COLUMNS = ["accuracy", "precision", "recall", "f1", "balanced_accuracy", "auroc", "sensitivity", "specificity"]
RUN_COLUMNS += [*Counts._fields, "brier", "auroc_within_folds", "macro_f1", "is_median"]
LAYER_COLUMNS = ["corpus", "method", "block", "cosine", "rescale", "lens_auroc", "readout_auroc", "anchor_attention"]


def _with_truth_as_label(transcripts: pd.DataFrame, known: Sequence[Transcript], target: Target) -> pd.DataFrame:
    """The statistics look for the truth in the column `label`, whichever column the corpus has it in."""
    if target.column == "label":
        return transcripts
    truths = {(transcript.corpus, transcript.id): target.truth_of(transcript) for transcript in known}
    keys = zip(transcripts["corpus"], transcripts["id"], strict=True)
    return transcripts.assign(label=pd.Series([truths.get(key) for key in keys], dtype=float))


def _tasks_by_repeat(tasks: Sequence[Task]) -> dict[int, list[Task]]:
    """For each seed that has folds of its own, their tasks in order."""
    repeats: dict[int, list[Task]] = {}
    for task in tasks:
        if task.repeat is not None:
            repeats.setdefault(task.repeat, []).append(task)
    return repeats


def _baseline_predictions(method: Baseline, tasks: Sequence[Task], known: Sequence[Transcript]) -> pd.DataFrame:
    """A baseline's predictions. It leaves out a corpus that lacks what it reads, such as covariates or times."""
    if not all(task.can_be_fitted for task in tasks):
        return covariates.predictions_of(method, [])

    def can_score(corpus: str) -> bool:
        return method.can_score(tasks[0], [transcript for transcript in known if transcript.corpus == corpus])

    corpora = set(filter(can_score, {transcript.corpus for transcript in known}))
    tasks = [replace(task, queries=[query for query in task.queries if query.corpus in corpora]) for task in tasks]
    repeats = _tasks_by_repeat(tasks)
    if not repeats:
        return covariates.predictions_of(method, tasks)
    other_corpora = covariates.predictions_of(method, tasks[:1])
    by_seed = []
    for seed, folds in repeats.items():
        by_seed += [other_corpora.assign(seed=seed), covariates.predictions_of(method, folds).assign(seed=seed)]
    return _stacked(by_seed, otherwise=other_corpora)


def _comparator_predictions(
    name: str, cutoff: float | None, tasks: Sequence[Task], known: Sequence[Transcript]
) -> pd.DataFrame:
    """An existing test's predictions, for those who took it. Filling in the others would make it look worse."""

    def tested(transcripts: Sequence[Transcript]) -> list[Transcript]:
        return [transcript for transcript in transcripts if name in transcript.covariates]

    def is_enough(corpus: str) -> bool:
        everyone = [transcript for transcript in known if transcript.corpus == corpus]
        has_each_class = {t.label for t in tested(everyone)} == {t.label for t in everyone}
        return has_each_class and len({t.group for t in tested(everyone)}) >= FEWEST_TESTED

    corpora = set(filter(is_enough, {transcript.corpus for transcript in known}))
    tasks = [replace(task, support=tested(task.support), queries=tested(task.queries)) for task in tasks]
    if cutoff is None:
        known = [transcript for transcript in known if transcript.corpus in corpora]
        return _baseline_predictions(covariates.on_covariates([name], name), tasks, known)
    queries = {(query.corpus, query.id): query for task in tasks for query in task.queries if query.corpus in corpora}
    method = CutOff(name=name, use=name, cutoff=cutoff)
    return covariates.predictions_of(method, [replace(tasks[0], queries=list(queries.values()))])


def _folds_by_seed(tasks: Sequence[Task]) -> pd.DataFrame:
    """The fold in which each seed scores each transcript, if the seeds have folds of their own."""
    rows = []
    for seed, folds in _tasks_by_repeat(tasks).items():
        for number, task in enumerate(folds):
            rows += [(query.corpus, query.id, seed, number) for query in task.queries]
    return pd.DataFrame(rows, columns=[*KEYS, "seed", "fold"]).astype({"fold": "Int32"})


def _sorted(rows: pd.DataFrame, corpora: Iterable[str], methods: Iterable[str], then: list[str]) -> pd.DataFrame:
    """The rows by corpus and by method, each in the given order, and then by further columns."""
    orders = {"corpus": list(corpora), "method": list(methods)}

    def sort_key(column: pd.Series) -> pd.Series:
        return column.map(orders[column.name].index) if column.name in orders else column

    return rows.sort_values([*orders, *then], key=sort_key)


def _beside_truth(
    rows: pd.DataFrame, transcripts: pd.DataFrame, repeated_folds: pd.DataFrame, analysis: Analysis, target: Target
) -> pd.DataFrame:
    """The predictions with each one's truth and fold, in the order and with the columns of predictions.csv.

    `repeated_folds` has each seed's folds, and no row if all seeds have those of `transcripts`.
    """
    methods = dict.fromkeys([*analysis.methods, *rows["method"]])
    rows = rows.merge(transcripts[[*KEYS, "label", "fold", "participant", "visit"]], on=KEYS, validate="many_to_one")
    if len(repeated_folds):
        rows = rows.drop(columns="fold").merge(repeated_folds, on=[*KEYS, "seed"], how="left", validate="many_to_one")
    # What was fitted to none of these people has no fold, and so the intervals of a held-out corpus.
    fixed = [*analysis.exported, *(name for name, cutoff in analysis.cutoffs.items() if cutoff is not None)]
    rows["fold"] = rows["fold"].mask(rows["method"].isin(fixed))
    rows = _sorted(rows, transcripts["corpus"].unique(), methods, then=["seed", "id"])
    columns = [*KEYS, "method", "seed", "label", "predicted", *READINGS, "fold", *target.score_columns]
    if "generated" in rows and rows["generated"].notna().any():
        columns.append("generated")
    return rows.reindex(columns=[*columns, "participant", "visit"])


def _stacked(frames: Sequence[pd.DataFrame], otherwise: pd.DataFrame) -> pd.DataFrame:
    """The frames that have rows, one under another. An empty one would change the columns' types."""
    with_rows = [frame for frame in frames if len(frame)]
    return pd.concat(with_rows) if with_rows else otherwise


def _errors(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    """The rows of errors.csv: by corpus and method, the worst first.

    Of classes, it has the transcripts that any seed got wrong, with the commonest wrong answer. Of a number, it has
    every transcript, with the error of its mean estimate.
    """
    keys = [*KEYS, "method"]
    labelled = predictions.dropna(subset="label").assign(wrong=lambda rows: rows["predicted"] != rows["label"])
    summary = labelled.groupby(keys).agg(
        label=("label", "first"), wrong_share=("wrong", "mean"), n_seeds=("seed", "size")
    )
    if isinstance(target, Quantity):
        size = "error"
        rows = differences.usual_answers(labelled, target).join(summary, on=keys)
        rows[size] = rows["predicted"] - rows["label"]
    else:
        size = "wrong_share"
        rows = differences.usual_answers(labelled[labelled["wrong"]], target).join(summary, on=keys)
    rows["rank"] = -rows[size].abs()
    rows = _sorted(rows, labelled["corpus"].unique(), labelled["method"].unique(), then=["rank", "id"])
    return rows[[*keys, "label", "predicted", size, "n_seeds"]]


def study_tables(
    answers: pd.DataFrame,
    transcripts: pd.DataFrame,
    known: Sequence[Transcript],
    tasks: Sequence[Task],
    analysis: Analysis,
) -> dict[str, pd.DataFrame]:
    """Every table of statistics, by its name.

    `tasks` are the whole support set's and each fold's, in every repeat. `known` has all labelled transcripts.
    """
    target = tasks[0].target
    transcripts = _with_truth_as_label(transcripts, known, target)
    repeated_folds = _folds_by_seed(tasks)
    predictions = _beside_truth(answers, transcripts, repeated_folds, analysis, target)

    def beside_truth(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
        return _beside_truth(_stacked(frames, answers.head(0)), transcripts, repeated_folds, analysis, target)

    baselines = default_baselines(analysis.covariates, target, [*analysis.methods, *analysis.cutoffs])
    frames = [_comparator_predictions(name, cutoff, tasks, known) for name, cutoff in analysis.cutoffs.items()]
    of_baselines = beside_truth(frames + [_baseline_predictions(method, tasks, known) for method in baselines])
    alone = {
        name: beside_truth([_baseline_predictions(covariates.on_covariates([name]), tasks, known)])
        for name in analysis.covariates
    }
    every_sample = list(samples(_stacked([predictions, of_baselines], otherwise=predictions), transcripts, target))

    def table(columns: list[str], rows_of: Callable[..., Rows], *arguments: Any) -> pd.DataFrame:
        """Every sample's rows, each under its corpus and once for each of its subsets."""
        rows: Rows = []
        for subsets, sample in every_sample:
            of_sample = rows_of(sample, *arguments)
            rows += [{"corpus": sample.corpus, "subset": subset} | row for subset in subsets for row in of_sample]
        return pd.DataFrame(rows, columns=["corpus", "subset", *columns])

    comparisons = table(differences.ACCURACY_COLUMNS, differences.accuracy_tests, analysis.against_reference)
    for column in ("p_t", "p_wilcoxon"):  # all repeats split the same people, so enough of them would pass any test
        comparisons[column] = comparisons[column].mask(comparisons["corpus"].isin(repeated_folds["corpus"]))
    run_columns = [*(RUN_COLUMNS if target.labels else []), *(metric.name for metric in metrics_of(type(target)))]
    contenders = analysis.contenders
    rivals = [*analysis.baselines, *(method.name for method in baselines if method.name != MEAN)]
    by_key = {(transcript.corpus, transcript.id): transcript for transcript in known}

    def all_differences(sample: Sample) -> Rows:
        """The comparators are a family of tests of their own, so that they cost the primary comparisons nothing."""
        families = analysis.primary, analysis.against_comparators
        return [row for pairs in families for row in differences.differences(sample, pairs)]

    def all_added(sample: Sample) -> Rows:
        rows = covariates.added(sample, contenders, analysis.covariates, by_key, tasks[0])
        for name in analysis.cutoffs:
            if both := sample.having(analysis.primary_method, name):
                gains = covariates.added(both, [analysis.primary_method], [name], by_key, tasks[0])
                rows += [row | {"comparator": name} for row in gains]
        return rows

    scores = score_table(predictions, target)
    tests = [analysis.primary_method, *analysis.cutoffs] if target.is_binary else []
    of_tests = table(accuracy.COLUMNS, accuracy.diagnostic_accuracy, tests, analysis.prevalence)
    measured = [*analysis.covariates, *analysis.cutoffs]
    return {
        "predictions": predictions,
        "accuracy": of_tests[of_tests["subset"] == "disjoint"].drop(columns="subset"),
        "visits": visits.visit_table(scores, transcripts),
        "scores": scores,
        "baselines": of_baselines,
        "errors": _errors(predictions, target),
        "metrics": table(METRIC_COLUMNS, Sample.metrics),
        "runs": table(["method", "seed", *dict.fromkeys(run_columns)], Sample.runs),
        "comparisons": comparisons,
        "differences": table(differences.DIFFERENCE_COLUMNS, all_differences),
        "subgroups": table(covariates.SUBGROUP_COLUMNS, covariates.subgroups, measured, transcripts),
        "confounds": table(covariates.CONFOUND_COLUMNS, covariates.confounds, contenders, rivals, alone, target),
        "added": table(covariates.ADDED_COLUMNS, all_added),
        "groups": covariates.group_differences(transcripts[~transcripts["overlap"]], measured, target),
    }


def _aurocs(values: Reals, truth: pd.Series, labels: Sequence[str]) -> Reals:
    """Each layer's AUROC, from values of shape (queries, layers, values): the mean of each class against the rest."""
    from scipy.stats import rankdata

    if not set(labels) <= set(truth):
        return np.full(values.shape[1], np.nan)
    margins = values if values.shape[-1] == 1 else against_the_rest(values)
    ranks = rankdata(margins, axis=0)
    areas = []
    for number in range(margins.shape[-1]):
        is_member = (truth == labels[number]).to_numpy()
        lowest_mean_rank = (is_member.sum() + 1) / 2
        areas.append((ranks[is_member, :, number].mean(0) - lowest_mean_rank) / (~is_member).sum())
    return np.asarray(np.mean(areas, 0))


def _mean_aurocs(rows: pd.DataFrame, column: str, labels: Sequence[str], layers: int) -> Reals:
    """Each layer's AUROC as metrics.csv takes it: over the labelled queries of all folds, and a mean over seeds."""
    by_seed = []
    for _, of_seed in rows.dropna(subset=["label", column]).groupby(["draw", "seed"], dropna=False):
        values = np.array(of_seed[column].tolist()).reshape(len(of_seed), layers, -1)
        by_seed.append(_aurocs(values, of_seed["label"], labels))
    return np.mean(by_seed, 0) if by_seed else np.full(layers, np.nan)


def _means(lists: pd.Series) -> Reals | float:
    """The mean of lists of equal length. It is NaN where there is none, as for a method that edits nothing."""
    return np.mean(lists.dropna().tolist(), 0) if lists.notna().any() else np.nan


def layer_table(readings: pd.DataFrame, transcripts: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    """layers.csv: for each corpus, in-context method and layer, a summary of the queries' `readings`."""
    values_per_layer = 1 if len(labels) == 2 else len(labels)
    labelled = readings.merge(transcripts[["corpus", "id", "label"]], how="left", on=["corpus", "id"])
    tables = []
    for (corpus, method), rows in labelled.groupby(["corpus", "method"], sort=False):
        layers = len(rows["lens"].iloc[0]) // values_per_layer
        columns = {
            "corpus": corpus,
            "method": method,
            "block": range(layers),
            "cosine": _means(rows["cosine"]),
            "rescale": _means(rows["rescale"]),
            "lens_auroc": _mean_aurocs(rows, "lens", labels, layers),
            "readout_auroc": _mean_aurocs(rows, "readout", labels, layers),
            "anchor_attention": _means(rows["attention"]) if rows["attention"].notna().all() else np.nan,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=LAYER_COLUMNS)
