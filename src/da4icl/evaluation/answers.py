"""One method's answers for some queries, as arrays: for two classes, for more, and for a number."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, singledispatch
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import da4icl.target as targets
from da4icl.evaluation.bounds import Trials
from da4icl.evaluation.metrics import compared_metrics, metrics_of
from da4icl.evaluation.weighted import Flags, Reals, Weighted
from da4icl.target import Target, against_the_rest

Metrics = dict[str, Reals]  # by name


@dataclass(frozen=True)
class Answers:
    """A method's answers beside the truth. `kind` is that of the target, and decides which metrics they have."""

    compared: ClassVar[tuple[str, ...]] = compared_metrics(targets.TwoClasses)

    truth: NDArray[Any]  # (transcripts,)
    said: NDArray[Any]  # (transcripts, seeds)
    scores: Reals  # (transcripts, seeds), and with more than two classes one for each
    probabilities: Reals | None = None  # (transcripts, seeds)
    folds: NDArray[np.int_] | None = None  # (transcripts,), or (transcripts, seeds) where each seed drew its own
    kind: type[Target] = field(default=Target, kw_only=True)

    @property
    def right(self) -> Flags:
        """Whether each answer is right, (transcripts, seeds)."""
        return np.asarray(self.said == self.truth[:, None])

    @property
    def misses(self) -> Reals:
        """For each transcript, how far wrong the answers are: about 1 for a plain miss."""
        return np.asarray(1 - self.right.mean(1))

    @property
    def has_draws(self) -> bool:
        """Whether each seed was cross-validated in folds of its own."""
        return self.unweighted().has_draws

    def _under(self, weights: Reals) -> Weighted:
        return Weighted(self.truth, self.said, self.scores, weights, self.probabilities, self.folds)

    def unweighted(self) -> Weighted:
        """The answers with each transcript counted once."""
        return self._under(np.ones((1, len(self.truth))))

    def weighted(self, weights: Reals) -> Metrics:
        """Each metric's mean over seeds, for each row of `weights`, which has a weight for each transcript."""
        answers = self._under(weights)
        by_name = {metric.name: metric.value(self.kind, answers) for metric in metrics_of(self.kind)}
        return {name: values for name, values in by_name.items() if values is not None}

    def by_seed(self) -> Metrics:
        """Each metric's value for each seed."""
        once = np.ones((1, len(self.truth)))
        runs = [self.of_seed(seed).weighted(once) for seed in range(self.said.shape[1])]
        return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}

    def proportions(self) -> dict[str, Trials]:
        """For each metric that is a plain share: the transcripts that count for it, and how many trials it has.

        Only programs written against earlier releases use this.
        """
        answers = self.unweighted()
        return {metric.name: metric.trials(answers) for metric in metrics_of(self.kind) if metric.trials}

    def terms(self) -> Metrics:
        """For each metric that rises with a sum over transcripts, that sum's terms."""
        answers = self.unweighted()
        return {metric.name: metric.terms(answers) for metric in metrics_of(self.kind) if metric.terms}

    def cells(self) -> Metrics:
        """The cells of the confusion matrix that runs.csv has, with a count for each seed."""
        return {}

    def of_seed(self, seed: int) -> Self:
        """The answers of this seed alone."""
        by_seed = ["said", "scores", "probabilities", *(["folds"] if self.has_draws else [])]
        return self._changed(partial(np.take, indices=[seed], axis=1), *by_seed)

    def among(self, rows: Flags) -> Self:
        """The answers for these transcripts alone."""
        return self._changed(lambda array: array[rows], "truth", "said", "scores", "probabilities", "folds")

    def _changed(self, change: Callable[[NDArray[Any]], NDArray[Any]], *names: str) -> Self:
        arrays = {name: getattr(self, name) for name in names}
        changed: dict[str, Any] = {name: change(array) for name, array in arrays.items() if array is not None}
        return replace(self, **changed)


@dataclass(frozen=True)
class TwoClasses(Answers):
    """`truth` and `said` are true for the positive class, and `scores` are margins."""

    kind: type[Target] = field(default=targets.TwoClasses, kw_only=True)

    def cells(self) -> Metrics:
        return {name: counts.ravel() for name, counts in self.unweighted().counts._asdict().items()}


@dataclass(frozen=True)
class ManyClasses(Answers):
    """`truth` and `said` number the labels, with -1 for no answer. `scores` are each class's odds against the rest."""

    kind: type[Target] = field(default=targets.ManyClasses, kw_only=True)


