"""The cells of an Excel workbook, which is compressed and could expand without bound."""

import io
import re
from pathlib import Path
from typing import Any

from da4icl.corpus.formats.decoding import TABLE_BYTES, Size, check_zip_size, read_bytes
from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.tables.cells import HEADER_WITHIN, IsHeader, Rows, as_text
from da4icl.errors import some

# openpyxl's streaming reader lists neither merged cells nor hidden rows, so they are found in a sheet's XML.
_MERGED_AREA = re.compile(rb"mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)")  # <mergeCell ref="B2:B4"/>
_HIDDEN_ROW = re.compile(rb"<(?:\w+:)?row\b[^<>]*\bhidden=.(?:1|true)\b[^<>]*>")  # <row r="3" hidden="1">
_ROW_NUMBER = re.compile(rb"\sr=.(\d+)")


def _xml(sheet: Any) -> bytes:
    with sheet._get_source() as source:
        return source.read()


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    # A spreadsheet stores 007 as 7 with the format 000.
    if isinstance(cell.value, int) and re.fullmatch("0{2,}", cell.number_format or ""):
        return f"{cell.value:0{len(cell.number_format)}d}"
    return as_text(unescape(cell.value) if isinstance(cell.value, str) else cell.value)


def _fill_merged_cells(sheet: Any, rows: dict[int, list[str]], size: Size) -> None:
    """Cells that are merged down a column each show the first one's value."""
    from openpyxl.utils import range_boundaries

    for area in _MERGED_AREA.findall(_xml(sheet)):
        column, first_row, _, last_row = range_boundaries(area.decode())  # counted from 1
        size.add(last_row - first_row)
        first_cells = rows.get(first_row, [])
        if len(first_cells) < column or not first_cells[column - 1]:
            continue
        value = first_cells[column - 1]
        for number in range(first_row + 1, last_row + 1):
            if cells := rows.get(number):
                size.add(len(value) + column)
                cells += [""] * (column - len(cells))
                cells[column - 1] = value


def _sheet_rows(sheet: Any, size: Size) -> Rows:
    sheet.reset_dimensions()  # some writers state a wrong size, which would drop rows
    rows: dict[int, list[str]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_cell_text(cell) if cell.value is not None else "" for cell in row]
        size.add(len(cells) + sum(map(len, cells)) + 1)
        if any(cells):
            rows[number] = cells
    _fill_merged_cells(sheet, rows, size)
    return list(rows.items())


def _warn_of_hidden_rows(path: Path, sheet: Any, rows: Rows, findings: Findings) -> None:
    """Rows are hidden by hand or by a filter."""
    hidden = {int(number) for tag in _HIDDEN_ROW.findall(_xml(sheet)) for number in _ROW_NUMBER.findall(tag)}
    if numbers := [number for number, _ in rows if number in hidden]:
        findings.warnings.append(
            f"{path}: rows that are hidden or filtered out were read like the others: {some(numbers, 10)}. "
            "If they do not belong in the study, delete them from a copy of the workbook."
        )


def workbook_rows(path: Path, is_header: IsHeader, findings: Findings | None = None) -> Rows:
    """The rows of the one sheet that holds a table. Hidden ones are among them, and `findings` is told so."""
    from openpyxl import load_workbook

    data = read_bytes(path, TABLE_BYTES)
    size = Size(path)
    try:
        check_zip_size(path, data)
        workbook = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {sheet.title: _sheet_rows(sheet, size) for sheet in workbook.worksheets}
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"{path}: not a readable workbook ({error}). Save it again as .xlsx or CSV.") from error
    titles = [title for title, rows in sheets.items() if any(is_header(cells) for _, cells in rows[:HEADER_WITHIN])]
    if len(titles) > 1:
        raise Unreadable(f"{path}: the sheets {', '.join(titles)} each hold a table. Save the one you mean by itself.")
    if not titles:
        return next(iter(sheets.values()), [])
    (title,) = titles
    if findings:
        _warn_of_hidden_rows(path, workbook[title], sheets[title], findings)
    return sheets[title]


def read_workbook(path: Path, is_header: IsHeader, findings: Findings, encoding: str) -> Rows:
    """The rows of an .xlsx file, which states its own encoding."""
    return workbook_rows(path, is_header, findings)
