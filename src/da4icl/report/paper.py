"""Which of a study's methods stand for which rows of the paper, and the figures that the paper printed for them.

`published.csv` holds those figures as printed, by the paper's table numbers.
"""

import csv
import math
from functools import cache
from pathlib import Path

from da4icl.method_settings import METHODS, Anchored, DeltaKnn, Ensemble, InContext, Method, TaskVector
from da4icl.settings import Settings

OURS = "da4icl/dcr/dcr"
RETRIEVALS = ("random", "semantic", "dcr")
CAVEAT = "Published rows are the paper's, for Llama-3.1-8B-Instruct with its prompt, on the corpora of these names."


def _role(method: Method, settings: Settings) -> str | None:
    if method.calibrate != settings.calibrate or settings.model_of(method) != settings.model:
        return None
    if not isinstance(method, InContext) or isinstance(method, DeltaKnn):
        return method.name.casefold() if method.use == "imported" else method.use
    if any(getattr(method, key) != getattr(settings, key) for key in ("order", "temperature", "decode")):
        return None
    retrieval = method.retrieval if method.n_pairs else "random"
    if isinstance(method, Anchored):
        usual = all(getattr(method, key) == getattr(settings, key) for key in ("gamma", "mu", "sub_exclude"))
        if not usual or method.vectors != "own" or method.pairs != 4:
            return None
        role = f"da4icl/{retrieval}/{method.sub_retrieval}"
        return role if method.anchoring == "project" else f"da4icl/{method.anchoring}" if role == OURS else None
    if isinstance(method, TaskVector) and (method.layer, method.strength) != (
        "last",
        METHODS[method.use][1]["strength"],
    ):
        return None
    return f"{method.use if isinstance(method, Ensemble | TaskVector) else 'icl'}/{retrieval}/{method.n_pairs}"


def roles(settings: Settings) -> dict[str, str]:
    """For each role, such as icl/semantic/2, the first method that plays it with the study's own defaults."""
    found: dict[str, str] = {}
    for method in settings.methods:
        if role := _role(method, settings):
            found.setdefault(role, method.name)
    return found


@cache
def _figures() -> dict[tuple[int, str, str, str], tuple[float, float]]:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        return {
            (int(row["table"]), row["role"], row["corpus"], row["metric"]): (
                float(row["mean"]),
                float(row["sd"] or "nan"),
            )
            for row in csv.DictReader(file)
        }


def published(table: int, role: str, corpus: str, metric: str) -> tuple[float, float]:
    """The mean and SD, NaN where the paper gives none."""
    return _figures().get((table, role, corpus.casefold(), metric), (math.nan, math.nan))
