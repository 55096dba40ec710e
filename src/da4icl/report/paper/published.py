"""Which of a study's methods stand for which rows of the paper, and the figures that the paper printed for them.

`published.csv` holds those figures as printed, by the paper's table numbers.
"""

import csv
import math
from functools import cache
from pathlib import Path

from da4icl.config.study import Settings
from da4icl.methods.abilities import paper_role

OURS = "da4icl/dcr/dcr"
RETRIEVALS = ("random", "semantic", "dcr")
CAVEAT = "Published rows are the paper's, for Llama-3.1-8B-Instruct with its prompt, on the corpora of these names."


def roles(settings: Settings) -> dict[str, str]:
    """For each role, such as icl/semantic/2, the first method that plays it with the study's own defaults."""
    found: dict[str, str] = {}
    for method in settings.methods:
        is_usual = method.calibrate == settings.calibrate and settings.model_of(method) == settings.model
        if is_usual and (role := paper_role(method, settings)):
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
