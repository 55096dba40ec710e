"""Whether the classes differ in age, sex, education and the like, over participants."""

import math
from collections.abc import Sequence
from functools import singledispatch

import numpy as np
import pandas as pd

from da4icl.evaluation.sample import Rows
from da4icl.evaluation.significance import holm, mann_whitney
from da4icl.evaluation.subgroups import categories
from da4icl.target import Quantity, Target

COLUMNS = ["corpus", "covariate", "test", "p", "p_holm", "n_participants"]
USUAL = ("age", "sex", "education", "mmse")  # described wherever a corpus has them
SHUFFLES = 9999


def one_row_each(transcripts: pd.DataFrame) -> pd.DataFrame:
    """A row for each participant with a known truth: that of their first transcript, by id."""
    known = transcripts.dropna(subset="label").sort_values("id", kind="stable")
    return known.drop_duplicates("participant")


def _is_number(values: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(values))


def _by_ranks(numbers: pd.Series, groups: pd.Series) -> tuple[str, float]:
    from scipy import stats

    samples = [sample for _, sample in numbers.groupby(groups)]
    if len(samples) == 2:
        return "Mann–Whitney", mann_whitney(*samples)
    return "Kruskal–Wallis", stats.kruskal(*samples).pvalue


@singledispatch
def _test(target: Target, values: pd.Series, truth: pd.Series) -> tuple[str, float]:
    """The name of the test that suits these values and this target, and its p."""
    from scipy import stats

    if _is_number(values):
        return _by_ranks(values, truth)
    counts = pd.crosstab(values, truth).to_numpy()
    method = None if counts.shape == (2, 2) else stats.MonteCarloMethod(SHUFFLES, rng=np.random.default_rng(0))
    p = stats.fisher_exact(counts, method=method).pvalue  # an array of one, where there are more cells than people
    return "Fisher's exact", np.asarray(p).item()


@_test.register
def _test_against_a_number(target: Quantity, values: pd.Series, truth: pd.Series) -> tuple[str, float]:
    from scipy import stats

    if _is_number(values):
        return "Spearman", stats.spearmanr(values, truth).pvalue
    return _by_ranks(truth, values)


def _of_corpus(transcripts: pd.DataFrame, columns: Sequence[str], target: Target) -> Rows:
    people = one_row_each(transcripts)
    rows: Rows = []
    for column in columns:
        known = people.dropna(subset=column)
        values = known[column].infer_objects()
        if len(known) and not _is_number(values):
            values = categories(values, known["participant"])
        if values.nunique() < 2 or known["label"].nunique() < 2:
            continue
        test, p = _test(target, values, known["label"])
        if not math.isnan(p):
            rows.append({"covariate": column, "test": test, "p": float(p), "n_participants": len(known)})
    return [row | {"p_holm": p} for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True)]


def group_differences(transcripts: pd.DataFrame, covariates: Sequence[str], target: Target) -> pd.DataFrame:
    """A test for each corpus and each column that describes people and varies. `label` holds the truth.

    Each corpus's tests are one family for Holm's correction.
    """
    columns = [name for name in dict.fromkeys([*USUAL, *covariates]) if name in transcripts and name != target.column]
    rows: Rows = []
    for corpus, in_corpus in transcripts.groupby("corpus", sort=False):
        rows += [{"corpus": corpus} | row for row in _of_corpus(in_corpus, columns, target)]
    return pd.DataFrame(rows, columns=COLUMNS)
