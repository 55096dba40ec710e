"""The cells of a table in any format, all as text. Compressed formats are held to a limit as they expand.

To add a format, put its suffix in `files.TYPED_TABLES`, and its reader in `read_cells`.
"""

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from da4icl.corpus.files import TABLE_BYTES, Size, check_zip_size, read_bytes, read_text, refuse_praat_table
from da4icl.errors import StudyError
from da4icl.findings import Unreadable

Lines = list[tuple[int, list[str]]]  # each row's cells, after the number of its line
IsHeader = Callable[[list[str]], bool]  # whether a row's cells are the header that is looked for
HEADER_WITHIN = 20  # rows, so that a title may stand above it
DELIMITERS = ",;\t|"
MOST_ROWS_AT_ONCE = 1024  # of a Parquet file

# What a workbook's reader gives in place of a cell that cannot be taken as it stands, and what to do about each.
HIDDEN, STRUCK_OUT, UNCOMPUTED = "<hidden>", "<struck out>", "<uncomputed>"
UNUSABLE = {
    HIDDEN: "the row is hidden or filtered out. Delete it if it does not belong in the study, or else show it.",
    STRUCK_OUT: "the row is struck out, in whole or in part. Delete what is struck out, or remove the strikethrough.",
    UNCOMPUTED: "a formula has no stored value. Open the workbook in a spreadsheet program, and save it again.",
}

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


class BadTable(Unreadable):
    """A file has a table's header, so it is no transcript, but cannot be read."""


def read_cells(path: Path, is_header: IsHeader, encoding: str = "auto") -> Lines:
    """A table's rows that are not empty. `is_header` tells which delimiter and which sheet are meant."""
    return [(line, cells) for line, cells in _all_rows(path, is_header, encoding) if any(cells)]


def read_records(path: Path, is_header: IsHeader, encoding: str = "auto") -> Lines:
    """The same with the empty rows between those, which a DataFrame counts too. A blank line of text is no row."""
    rows = [(line, cells) for line, cells in _all_rows(path, is_header, encoding) if cells]
    filled = [number for number, (_, cells) in enumerate(rows) if any(cells)]
    return rows[filled[0] : filled[-1] + 1] if filled else []


def _all_rows(path: Path, is_header: IsHeader, encoding: str) -> Lines:
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            filled = dict(_read_workbook(path, is_header))
            return [(line, filled.get(line, [""])) for line in range(1, max(filled, default=0) + 1)]
        case ".jsonl" | ".ndjson":
            return _read_json_lines(path, encoding)
        case ".parquet":
            return _read_parquet(path)
        case ".docx":
            raise Unreadable(f"{path}: a Word file is one transcript. Name its folder, or save its table as CSV.")
        case ".xls" | ".ods" | ".numbers" | ".zip" | ".json":
            raise Unreadable(f"{path}: this format is not read as a table. Unpack it, or save it as CSV or .xlsx.")
        case _:
            return _read_delimited(path, is_header, encoding)


def header_row(rows: Lines, is_header: IsHeader) -> int | None:
    """Which of the first rows is the header, if any is."""
    return next((number for number, (_, cells) in enumerate(rows[:HEADER_WITHIN]) if is_header(cells)), None)


def from_widest_row(rows: Lines) -> Lines:
    """The rows from the widest of the first ones on, which is taken for the header.

    pandas and R leave the first header empty, so the first cell counts in any case.
    """
    widths = [sum(map(bool, cells[1:])) for _, cells in rows[:HEADER_WITHIN]]
    return rows[widths.index(max(widths)) :] if widths else []


def cells_by_header(rows: Lines) -> dict[str, list[str]]:
    """Each column's cells, in rows that begin with their header."""
    if not rows:
        return {}
    header, *body = (cells for _, cells in rows)
    return {name: [cells[n] if n < len(cells) else "" for cells in body] for n, name in enumerate(header) if name}


def any_table(path: Path, encoding: str = "auto") -> dict[str, list[str]]:
    """A file's columns, whatever their names. It is empty if the file is no table; `check` says why."""
    with suppress(StudyError, ValueError):
        rows = read_cells(path, lambda cells: sum(map(bool, cells)) > 1, encoding)
        rows = [(line, cells) for line, cells in rows if HIDDEN not in cells and STRUCK_OUT not in cells]
        return cells_by_header(from_widest_row(rows))
    return {}


