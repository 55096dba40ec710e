"""A table as content, apart from how it is written."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

BLANK = "–"
NOT_DEFINED = "not defined"


class Cell(NamedTuple):
    text: str
    style: str = ""  # best, second or published


@dataclass
class Table:
    name: str  # of its files
    title: str
    header: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left: int = 1  # how many columns hold names and not numbers
    together: int = 1  # how many columns of numbers belong together, such as one corpus's

    def add(self, *cells: str | Cell, style: str = "") -> None:
        self.rows.append([cell if isinstance(cell, Cell) else Cell(cell, style) for cell in cells])

    def reworded(self, reword: Callable[[str], str]) -> "Table":
        rows = [[cell._replace(text=reword(cell.text)) for cell in row] for row in self.rows]
        return replace(self, title=reword(self.title), rows=rows, notes=list(map(reword, self.notes)))


def with_spread(mean: float, sd: float = math.nan, digits: int = 2) -> str:
    if math.isnan(mean):
        return BLANK
    return f"{mean:z.{digits}f}" + ("" if math.isnan(sd) else f" ± {sd:.{digits}f}")


def p_value(p: float) -> str:
    return NOT_DEFINED if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"
