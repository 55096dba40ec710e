"""What the tables of measures and of words both say beside an effect: its classes, and a figure for each class."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from da4icl.measures.effects import Contrast, People, Reals
from da4icl.target import Target

CONTRAST_COLUMNS = ["class", "against"]


def contrast_cells(contrast: Contrast) -> dict[str, str | None]:
    """The two classes that an effect compares. A number has none."""
    return dict(zip(CONTRAST_COLUMNS, (contrast.label, contrast.against), strict=True))


def class_columns(prefix: str, target: Target) -> list[str]:
    """The names of the columns with a figure for each class. For a number there is one, for everyone."""
    return [f"{prefix}_{label}" for label in target.labels] or [prefix]


def classes_of(people: People, target: Target) -> list[NDArray[np.bool_]]:
    """For each class, who is in it. For a number, everyone is in one."""
    return [people.truth == label for label in target.labels] or [np.ones(len(people), bool)]


def class_cells(
    prefix: str, summary: Callable[[Reals], Any], values: Reals, people: People, target: Target
) -> dict[str, float]:
    """By column, a summary of the values that each class has. `values` has one for each person."""
    cells = {}
    for column, is_in_class in zip(class_columns(prefix, target), classes_of(people, target), strict=True):
        known = values[is_in_class & ~np.isnan(values)]
        cells[column] = round(float(summary(known)), 10) if len(known) else math.nan
    return cells