def _as_text(value: Any) -> str:
    """A stored value as a CSV file would have it: empty if it is missing, and 7 for 7.0."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def _split(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row after its first line's number. A bad row raises a ValueError with that number."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(line) from error


def _without_padding(text: str, delimiter: str) -> str:
    """Spaces after a closing quote are harmless, and would fail the strict reading."""
    # An odd number of quotes closes a cell, since a doubled one stands for itself.
    closing_quote_and_spaces = rf'(?<!")((?:"")*") +(?={re.escape(delimiter)}|$)'
    return re.sub(closing_quote_and_spaces, r"\1", text, flags=re.MULTILINE)


def _read_delimited(path: Path, is_header: IsHeader, encoding: str) -> Lines:
    """The rows, split at the delimiter that gives the widest header. Without a header, only the first few."""
    csv.field_size_limit(TABLE_BYTES)
    text = read_text(path, TABLE_BYTES, encoding)
    refuse_praat_table(text, str(path))
    first_lines = "\n".join(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN])

    def header_width(delimiter: str) -> int:
        return next((len(cells) for _, cells in _split(first_lines, delimiter, strict=False) if is_header(cells)), 0)

    delimiter = max(DELIMITERS, key=header_width)
    if not header_width(delimiter):
        commonest = max(DELIMITERS, key=first_lines.count)
        return list(_split(first_lines, commonest, strict=False))
    try:
        return list(_split(_without_padding(text, delimiter), delimiter, strict=True))
    except ValueError as line:
        raise BadTable(
            f"{path}:{line}: a quotation mark opens a cell and does not close it. "
            'Put the cell in quotes and double those inside ("").'
        ) from None


def _read_json_lines(path: Path, encoding: str) -> Lines:
    """The rows, under a header of all the keys that any has."""
    objects: dict[int, dict[str, Any]] = {}  # by line
    problems = []
    for number, line in enumerate(read_text(path, TABLE_BYTES, encoding).split("\n"), 1):
        try:
            if line.strip():
                objects[number] = {**json.loads(line)}  # fails on anything but an object
                json.dumps(objects[number], ensure_ascii=False).encode()  # fails on half of a character
        except (ValueError, TypeError, RecursionError):
            problems.append(f"{path}:{number}: not a JSON object, or a damaged one. Write one object a line.")
    if problems:
        raise Unreadable(*problems)
    names = list(dict.fromkeys(name for row in objects.values() for name in row))
    Size(path).add(len(names) * len(objects))
    rows = [(number, [_as_text(row.get(name)) for name in names]) for number, row in objects.items()]
    return [(1, names), *rows]


def _rows_at_once(file: Any, path: Path) -> int:
    """How many rows can be unpacked together within the limit. It refuses a file whose stated size is over that."""
    stated_size = Size(path)
    largest_group = 1  # bytes
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        chunks = list(map(group.column, range(group.num_columns)))
        group_bytes = sum(chunk.total_uncompressed_size for chunk in chunks)
        stated_size.add(group_bytes + 8 * sum(chunk.num_values for chunk in chunks))
        largest_group = max(largest_group, group_bytes)
    # One stored value may stand in every row, and no row is larger than its group's stored values.
    return min(max(stated_size.limit // largest_group, 1), MOST_ROWS_AT_ONCE)


def _read_parquet(path: Path) -> Lines:
    """The names of a Parquet file's columns, and then its rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    data = pa.BufferReader(read_bytes(path, TABLE_BYTES))
    size = Size(path)
    rows = []
    try:
        file = pq.ParquetFile(data)
        batch_size = _rows_at_once(file, path)
        # A list in one cell has no bound on its size, and is never a transcript or a label.
        names = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        for batch in file.iter_batches(batch_size, columns=names):
            for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                cells = list(map(_as_text, values))
                size.add(len(cells) + sum(map(len, cells)))
                rows.append(cells)
        return [(1, names), *enumerate(rows, 1)]
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise Unreadable(f"{path}: not a readable Parquet file ({error}). Write it again.") from None


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if cell.font.strike:
        return STRUCK_OUT
    # A spreadsheet stores 007 as 7 with the format 000.
    if isinstance(cell.value, int) and re.fullmatch("0{2,}", cell.number_format or ""):
        return f"{cell.value:0{len(cell.number_format)}d}"
    return _as_text(unescape(cell.value) if isinstance(cell.value, str) else cell.value)


def _fill_merged_cells(xml: bytes, rows: dict[int, list[str]], size: Size) -> None:
    """Cells that are merged down a column each show the first one's value."""
    from openpyxl.utils import range_boundaries

    for area in _MERGED_AREA.findall(xml):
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


def _mark_uncomputed(xml: bytes, rows: dict[int, list[str]], size: Size, zero_is_no_value: bool) -> None:
    from openpyxl.utils import coordinate_to_tuple

    for formula in _FORMULA.finditer(xml):
        value = formula["value"]
        is_empty_text = value == b"" and b"str" in formula["attributes"]
        if (not value and not is_empty_text) or (value == b"0" and zero_is_no_value):
            number, column = coordinate_to_tuple(formula["cell"].decode())
            if cells := rows.get(number):
                size.add(max(column - len(cells), 0))
                cells += [""] * (column - len(cells))
                cells[column - 1] = UNCOMPUTED


def _sheet_rows(sheet: Any, size: Size, is_header: IsHeader, zero_is_no_value: bool) -> Lines:
    sheet.reset_dimensions()  # some writers state a wrong size, which would drop rows
    rows: dict[int, list[str]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_cell_text(cell) if cell.value is not None else "" for cell in row]
        size.add(len(cells) + sum(map(len, cells)) + 1)
        if any(cells):
            rows[number] = cells
    with sheet._get_source() as source:
        xml = source.read()
    _mark_uncomputed(xml, rows, size, zero_is_no_value)
    _fill_merged_cells(xml, rows, size)
    header = next((number for number, cells in rows.items() if is_header(cells)), 0)
    hidden = {int(number) for tag in _HIDDEN_ROW.findall(xml) for number in _ROW_NUMBER.findall(tag)}
    for number in hidden & rows.keys():
        if number > header:
            rows[number] = [cell and HIDDEN for cell in rows[number]]
    return list(rows.items())


def _read_workbook(path: Path, is_header: IsHeader) -> Lines:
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
    titles = [title for title, rows in sheets.items() if header_row(rows, is_header) is not None]
    if len(titles) > 1:
        raise Unreadable(f"{path}: the sheets {', '.join(titles)} each hold a table. Save the one you mean by itself.")
    return sheets[titles[0]] if titles else next(iter(sheets.values()), [])
