"""From a table of predictions to samples: labelled queries with every method's answers and metrics."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from da4icl.evaluation.intervals import Estimate, estimates_of
from da4icl.evaluation.metrics import Answers, Flags, Reals
from da4icl.settings import MAJORITY, label_key
from da4icl.target import Quantity, Target, TwoClasses, against_the_rest

Rows = list[dict[str, Any]]  # of a table, each by column
KEYS = ["corpus", "id"]  # of a transcript
METRIC_COLUMNS = ["method", "metric", "mean", "sd", "ci_low", "ci_high", "n", "n_participants", "n_seeds"]


def score_table(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    """scores.csv: each transcript's one `score` under each method, which is a mean over seeds.

    For a number it is the estimate. For classes it is how far the best other class is ahead of the last, less any
    threshold: with two, the answer is positive above 0.
    """
    if not target.labels:
        scores = predictions["predicted"]
    elif target.is_binary:
        scores = predictions["margin"] - predictions["threshold"].fillna(0)
    else:
        *others, last = target.score_columns
        scores = predictions[others].max(axis="columns") - predictions[last]
    keys = [*KEYS, "method"]
    means = predictions.assign(score=scores.astype(float)).groupby(keys)["score"].mean()
    return predictions.drop_duplicates(keys).filter([*keys, "participant", "visit", "label"]).join(means, on=keys)


def _folds(table: pd.DataFrame, queries: pd.DataFrame) -> NDArray[np.int_] | None:
    """The folds that the predictions name, or else the queries. Only where seeds differ has each a column."""
    source = table if "fold" in table else queries
    if "fold" not in source or source["fold"].isna().any():
        return None
    folds: NDArray[np.int_] = source["fold"].to_numpy(int).reshape(len(queries), -1)
    return folds if np.ptp(folds, axis=1).any() else folds[:, 0]


def _is_flat_in_each_fold(estimates: Reals, folds: NDArray[np.int_]) -> bool:
    by_fold = [estimates[folds == fold] for fold in np.unique(folds)]
    return len(by_fold) < len(estimates) and not any(map(np.ptp, by_fold))


def answers_of(rows: pd.DataFrame, queries: pd.DataFrame, target: Target) -> Answers:
    """The answers in one method's rows of a table of predictions, in the order of the queries."""
    seeds = np.unique(rows["seed"])
    table = rows.set_index(["id", "seed"]).reindex(pd.MultiIndex.from_product([queries["id"], seeds]))
    if table["predicted"].isna().any():
        raise ValueError(f"{rows['method'].iloc[0]} has seeds that only some queries have")
    shape = len(queries), len(seeds)
    folds = _folds(table, queries)
    kind = type(target)

    def numbers(columns: str | list[str]) -> Reals:
        values = table[columns].to_numpy(float)
        return np.asarray(values.reshape(*shape, *values.shape[1:]))

    if isinstance(target, Quantity):
        estimates = numbers("predicted")
        # Estimates that differ only from fold to fold would correlate with the truth by an accident of the split.
        folds_by_seed = np.broadcast_to(0 if folds is None else folds.reshape(len(queries), -1), shape)
        is_flat = all(map(_is_flat_in_each_fold, estimates.T, folds_by_seed.T))
        scores = estimates * (math.nan if is_flat else 1)
        return Answers(kind, queries["label"].to_numpy(float), estimates, scores, folds=folds)

    labels = pd.Index(target.labels)
    truth = labels.get_indexer(queries["label"])
    predicted = labels.get_indexer(table["predicted"]).reshape(shape)  # -1 for an unreadable answer
    if isinstance(target, TwoClasses):
        is_positive = truth == 0
        predicted = np.where(predicted < 0, ~is_positive[:, None], predicted == 0)  # an unreadable answer is wrong
        is_calibrated = "probability" in table and table["probability"].notna().any()
        probabilities = numbers("probability") if is_calibrated else None
        return Answers(kind, is_positive, predicted, numbers("margin"), probabilities, folds)
    with np.errstate(invalid="ignore"):  # imported answers may come without scores
        log_odds = against_the_rest(numbers(target.score_columns)).round(12)
    return Answers(kind, truth, predicted, log_odds, folds=folds)


def median_repeat(estimates: Mapping[str, Estimate]) -> int:
    """The seed whose answers the report counts: the median by balanced accuracy, or without that by accuracy.

    Where several are, it is the one whose answers are most like the others'.
    """
    balanced, plain = estimates["balanced_accuracy"], estimates["accuracy"]
    by_seed = (plain if math.isnan(balanced.value) else balanced).by_seed
    from_median = np.abs(by_seed - np.median(by_seed)).round(9)
    is_right = plain.answers.is_right
    from_others = np.abs(is_right - is_right.mean(1, keepdims=True)).sum(0).round(9)
    return int(np.lexsort([from_others, from_median])[0])


