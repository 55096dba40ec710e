"""A page as HTML: one file that needs no network."""

import base64
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import yaml
from markupsafe import Markup, escape

from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.render.table import Table

PAGE_LETTERS = 135  # as many as fit across a printed page
NAME_LETTERS = 30  # a longer name wraps
PADDING_LETTERS = 3


@dataclass(frozen=True)
class Page:
    """All that the page says. The template knows these by their names."""

    title: str
    contents: str  # what of the participants' data the file holds
    note: str | None  # what every output must say
    questions: Sequence[Section]
    appendix: Sequence[Section]  # each is folded away
    is_confidential: bool = False
    footnote: str = ""
    config: Mapping[str, Any] | None = None

    @property
    def shown(self) -> list[Exhibit]:
        """The exhibits that stand on the page, open or folded."""
        return [exhibit for section in (*self.questions, *self.appendix) for exhibit in section.exhibits]

    @property
    def filed(self) -> list[Exhibit]:
        """The exhibits that only have files."""
        return [exhibit for section in (*self.questions, *self.appendix) for exhibit in section.filed]

    @property
    def tables(self) -> list[Table]:
        """All its tables, shown or not."""
        return [table for exhibit in (*self.shown, *self.filed) for table in exhibit.tables]


def _column_widths(table: Table) -> list[int]:
    """Each column's width in letters. A heading wraps between its words."""
    columns = zip(table.header, *table.texts, strict=True)
    return [PADDING_LETTERS + max(map(len, [*heading.split(), *cells]), default=0) for heading, *cells in columns]


def pieces(table: Table) -> list[Table]:
    """A table that is wider than a page, as several that repeat its names."""
    widths = _column_widths(table)
    width_of_names = sum(min(width, NAME_LETTERS) for width in widths[: table.left])
    widths_of_numbers = widths[table.left :]
    groups = len(widths_of_numbers) // table.together
    count = math.ceil(sum(widths_of_numbers) / max(PAGE_LETTERS - width_of_names, NAME_LETTERS))
    if count < 2 or groups < 2:
        return [table]
    size = table.together * math.ceil(groups / count)
    names = slice(table.left)
    spans = [slice(first, first + size) for first in range(table.left, len(widths), size)]
    return [
        replace(
            table, header=table.header[names] + table.header[span], rows=[row[names] + row[span] for row in table.rows]
        )
        for span in spans
    ]


def _with_code(text: str) -> Markup:
    """The text as HTML. Messages put settings and commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _as_yaml(config: Mapping[str, Any]) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)


def as_html(
    page: Page, images: Mapping[str, bytes], titled: Callable[[str], str], for_readers: Callable[[Table], Table]
) -> str:
    """The page's file. `images` has each figure's SVG by its name.

    `titled` writes methods' names for a reader, and `for_readers` does all that a table needs.
    """
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.filters |= {
        "titled": titled,
        "pieces": lambda table: pieces(for_readers(table)),
        "coded": _with_code,
        "yaml": _as_yaml,
    }
    encoded = {name: base64.b64encode(svg).decode() for name, svg in images.items()}
    return templates.get_template("report.html.j2").render(**vars(page), images=encoded)