@dataclass(frozen=True)
class Estimates(Answers):
    """`said` and `scores` are both the estimates. Those of the support set's mean have no scores, and so no r."""

    compared = compared_metrics(targets.Quantity)

    kind: type[Target] = field(default=targets.Quantity, kw_only=True)

    @property
    def misses(self) -> Reals:
        errors = self.said.mean(1) - self.truth
        return np.asarray(errors / (errors.std() or 1))


def answers_of(rows: pd.DataFrame, queries: pd.DataFrame, target: Target) -> Answers:
    """The answers in one method's rows of a table of predictions, in the order of the queries."""
    return _read(target, _Predictions(rows, queries))


class _Predictions:
    """One method's predictions, with a row for each query and seed."""

    def __init__(self, rows: pd.DataFrame, queries: pd.DataFrame) -> None:
        seeds = np.unique(rows["seed"])
        self.table = rows.set_index(["id", "seed"]).reindex(pd.MultiIndex.from_product([queries["id"], seeds]))
        if self.table["predicted"].isna().any():
            raise ValueError(f"{rows['method'].iloc[0]} has seeds that only some queries have")
        self.shape = len(queries), len(seeds)
        self.truth = queries["label"]
        self.folds = self._folds(queries)

    def _folds(self, queries: pd.DataFrame) -> NDArray[np.int_] | None:
        """The folds that the predictions name, or else the queries. Only where seeds differ has each a column."""
        source = self.table if "fold" in self.table else queries
        if "fold" not in source or source["fold"].isna().any():
            return None
        folds: NDArray[np.int_] = source["fold"].to_numpy(int).reshape(len(queries), -1)
        return folds if np.ptp(folds, axis=1).any() else folds[:, 0]

    def numbers(self, columns: str | list[str]) -> Reals:
        """A column as (queries, seeds), or several as (queries, seeds, columns)."""
        values = self.table[columns].to_numpy(float)
        return np.asarray(values.reshape(*self.shape, *values.shape[1:]))

    def numbered(self, labels: tuple[str, ...]) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
        """The truth and the answers as places among the labels, with -1 for an unreadable answer."""
        places = pd.Index(labels)
        return places.get_indexer(self.truth), places.get_indexer(self.table["predicted"]).reshape(self.shape)


@singledispatch
def _read(target: Target, predictions: _Predictions) -> Answers:
    raise NotImplementedError


@_read.register
def _of_two_classes(target: targets.TwoClasses, predictions: _Predictions) -> Answers:
    truth, said = predictions.numbered(target.labels)
    is_positive = truth == 0
    said_positive = np.where(said < 0, ~is_positive[:, None], said == 0)  # an unreadable answer is the wrong one
    is_calibrated = "probability" in predictions.table and predictions.table["probability"].notna().any()
    probabilities = predictions.numbers("probability") if is_calibrated else None
    margins = predictions.numbers("margin")
    return TwoClasses(is_positive, said_positive, margins, probabilities, predictions.folds, kind=type(target))


@_read.register
def _of_many_classes(target: targets.ManyClasses, predictions: _Predictions) -> Answers:
    truth, said = predictions.numbered(target.labels)
    with np.errstate(invalid="ignore"):  # imported answers may come without scores
        odds = against_the_rest(predictions.numbers(target.score_columns)).round(12)
    return ManyClasses(truth, said, odds, folds=predictions.folds, kind=type(target))


@_read.register
def _of_a_number(target: targets.Quantity, predictions: _Predictions) -> Answers:
    estimates = predictions.numbers("predicted")
    # Estimates that differ only from fold to fold would correlate with the truth by an accident of the split.
    folds = np.zeros(len(estimates), int) if predictions.folds is None else predictions.folds
    folds_by_seed = np.broadcast_to(folds.reshape(len(estimates), -1), estimates.shape)
    is_flat = all(map(_is_flat_in_each_fold, estimates.T, folds_by_seed.T))
    scores = estimates * (math.nan if is_flat else 1)
    return Estimates(predictions.truth.to_numpy(float), estimates, scores, folds=predictions.folds, kind=type(target))


def _is_flat_in_each_fold(estimates: Reals, folds: NDArray[np.int_]) -> bool:
    by_fold = [estimates[folds == fold] for fold in np.unique(folds)]
    return len(by_fold) < len(estimates) and not any(map(np.ptp, by_fold))