class Sample:
    """Labelled queries and each method's metrics on them. `queries` has the truth, class or number, in `label`.

    `partial` has a sample of its own for each comparator that only some of these people took.
    """

    def __init__(
        self, queries: pd.DataFrame, answers: dict[str, Answers], partial: Mapping[str, "Sample"] | None = None
    ) -> None:
        self.partial = partial or {}
        self.queries = queries
        self.answers = answers
        self.people = _people(queries)
        self.sizes = {"n": len(queries), "n_participants": len(set(self.people))}
        self.estimates = {method: estimates_of(answers[method], self.people) for method in answers}  # then by metric

    @property
    def corpus(self) -> str:
        """The name of the queries' corpus."""
        return str(self.queries["corpus"].iloc[0])

    def among(self, rows: Flags) -> "Sample":
        """The sample of these queries alone."""
        return Sample(self.queries[rows], {method: answers.among(rows) for method, answers in self.answers.items()})

    def having(self, *methods: str) -> "Sample | None":
        """A sample of the queries that all these methods scored, if there are any."""
        sources = {method: self.partial.get(method, self) for method in methods}
        if any(method not in source.answers for method, source in sources.items()):
            return None
        if self.partial.keys().isdisjoint(methods):
            return self
        ids = set.intersection(*(set(source.queries["id"]) for source in sources.values()))
        answers = {
            method: source.answers[method].among(source.queries["id"].isin(ids).to_numpy())
            for method, source in sources.items()
        }
        return Sample(self.queries[self.queries["id"].isin(ids)], answers) if ids else None

    def metrics(self) -> Rows:
        """A row for each method and metric."""
        rows: Rows = []
        for method, estimates in self.estimates.items():
            for metric, estimate in estimates.items():
                low, high = estimate.interval()
                rows.append(
                    {
                        "method": method,
                        "metric": metric,
                        "mean": estimate.value,
                        "sd": _sd_over_seeds(method, estimate.by_seed),
                        "ci_low": round(low, 12),
                        "ci_high": round(high, 12),
                        "n_seeds": len(estimate.by_seed),
                        **self.sizes,
                    }
                )
        return rows + [row for sample in self.partial.values() for row in sample.metrics()]

    def runs(self) -> Rows:
        """A row for each method and seed, which for two classes has the confusion matrix too."""
        rows: Rows = []
        for method, answers in self.answers.items():
            columns: dict[str, NDArray[Any]] = {name: each.by_seed for name, each in self.estimates[method].items()}
            if not issubclass(answers.kind, Quantity):
                columns["is_median"] = np.arange(answers.predicted.shape[1]) == median_repeat(self.estimates[method])
            if issubclass(answers.kind, TwoClasses):
                columns |= {name: counts.ravel() for name, counts in answers.counts._asdict().items()}
            for seed, values in enumerate(zip(*columns.values(), strict=True)):
                rows.append({"method": method, "seed": seed} | dict(zip(columns, values, strict=True)))
        return rows + [row for sample in self.partial.values() for row in sample.runs()]


def _people(queries: pd.DataFrame) -> list[str]:
    """Each query's person. Near-copies count as one, under the first of their participants' names."""
    names = queries["participant"].map(label_key)
    if "group" in queries and queries["group"].fillna("").astype(bool).all():
        names = names.groupby(queries["group"]).transform("first")
    return list(names)


def _sd_over_seeds(method: str, values: Reals) -> float:
    """One seed tells nothing of the spread, but the majority class is known to have none."""
    if math.isnan(values[0]) or (len(values) == 1 and method != MAJORITY):
        return math.nan
    return float(values.std(ddof=1)) if np.ptp(values) else 0.0


def _majority(queries: pd.DataFrame, target: Target, with_probability: bool) -> Answers:
    """The answers that always give the queries' commonest class; of equals, the first."""
    counts = queries["label"].value_counts().reindex(target.labels, fill_value=0)
    rows = queries[["id"]].assign(
        seed=0,
        predicted=counts.idxmax(),
        margin=0.0,
        probability=counts.iloc[0] / counts.sum() if with_probability else math.nan,
        **dict.fromkeys(target.score_columns, 0.0),
    )
    return answers_of(rows, queries, target)


def _sample_of(predictions: pd.DataFrame, queries: pd.DataFrame, target: Target) -> Sample:
    answers = {}
    partial = {}
    for name, rows in predictions.groupby("method", sort=False):
        scored = queries[queries["id"].isin(rows["id"])]
        if len(scored) == len(queries):
            answers[name] = answers_of(rows, queries, target)
        elif len(scored):
            partial[name] = Sample(scored, {name: answers_of(rows, scored, target)})
    if target.baseline == MAJORITY:  # it rests on the queries' labels, so no job can have predicted it
        any_is_calibrated = any(of_method.probabilities is not None for of_method in answers.values())
        answers[MAJORITY] = _majority(queries, target, any_is_calibrated)
    return Sample(queries, answers, partial)


def samples(predictions: pd.DataFrame, transcripts: pd.DataFrame, target: Target) -> Iterator[tuple[list[str], Sample]]:
    """Each corpus's subsets `all` and `disjoint`, with their sample. Mostly one sample stands for both."""
    for corpus, rows in predictions.groupby("corpus", sort=False):
        labelled = transcripts[(transcripts["corpus"] == corpus) & transcripts["label"].notna()]
        disjoint = labelled[~labelled["overlap"]]
        if len(disjoint) == len(labelled):
            parts = [(["all", "disjoint"], labelled)]
        else:
            parts = [(["all"], labelled), (["disjoint"], disjoint)]
        for subsets, queries in parts:
            if len(queries):
                yield subsets, _sample_of(rows, queries, target)
