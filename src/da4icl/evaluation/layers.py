"""layers.csv: for each corpus, in-context method and block, what the queries' prompts showed there."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from da4icl.target import against_the_rest

COLUMNS = ["corpus", "method", "block", "cosine", "rescale", "lens_auroc", "readout_auroc"]


def _aurocs(values: NDArray[np.float64], truth: pd.Series, labels: Sequence[str]) -> NDArray[np.float64]:
    """Each block's AUROC, from values of shape (queries, blocks, values): the mean of each class against the rest."""
    from scipy.stats import rankdata

    if not set(labels) <= set(truth):
        return np.full(values.shape[1], np.nan)
    leads = values if values.shape[-1] == 1 else against_the_rest(values)
    ranks = rankdata(leads, axis=0)
    areas = []
    for number in range(leads.shape[-1]):
        is_member = (truth == labels[number]).to_numpy()
        lowest_mean_rank = (is_member.sum() + 1) / 2
        areas.append((ranks[is_member, :, number].mean(0) - lowest_mean_rank) / (~is_member).sum())
    return np.asarray(np.mean(areas, 0))


def _mean_aurocs(rows: pd.DataFrame, column: str, labels: Sequence[str], blocks: int) -> NDArray[np.float64]:
    """Each block's AUROC as metrics.csv takes it: over the labelled queries of all folds, and a mean over seeds."""
    by_seed = []
    for _, of_seed in rows.dropna(subset=["label", column]).groupby(["draw", "seed"], dropna=False):
        values = np.array(of_seed[column].tolist()).reshape(len(of_seed), blocks, -1)
        by_seed.append(_aurocs(values, of_seed["label"], labels))
    return np.mean(by_seed, 0) if by_seed else np.full(blocks, np.nan)


def _means(lists: pd.Series) -> NDArray[np.float64] | float:
    """The mean of lists of equal length. It is NaN where there is none, as for a method that edits nothing."""
    return np.mean(lists.dropna().tolist(), 0) if lists.notna().any() else np.nan


def layer_table(readings: pd.DataFrame, transcripts: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    """The table, from each query's `readings` as the score jobs stored them."""
    values_a_block = 1 if len(labels) == 2 else len(labels)
    labelled = readings.merge(transcripts[["corpus", "id", "label"]], how="left", on=["corpus", "id"])
    tables = []
    for (corpus, method), rows in labelled.groupby(["corpus", "method"], sort=False):
        blocks = len(rows["lens"].iloc[0]) // values_a_block
        columns = {
            "corpus": corpus,
            "method": method,
            "block": range(blocks),
            "cosine": _means(rows["cosine"]),
            "rescale": _means(rows["rescale"]),
            "lens_auroc": _mean_aurocs(rows, "lens", labels, blocks),
            "readout_auroc": _mean_aurocs(rows, "readout", labels, blocks),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)
