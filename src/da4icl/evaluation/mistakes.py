"""Which transcripts each method got wrong."""

from functools import singledispatch

import pandas as pd

from da4icl.target import Classes, Quantity, Target

KEYS = ["corpus", "id", "method"]


def mistakes(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    """The rows of errors.csv: by corpus and method, the worst first."""
    labelled = predictions.dropna(subset="label")
    rows, size = _mistakes(target, labelled)

    def sort_key(column: pd.Series) -> pd.Series:
        if column.name in ("corpus", "method"):
            return column.map(list(labelled[column.name].unique()).index)
        return -column.abs() if column.name == size else column

    rows = rows.sort_values(["corpus", "method", size, "id"], key=sort_key)
    return rows[[*KEYS, "label", "predicted", size, "n_seeds"]]


@singledispatch
def _mistakes(target: Target, labelled: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """A row for each transcript and method with a mistake, and the name of the column that says how large it is."""
    raise NotImplementedError


@_mistakes.register
def _wrong_answers(target: Classes, labelled: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The transcripts that any seed got wrong, with the commonest wrong answer."""
    labelled = labelled.assign(wrong=labelled["predicted"] != labelled["label"])
    shares = labelled.groupby(KEYS).agg(
        label=("label", "first"), wrong_share=("wrong", "mean"), n_seeds=("seed", "size")
    )
    counts = labelled[labelled["wrong"]].groupby([*KEYS, "predicted"]).size()
    commonest = counts.sort_values(ascending=False, kind="stable").reset_index().drop_duplicates(KEYS)
    return commonest.join(shares, on=KEYS), "wrong_share"


@_mistakes.register
def _errors(target: Quantity, labelled: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Every transcript, with the error of its mean estimate."""
    rows = labelled.groupby(KEYS).agg(
        label=("label", "first"), predicted=("predicted", "mean"), n_seeds=("seed", "size")
    )
    return rows.assign(error=rows["predicted"] - rows["label"]).reset_index(), "error"
