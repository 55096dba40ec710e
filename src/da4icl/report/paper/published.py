"""The figures that the paper printed. `published.csv` holds them as printed, by the paper's table numbers."""

import csv
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

CAVEAT = "Published rows are the paper's, for Llama-3.1-8B-Instruct with its prompt, on the corpora of these names."


class Spread(NamedTuple):
    """A mean and its SD. Either is NaN where there is none."""

    mean: float = math.nan
    sd: float = math.nan


@cache
def _figures() -> dict[tuple[int, str, str, str], Spread]:
    figures = {}
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            key = int(row["table"]), row["role"], row["corpus"], row["metric"]
            figures[key] = Spread(float(row["mean"]), float(row["sd"] or "nan"))
    return figures


def published(table: int, role: str, corpus: str, metric: str) -> Spread:
    """What one of the paper's tables gives for a role, a corpus and a metric."""
    return _figures().get((table, role, corpus.casefold(), metric), Spread())
