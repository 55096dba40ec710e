"""A table, and its forms as text, Markdown, LaTeX and CSV. In each, a user's names stay text."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from da4icl.report.wording import BLANK, NOT_DEFINED

PAGE_LETTERS = 135  # as many as fit across a printed page
NAME_LETTERS = 30  # a longer name wraps
PADDING_LETTERS = 3
TEXT_WIDTH = 110
WIDE = 8  # columns of figures
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "∞": r"$\infty$",
    "×": r"$\times$",
    "γ": r"$\gamma$",
    "μ": r"$\mu$",
    "ρ": r"$\rho$",
    "✓": r"$\surd$",
    "✗": r"$\times$",
    "“": "``",
    "”": "''",
    "−": "$-$",
    "–": "--",
    "\n": " ",
}


def grouped(group: str, heading: str) -> str:
    """The heading of a column that stands under another, which spans its neighbours of the same group."""
    return f"{group}\n{heading}"


class Cell(NamedTuple):
    """A cell's text, and its style: `best`, `second`, `published`, `baseline` or none."""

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
    most_shown: int | None = None  # the rows that the page shows at first
    # These three are for LaTeX.
    merged: int = 0  # how many of the columns of names show a name only where it changes
    rules: set[int] = field(default_factory=set)  # the rows that begin a block
    scripted: Collection[str] = ()  # the names in which _ and ^ begin a subscript and a superscript

    @property
    def headings(self) -> list[str]:
        """Each column's heading, without its group."""
        return [heading.rpartition("\n")[2] for heading in self.header]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The headings above those, each with the columns that it spans. It is empty if there are none."""
        above = [heading.rpartition("\n")[0] for heading in self.header]
        return [(group, len(list(columns))) for group, columns in groupby(above)] if any(above) else []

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

    def pieces(self) -> list["Table"]:
        """The table, or if it is wider than a page, several that repeat its names."""
        widths = [  # a heading wraps between its words
            PADDING_LETTERS + max(map(len, [*heading.split(), *cells]), default=0)
            for heading, *cells in zip(self.header, *self.texts, strict=True)
        ]
        width_of_names = sum(min(width, NAME_LETTERS) for width in widths[: self.left])
        groups = (len(widths) - self.left) // self.together
        count = math.ceil(sum(widths[self.left :]) / max(PAGE_LETTERS - width_of_names, NAME_LETTERS))
        if count < 2 or groups < 2:
            return [self]
        size = self.together * math.ceil(groups / count)
        pieces = []
        for first in range(self.left, len(widths), size):
            header = self.header[: self.left] + self.header[first : first + size]
            rows = [row[: self.left] + row[first : first + size] for row in self.rows]
            pieces.append(replace(self, header=header, rows=rows))
        return pieces


def as_text(table: Table) -> str:
    """The table in aligned columns, for a terminal."""
    rows = [table.header, *table.texts]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [table.title]
    for row in rows:
        cells = [
            text.ljust(width) if column < table.left else text.rjust(width)
            for column, (text, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append("  " + "  ".join(cells).rstrip())
    lines += [textwrap.fill(note, TEXT_WIDTH) for note in table.notes]
    return "\n".join(lines) + "\n"


def in_markdown(text: str) -> str:
    """The text on one line, with all that Markdown would act on escaped."""
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def as_markdown(table: Table) -> str:
    """The table under a heading, with its notes as paragraphs."""

    rule = ["---" if column < table.left else "--:" for column in range(len(table.header))]
    rows = [list(map(in_markdown, table.header)), rule, *(list(map(in_markdown, row)) for row in table.texts)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"### {in_markdown(table.title)}", body, *map(in_markdown, table.notes)]) + "\n"


def _in_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def _with_scripts(text: str, scripted: Collection[str]) -> str:
    """The text in LaTeX, where ICL_Van or any other of these names has its subscript and superscript."""
    any_name = "|".join(map(re.escape, sorted(scripted, key=len, reverse=True))) or "(?!)"
    pieces = re.split(rf"(?<!\w)({any_name})(?![\w^])", text)
    pieces[::2] = map(_in_latex, pieces[::2])
    pieces[1::2] = (
        re.sub(r"([_^])([a-zA-Z]+)", r"$\1{\\mathrm{\2}}$", name).replace("$$", "") for name in pieces[1::2]
    )
    return "".join(pieces)


def _latex_header(table: Table) -> Iterator[str]:
    def stacked(name: str) -> str:
        lines = (_with_scripts(line, table.scripted) for line in textwrap.wrap(name, 14, break_long_words=False))
        return r"\shortstack{" + r"\\".join(lines) + "}"

    if table.groups:
        yield " & ".join(rf"\multicolumn{{{span}}}{{c}}{{{_in_latex(group)}}}" for group, span in table.groups) + r" \\"
        last = 0
        for group, span in table.groups:
            last += span
            if group:
                yield rf"\cmidrule(lr){{{last - span + 1}-{last}}}"
    yield " & ".join(map(stacked, table.headings)) + r" \\ \midrule"


def _latex_rows(table: Table) -> Iterator[str]:
    is_wide = table.scripted and len(table.header) - table.left > WIDE

    def styled(cell: Cell) -> str:
        command = {"best": "textbf", "second": "underline", "published": "textit"}.get(cell.style)
        text = _with_scripts(cell.text, table.scripted)
        if is_wide:  # the paper's wide tables have each SD as a subscript
            text = re.sub(r" \$\\pm\$ ([\d.]+)", r"$_{\\pm\1}$", text)
        return f"\\{command}{{{text}}}" if command else text

    above: list[Cell] = []
    for number, row in enumerate(table.rows):
        repeated = sum(row[: column + 1] == above[: column + 1] for column in range(table.merged))
        if number and number in table.rules:
            yield rf"\cmidrule{{{repeated + 1}-{len(row)}}}" if repeated else r"\midrule"
        yield " & ".join([""] * repeated + list(map(styled, row[repeated:]))) + r" \\"
        above = row


def as_latex(table: Table) -> str:
    """The table as a float that shrinks to fit a page, with its notes in the caption."""
    columns = "l" * table.left + "r" * (len(table.header) - table.left)
    caption = _with_scripts(" ".join([table.title + ".", *table.notes]), table.scripted)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table*}\centering\footnotesize\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{table.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            r"\resizebox*{!}{\ifdim\totalheight>0.7\textheight 0.7\textheight\else\totalheight\fi}{%",
            rf"\begin{{tabular}}{{{columns}}}\toprule",
            *_latex_header(table),
            *_latex_rows(table),
            r"\bottomrule\end{tabular}}}",
            r"\end{table*}",
            "",
        ]
    )


def not_a_formula(text: str) -> str:
    """The text, with a quote before it if a spreadsheet would otherwise run it."""
    starts_as_formula = re.match(r"\s*[=+@-]|[\t\r]", text)
    is_number = re.fullmatch(r"[+-]?[\d.]+", text)
    return f"'{text}" if starts_as_formula and not is_number else text


def as_csv(table: Table) -> str:
    """The table as CSV. The notes stand in a last column, in the first row, so that the file stays a plain table."""
    rows = [[*(heading.replace("\n", " ") for heading in table.header), "Note"]]
    for number, row in enumerate(table.texts):
        rows.append([*row, " ".join(table.notes) if number == 0 else ""])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(not_a_formula, row) for row in rows)
    return text.getvalue()


def _for_a_spreadsheet(text: str) -> str:
    """A model may write a control character, at which a reader of CSV would end the cell or the row."""
    return re.sub(r"[\x00-\x08\x0b-\x1f]", "\ufffd", not_a_formula(text))


def rounded(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with four decimals. A p-value keeps four digits, so that a small one does not become 0."""
    columns = {}
    for name, values in frame.select_dtypes("float").items():
        is_small_p = (values < 0.001) & bool(re.fullmatch("p|p_.+", name))
        columns[name] = values.round(4).mask(is_small_p, values.map("{:.4g}".format).astype(float)) + 0.0  # no -0.0
    return frame.assign(**columns)


def frame_as_csv(frame: pd.DataFrame) -> str:
    """The frame as CSV, without its index and with no text that a spreadsheet would run."""
    texts = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{name: texts[name].map(_for_a_spreadsheet, na_action="ignore") for name in texts})
    return str(safe.to_csv(index=False, lineterminator="\n"))
