"""A set of labelled queries with every method's answers, from which all statistics are taken."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from da4icl.evaluation.answers import Answers, Metrics, answers_of
from da4icl.evaluation.bounds import Interval
from da4icl.evaluation.intervals import Figure, Intervals
from da4icl.evaluation.weighted import Flags, Reals
from da4icl.settings import MAJORITY, label_key
from da4icl.target import Target

Rows = list[dict[str, Any]]  # of a table, each by column
FIGURES = ["metric", "mean", "sd", "ci_low", "ci_high", "n", "n_participants", "n_seeds"]


class Measured(NamedTuple):
    """One method's answers with their metrics, each by its name."""

    answers: Answers
    by_seed: Metrics
    means: dict[str, float]
    figures: dict[str, Figure]
    intervals: dict[str, Interval]

    @property
    def resampled(self) -> Metrics:
        """Each metric in each resample of a bootstrap. Only programs written against earlier releases use this."""
        people = next(iter(self.figures.values())).estimate.person
        return Intervals(people.tolist()).resampled(self.answers.weighted)


class Sample:
    """Labelled queries and each method's metrics on them. `queries` has the truth, class or number, in `label`."""

    def __init__(self, queries: pd.DataFrame, answers: dict[str, Answers]) -> None:
        self.queries = queries
        self.people = _people(queries)
        self.intervals = Intervals(self.people)
        self.sizes = {"n": len(queries), "n_participants": self.intervals.people}
        self.methods = {name: self.measure(answers[name]) for name in answers}

    @property
    def corpus(self) -> str:
        """The name of the queries' corpus."""
        return str(self.queries["corpus"].iloc[0])

    def measure(self, answers: Answers) -> Measured:
        """The metrics of any answers for these queries."""
        by_seed = answers.by_seed()
        means = {name: round(float(values.mean()), 12) for name, values in by_seed.items()}
        figures = self.intervals.figures(answers, means)
        return Measured(answers, by_seed, means, figures, {name: figure.interval() for name, figure in figures.items()})

    def among(self, rows: Flags) -> "Sample":
        """The sample of these queries alone."""
        answers = {name: measured.answers.among(rows) for name, measured in self.methods.items()}
        return Sample(self.queries[rows], answers)

    def metrics(self) -> Rows:
        """A row for each method and metric."""
        rows: Rows = []
        for method, measured in self.methods.items():
            for metric, (low, high) in measured.intervals.items():
                by_seed = measured.by_seed[metric]
                rows.append(
                    {
                        "method": method,
                        "metric": metric,
                        "mean": measured.means[metric],
                        "sd": _sd_over_seeds(method, by_seed),
                        "ci_low": round(low, 12),
                        "ci_high": round(high, 12),
                        "n_seeds": len(by_seed),
                        **self.sizes,
                    }
                )
        return rows

    def runs(self) -> Rows:
        """A row for each method and seed."""
        rows: Rows = []
        for method, measured in self.methods.items():
            columns = measured.by_seed | measured.answers.cells()
            for seed, figures in enumerate(zip(*columns.values(), strict=True)):
                rows.append({"method": method, "seed": seed} | dict(zip(columns, figures, strict=True)))
        return rows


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
    answers = {str(name): answers_of(rows, queries, target) for name, rows in predictions.groupby("method", sort=False)}
    if target.baseline == MAJORITY:  # it rests on the queries' labels, so no job can have predicted it
        any_is_calibrated = any(of_method.probabilities is not None for of_method in answers.values())
        answers[MAJORITY] = _majority(queries, target, any_is_calibrated)
    return Sample(queries, answers)


Samples = list[tuple[str, list[str], Sample]]  # with its corpus, and the subsets that it stands for


def samples(
    predictions: pd.DataFrame, transcripts: pd.DataFrame, target: Target
) -> Iterator[tuple[str, list[str], Sample]]:
    """For each corpus: all its labelled queries, and the disjoint ones. Mostly one sample stands for both."""
    for corpus, rows in predictions.groupby("corpus", sort=False):
        labelled = transcripts[(transcripts["corpus"] == corpus) & transcripts["label"].notna()]
        disjoint = labelled[~labelled["overlap"]]
        if len(disjoint) == len(labelled):
            parts = [(["all", "disjoint"], labelled)]
        else:
            parts = [(["all"], labelled), (["disjoint"], disjoint)]
        for subsets, queries in parts:
            if len(queries):
                yield str(corpus), subsets, _sample_of(rows, queries, target)


def gathered(every: Samples, rows_of: Callable[[Sample], Rows], columns: list[str]) -> pd.DataFrame:
    """One table of every sample's rows, each under its corpus and once for each of its subsets."""
    table: Rows = []
    for corpus, subsets, sample in every:
        rows = rows_of(sample)
        for subset in subsets:
            table += [{"corpus": corpus, "subset": subset} | row for row in rows]
    return pd.DataFrame(table, columns=["corpus", "subset", *columns])
