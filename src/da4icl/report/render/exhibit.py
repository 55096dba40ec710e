"""What a section of the page is made of."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from matplotlib.figure import Figure

from da4icl.report.render.table import Table


class Plot(NamedTuple):
    """A figure with its caption. `name` is that of its files."""

    name: str
    caption: str
    figure: Figure


class Paragraph(NamedTuple):
    """Some sentences. An `answer` is set large, a `note` small, and a `quote` is for copying."""

    text: str
    style: Literal["", "answer", "note", "quote"] = ""


class Exhibit(NamedTuple):
    """Tables, and the figure that stands beside them."""

    tables: Sequence[Table] = ()
    plot: Plot | None = None
    is_folded: bool = False  # the page shows only the tables' titles, until one is clicked


class Section(NamedTuple):
    """A heading of the page, with its opening, its points, its exhibits and its closing. `id` is its anchor."""

    id: str
    title: str
    exhibits: Sequence[Exhibit] = ()
    opening: Sequence[Paragraph] = ()
    points: Sequence[str] = ()  # of a list
    closing: Sequence[Paragraph] = ()
    filed: Sequence[Exhibit] = ()  # these get their files, but the page says the same in another way

    @property
    def is_empty(self) -> bool:
        """Whether it has nothing for the page."""
        return not (self.exhibits or self.opening or self.points or self.closing)
