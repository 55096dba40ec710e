"""Writes a table as text, Markdown, CSV or LaTeX. In each, a user's names stay text."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence

import pandas as pd

from da4icl.report.render.table import Cell, Table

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
    "γ": r"$\gamma$",
    "μ": r"$\mu$",
    "–": "--",
    "\n": " ",
}


def _aligned(rows: Sequence[Sequence[str]], left: int) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[t.ljust(widths[n]) if n < left else t.rjust(widths[n]) for n, t in enumerate(row)] for row in rows]


def as_text(table: Table) -> str:
    rows = _aligned([table.header, *([cell.text for cell in row] for row in table.rows)], table.left)
    notes = [textwrap.fill(note, 110) for note in table.notes]
    return "\n".join([table.title, *("  " + "  ".join(row).rstrip() for row in rows), *notes, ""])


def in_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def as_markdown(table: Table) -> str:
    def shown(cell: Cell) -> str:
        form = {"best": "**{}**", "second": "<u>{}</u>", "published": "*{}*"}.get(cell.style, "{}")
        return form.format(in_markdown(cell.text)) if cell.text else ""

    rule = ["---" if n < table.left else "--:" for n in range(len(table.header))]
    rows = [list(map(in_markdown, table.header)), rule, *(list(map(shown, row)) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"### {in_markdown(table.title)}", body, *map(in_markdown, table.notes)]) + "\n"


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def as_latex(table: Table) -> str:
    def shown(cell: Cell) -> str:
        command = {"best": "textbf", "second": "underline", "published": "textit"}.get(cell.style)
        return f"\\{command}{{{_latex(cell.text)}}}" if command else _latex(cell.text)

    def stacked(name: str) -> str:
        lines = map(_latex, textwrap.wrap(name, 12, break_long_words=False))
        return r"\shortstack{" + r"\\".join(lines) + "}"

    columns = "l" * table.left + "r" * (len(table.header) - table.left)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table*}\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_latex(' '.join([table.title + '.', *table.notes]))}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            r"\resizebox*{!}{\ifdim\totalheight>0.8\textheight 0.8\textheight\else\totalheight\fi}{%",
            rf"\begin{{tabular}}{{{columns}}}\toprule",
            " & ".join(map(stacked, table.header)) + r" \\ \midrule",
            *(" & ".join(map(shown, row)) + r" \\" for row in table.rows),
            r"\bottomrule\end{tabular}}}",
            r"\end{table*}",
            "",
        ]
    )


def not_a_formula(text: str) -> str:
    """A spreadsheet runs a cell that starts with one of these signs, unless a quote comes first."""
    return "'" + text if re.match(r"\s*[=+@-]|[\t\r]", text) and not re.fullmatch(r"[+-]?[\d.]+", text) else text


def as_csv(table: Table) -> str:
    """The notes stand in a last column, in the first row, so that the file stays a plain table."""
    rows = [[cell.text for cell in row] for row in table.rows]
    rows = [[*row, " ".join(table.notes) * (number == 0)] for number, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(not_a_formula, row) for row in [[*table.header, "Note"], *rows])
    return text.getvalue()


def frame_as_csv(frame: pd.DataFrame) -> str:
    texts = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{name: texts[name].map(not_a_formula, na_action="ignore") for name in texts})
    return str(safe.to_csv(index=False, lineterminator="\n"))
