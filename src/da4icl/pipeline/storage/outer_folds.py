"""What tells one outer task from another. Wherever a fold is expected, None stands for the whole support set."""

from collections.abc import Iterable
from typing import NamedTuple

Draw = int | None  # the seed that drew the folds and alone runs in them; None where one draw serves every seed


class Fold(NamedTuple):
    """The part of the support corpus that an outer task holds out."""

    number: int
    draw: Draw = None


def outer_folds(folds: int | None, draws: Iterable[Draw]) -> list[Fold | None]:
    """The whole support set, and then each fold of each of these draws."""
    return [None, *(Fold(number, draw) for draw in draws for number in range(folds or 0))]


def fold_of(number: int | None, draw: Draw = None) -> Fold | None:
    """The fold that a stored number and draw stand for."""
    return None if number is None else Fold(number, draw)


def is_within(fold: Fold | None, draws: int) -> bool:
    """Whether a method that runs in this many draws has the fold's task."""
    return fold is None or fold.draw is None or fold.draw < draws


def fold_name(fold: Fold | None) -> str:
    """The name of the task in which this fold is held out, or none is."""
    if fold is None:
        return "whole"
    return f"fold{fold.number}" if fold.draw is None else f"draw{fold.draw}-fold{fold.number}"
