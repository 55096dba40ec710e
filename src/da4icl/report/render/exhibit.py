"""What a section of the page is made of."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from da4icl.report.render.table import Table


class Plot(NamedTuple):
    """A figure with its caption. `name` is that of its files."""

    name: str
    caption: str
    figure: Figure


class Exhibit(NamedTuple):
    """Tables, and the figure that stands beside them."""

    tables: Sequence[Table] = ()
    plot: Plot | None = None
    is_folded: bool = False  # the page shows only its title, until that is clicked


class Section(NamedTuple):
    """A heading of the page, with a list of sentences and then its exhibits. `id` is its anchor."""

    id: str
    title: str
    exhibits: Sequence[Exhibit]
    text: Sequence[str] = ()
