"""A table as content, apart from how it is written."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

BLANK = "–"
NOT_DEFINED = "not defined"


class Cell(NamedTuple):
    """A cell's text, and its style: `best`, `second`, `published`, `yardstick` or none."""

    text: str
    style: str = ""
    hint: str = ""  # what the page says under the text, in small letters


@dataclass
class Table:
    """A table with its title and the notes under it."""

    name: str  # of its files
    title: str
    header: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left: int = 1  # how many columns hold names and not numbers
    together: int = 1  # how many columns of numbers belong together, such as one corpus's
    most_shown: int | None = None  # the page folds away the rows after so many
    is_rest_filed: bool = False  # or leaves those to the table's files

    @property
    def texts(self) -> list[list[str]]:
        """The rows without their styles."""
        return [[cell.text for cell in row] for row in self.rows]

    def add(self, *cells: str | Cell, style: str = "") -> None:
        """Adds a row. `style` is for those of its cells that are plain text."""
        self.rows.append([cell if isinstance(cell, Cell) else Cell(cell, style) for cell in cells])

    def reworded(self, reword: Callable[[str], str]) -> "Table":
        """A copy in which the title, the cells and the notes have gone through `reword`."""
        rows = [[Cell(reword(cell.text), cell.style, reword(cell.hint)) for cell in row] for row in self.rows]
        return replace(self, title=reword(self.title), rows=rows, notes=list(map(reword, self.notes)))

    def trimmed(self, needless: Collection[str] = ()) -> "Table":
        """A copy without the columns that are empty, and without the columns of names that have these headings."""

        def is_needed(column: int) -> bool:
            if column < self.left and self.header[column] in needless:
                return False
            return not self.rows or any(row[column].text not in ("", BLANK, NOT_DEFINED) for row in self.rows)

        kept = list(filter(is_needed, range(len(self.header))))
        return replace(
            self,
            header=[self.header[column] for column in kept],
            rows=[[row[column] for column in kept] for row in self.rows],
            left=sum(column < self.left for column in kept),
        )


def with_spread(mean: float, sd: float = math.nan, digits: int = 2) -> str:
    """A mean, with ± its SD if it has one."""
    if math.isnan(mean):
        return BLANK
    if math.isnan(sd):
        return f"{mean:z.{digits}f}"
    return f"{mean:z.{digits}f} ± {sd:.{digits}f}"


def p_value(p: float) -> str:
    """A p-value as a table shows it."""
    if math.isnan(p):
        return NOT_DEFINED
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
