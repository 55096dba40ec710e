"""Writes a table as text, Markdown, CSV or LaTeX. In each, a user's names stay text."""

import csv
import io
import re
import textwrap

import pandas as pd

from da4icl.report.render.table import Cell, Table

TEXT_WIDTH = 110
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
    "ρ": r"$\rho$",
    "−": "$-$",
    "–": "--",
    "\n": " ",
}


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

    def styled(cell: Cell) -> str:
        form = {"best": "**{}**", "second": "<u>{}</u>", "published": "*{}*"}.get(cell.style, "{}")
        return form.format(in_markdown(cell.text)) if cell.text else ""

    rule = ["---" if column < table.left else "--:" for column in range(len(table.header))]
    rows = [list(map(in_markdown, table.header)), rule, *(list(map(styled, row)) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"### {in_markdown(table.title)}", body, *map(in_markdown, table.notes)]) + "\n"


def _in_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def as_latex(table: Table) -> str:
    """The table as a float that shrinks to fit a page, with its notes in the caption."""

    def styled(cell: Cell) -> str:
        command = {"best": "textbf", "second": "underline", "published": "textit"}.get(cell.style)
        return f"\\{command}{{{_in_latex(cell.text)}}}" if command else _in_latex(cell.text)

    def stacked(name: str) -> str:
        lines = map(_in_latex, textwrap.wrap(name, 12, break_long_words=False))
        return r"\shortstack{" + r"\\".join(lines) + "}"

    columns = "l" * table.left + "r" * (len(table.header) - table.left)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table*}\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_in_latex(' '.join([table.title + '.', *table.notes]))}}}",
            rf"\label{{tab:{table.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            r"\resizebox*{!}{\ifdim\totalheight>0.8\textheight 0.8\textheight\else\totalheight\fi}{%",
            rf"\begin{{tabular}}{{{columns}}}\toprule",
            " & ".join(map(stacked, table.header)) + r" \\ \midrule",
            *(" & ".join(map(styled, row)) + r" \\" for row in table.rows),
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
    rows = [[*table.header, "Note"]]
    for number, row in enumerate(table.texts):
        rows.append([*row, " ".join(table.notes) if number == 0 else ""])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(not_a_formula, row) for row in rows)
    return text.getvalue()


def frame_as_csv(frame: pd.DataFrame) -> str:
    """The frame as CSV, without its index and with no text that a spreadsheet would run."""
    texts = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{name: texts[name].map(not_a_formula, na_action="ignore") for name in texts})
    return str(safe.to_csv(index=False, lineterminator="\n"))
