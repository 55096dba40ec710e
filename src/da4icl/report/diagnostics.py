"""For each method, what could make its scores mean less than they seem to."""

import math
from typing import NamedTuple

import pandas as pd

from da4icl.methods.abilities import AsksModel
from da4icl.methods.base import Method
from da4icl.report.results import Results
from da4icl.settings import UNREADABLE


class Diagnostics(NamedTuple):
    """A row of diagnostics.csv, over all corpora and seeds. What does not apply to the method is NaN."""

    method: str
    answers: int
    positive_share: float  # of the answers that are the first label
    unreadable: int
    median_label_mass: float
    within_noise: float  # the margins that lie as near their threshold as rounding can move them
    layer: float
    mean_gate: float
    cut_by_encoder: float


def _within_noise(results: Results, method: Method) -> float:
    if not (isinstance(method, AsksModel) and method.margin_is_logit) or method.needs.fits_readout:
        return math.nan
    noise = results.models_of(method.name)[0]["margin_noise"]
    if noise is None:
        return math.nan
    rows = results.by_method[method.name]
    return int(((rows["margin"] - rows["threshold"].fillna(0)).abs() <= noise).sum())


def _diagnose(results: Results, method: Method) -> Diagnostics:
    rows = results.by_method[method.name]
    labels = results.target.labels
    shards = results.method_facts[method.name]
    facts = shards[0]  # what concerns the support set is the same in every shard
    return Diagnostics(
        method=method.name,
        answers=len(rows),
        positive_share=(rows["predicted"] == labels[0]).mean() if labels else math.nan,
        unreadable=int((rows["predicted"] == UNREADABLE).sum()),
        median_label_mass=rows["label_mass"].median() if rows["label_mass"].notna().any() else math.nan,
        within_noise=_within_noise(results, method),
        layer=facts.get("layer", math.nan),
        mean_gate=facts.get("mean_gate", math.nan),
        cut_by_encoder=facts.get("support_cut", math.nan) + sum(shard.get("queries_cut", 0) for shard in shards),
    )


def diagnostics(results: Results) -> pd.DataFrame:
    """The table of every method's `Diagnostics`."""
    return pd.DataFrame([_diagnose(results, method) for method in results.settings.methods])
