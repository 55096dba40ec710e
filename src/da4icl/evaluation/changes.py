"""What changed between two runs, on the queries that both scored: each method's figures, and its answers."""

from collections.abc import Sequence
from functools import singledispatch
from typing import NamedTuple

import pandas as pd

from da4icl.evaluation.answers import Answers, answers_of
from da4icl.evaluation.differences import Difference, differences
from da4icl.evaluation.sample import Rows, Sample
from da4icl.target import Classes, Quantity, Target

KEYS = ["corpus", "id"]
MOVED = 1e-6  # an estimate that moves less is the same
_ANSWER_KEYS = [*KEYS, "method"]
_METRIC_COLUMNS = ["corpus", "method", "metric", "a", "b", *Difference._fields, "p_holm", "n", "n_participants"]


class Side(NamedTuple):
    """One of the two runs."""

    predictions: pd.DataFrame
    target: Target


def _truths(side: Side) -> pd.DataFrame:
    return side.predictions.drop_duplicates(KEYS)[[*KEYS, "label"]]


def common_queries(before: Side, after: Side, people: pd.DataFrame) -> pd.DataFrame:
    """The queries that have a label, and the same one in both runs."""
    return _truths(before).dropna().merge(_truths(after).dropna()).merge(people, on=KEYS)


def _changes_on_corpus(before: Side, after: Side, corpus: str, queries: pd.DataFrame, methods: Sequence[str]) -> Rows:
    answers: dict[str, Answers] = {}
    for letter, side in {"A": before, "B": after}.items():
        by_method = side.predictions[side.predictions["corpus"] == corpus].groupby("method")
        for name in methods:
            answers[f"{letter} {name}"] = answers_of(by_method.get_group(name), queries, side.target)
    sample = Sample(queries, answers)
    rows = differences([(f"B {name}", f"A {name}") for name in methods], sample)
    for row in rows:
        row["a"] = sample.methods[row["reference"]].means[row["metric"]]
        row["b"] = sample.methods[row["method"]].means[row["metric"]]
        row["method"] = row["method"].removeprefix("B ")
        row["corpus"] = corpus
    return rows


def metric_changes(before: Side, after: Side, queries: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """Each method's metrics in both runs. Each difference is the later run's less the earlier one's."""
    rows: Rows = []
    for corpus, in_corpus in queries.groupby("corpus", sort=False):
        rows += _changes_on_corpus(before, after, corpus, in_corpus, methods)
    return pd.DataFrame(rows, columns=_METRIC_COLUMNS)


def is_unchanged(method: str, before: Side, after: Side) -> bool:
    """Whether every score and answer of the method is the same in both runs."""

    def scores(side: Side) -> pd.DataFrame:
        rows = side.predictions[side.predictions["method"] == method].set_index([*KEYS, "seed"])
        return rows[["predicted", "margin", *side.target.score_columns]].sort_index()

    return bool(scores(before).equals(scores(after)))


def answer_changes(before: Side, after: Side) -> pd.DataFrame:
    """The queries, labelled or not, whose answer differs: the commonest over seeds, or the mean estimate."""
    earlier = _usual_answers(before.target, before.predictions).rename(columns={"predicted": "a"})
    later = _usual_answers(after.target, after.predictions).rename(columns={"predicted": "b"})
    both = earlier.merge(later).merge(_truths(after))[[*_ANSWER_KEYS, "label", "a", "b"]]
    return _differing(after.target, both.sort_values(["method", *KEYS]))


@singledispatch
def _usual_answers(target: Target, predictions: pd.DataFrame) -> pd.DataFrame:
    """For each query and method, the one answer that stands for all its seeds."""
    raise NotImplementedError


@_usual_answers.register
def _commonest_answers(target: Classes, predictions: pd.DataFrame) -> pd.DataFrame:
    counts = predictions.groupby([*_ANSWER_KEYS, "predicted"]).size().sort_values(ascending=False, kind="stable")
    return counts.reset_index().drop_duplicates(_ANSWER_KEYS)[[*_ANSWER_KEYS, "predicted"]]


@_usual_answers.register
def _mean_estimates(target: Quantity, predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.groupby(_ANSWER_KEYS)["predicted"].mean().reset_index()


@singledispatch
def _differing(target: Target, both: pd.DataFrame) -> pd.DataFrame:
    """The rows whose answers `a` and `b` differ."""
    return both[both["a"] != both["b"]]


@_differing.register
def _largest_moves_first(target: Quantity, both: pd.DataFrame) -> pd.DataFrame:
    moves = (both["b"] - both["a"]).abs().sort_values(ascending=False, kind="stable")
    return both.loc[moves.index[moves > MOVED]]
