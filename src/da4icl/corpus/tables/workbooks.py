"""The cells of an Excel workbook, which is compressed and could expand without bound."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

from da4icl.corpus.formats.decoding import TABLE_BYTES, Size, check_zip_size, read_bytes
from da4icl.corpus.tables.cells import HEADER_WITHIN, HIDDEN, STRUCK_OUT, UNCOMPUTED, IsHeader, Rows, as_text
from da4icl.findings import Findings, Unreadable

# openpyxl's streaming reader does not show merged cells, hidden rows or formulas without values, so they are found
# in a sheet's XML.
_MERGED_AREA = re.compile(rb"mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)")  # <mergeCell ref="B2:B4"/>
_HIDDEN_ROW = re.compile(rb"<(?:\w+:)?row\b[^<>]*\bhidden=.(?:1|true)\b[^<>]*>")  # <row r="3" hidden="1">
_ROW_NUMBER = re.compile(rb"\sr=.(\d+)")
# <c r="D2"><f>2024-H2</f><v>64</v></c>, where the value may be empty or absent.
_FORMULA = re.compile(
    rb"<(?:\w+:)?c\b(?P<attributes>[^<>]*\br=.(?P<cell>[A-Z]+\d+)[^<>]*)>\s*"
    rb"<(?:\w+:)?f\b(?:[^<>]*/>|[^<>]*>[^<]*<[^<>]*>)\s*(?:<(?:\w+:)?v\b[^<>]*>(?P<value>[^<]*))?"
)
# Programs that cannot compute formulas ask the next one to. Some of them store 0 meanwhile.
_STILL_TO_COMPUTE = re.compile(rb"fullCalcOnLoad=.(?:1|true)")


def _xml(sheet: Any) -> bytes:
    with sheet._get_source() as source:
        return source.read()


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if cell.font.strike:
        return STRUCK_OUT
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


def _mark_uncomputed(sheet: Any, rows: dict[int, list[str]], size: Size, zero_is_no_value: bool) -> None:
    from openpyxl.utils import coordinate_to_tuple

    for formula in _FORMULA.finditer(_xml(sheet)):
        value = formula["value"]
        is_empty_text = value == b"" and b"str" in formula["attributes"]
        if (not value and not is_empty_text) or (value == b"0" and zero_is_no_value):
            number, column = coordinate_to_tuple(formula["cell"].decode())
            if cells := rows.get(number):
                size.add(max(column - len(cells), 0))
                cells += [""] * (column - len(cells))
                cells[column - 1] = UNCOMPUTED


def _mark_hidden(sheet: Any, rows: dict[int, list[str]], is_header: IsHeader) -> None:
    """Rows below the header are hidden by hand or by a filter."""
    header = next((number for number, cells in rows.items() if is_header(cells)), 0)
    hidden = {int(number) for tag in _HIDDEN_ROW.findall(_xml(sheet)) for number in _ROW_NUMBER.findall(tag)}
    for number in hidden & rows.keys():
        if number > header:
            rows[number] = [cell and HIDDEN for cell in rows[number]]


def _sheet_rows(sheet: Any, size: Size, is_header: IsHeader, zero_is_no_value: bool) -> Rows:
    sheet.reset_dimensions()  # some writers state a wrong size, which would drop rows
    rows: dict[int, list[str]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_cell_text(cell) if cell.value is not None else "" for cell in row]
        size.add(len(cells) + sum(map(len, cells)) + 1)
        if any(cells):
            rows[number] = cells
    _mark_uncomputed(sheet, rows, size, zero_is_no_value)
    _fill_merged_cells(sheet, rows, size)
    _mark_hidden(sheet, rows, is_header)
    return list(rows.items())


def workbook_rows(path: Path, is_header: IsHeader) -> Rows:
    """The rows of the one sheet that holds a table. A cell that cannot be used is one of `UNUSABLE`."""
    from openpyxl import load_workbook

    data = read_bytes(path, TABLE_BYTES)
    size = Size(path)
    try:
        check_zip_size(path, data)
        workbook = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        zero_is_no_value = bool(_STILL_TO_COMPUTE.search(zipfile.ZipFile(io.BytesIO(data)).read("xl/workbook.xml")))
        sheets = {sheet.title: _sheet_rows(sheet, size, is_header, zero_is_no_value) for sheet in workbook.worksheets}
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"{path}: not a readable workbook ({error}). Save it again as .xlsx or CSV.") from error
    titles = [title for title, rows in sheets.items() if any(is_header(cells) for _, cells in rows[:HEADER_WITHIN])]
    if len(titles) > 1:
        raise Unreadable(f"{path}: the sheets {', '.join(titles)} each hold a table. Save the one you mean by itself.")
    return sheets[titles[0]] if titles else next(iter(sheets.values()), [])


def read_workbook(path: Path, is_header: IsHeader, findings: Findings, encoding: str) -> Rows:
    """The rows of an .xlsx file, which states its own encoding."""
    return workbook_rows(path, is_header)
