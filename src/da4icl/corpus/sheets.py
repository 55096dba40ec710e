"""The cells of a CSV, TSV, xlsx, JSON Lines or Parquet file, all as text."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from da4icl.corpus.decoding import TABLE_BYTES, read_bytes, read_text
from da4icl.corpus.problems import Findings, Unreadable

Rows = list[tuple[int, list[str]]]  # each with its line
IsHeader = Callable[[list[str]], bool]
HEADER_WITHIN = 20  # rows, so that a title may stand above it


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _split(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(line) from error


def _delimited(path: Path, is_header: IsHeader, findings: Findings) -> Rows:
    csv.field_size_limit(TABLE_BYTES)
    text = read_text(path, findings, TABLE_BYTES)
    start = "\n".join(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN])

    def header_width(delimiter: str) -> int:
        return next((len(cells) for _, cells in _split(start, delimiter, False) if is_header(cells)), 0)

    delimiter = max(",;\t|", key=header_width)
    if not header_width(delimiter):
        return list(_split(start, max(",;\t|", key=start.count), False))
    try:
        # Padding after a closing quote is harmless, and would fail the strict reading.
        padded = re.compile(rf'(?<!")((?:"")*") +(?={re.escape(delimiter)}|$)', re.MULTILINE)
        return list(_split(padded.sub(r"\1", text), delimiter, True))
    except ValueError as error:
        raise Unreadable(
            f"{path}:{error}: a quotation mark opens a cell and does not close it. "
            'Put the cell in quotes and double those inside ("").'
        ) from None


def _cell(cell: Any) -> str:
    # A spreadsheet stores 007 as 7 with the format 000.
    if isinstance(cell.value, int) and re.fullmatch("0{2,}", cell.number_format or ""):
        return f"{cell.value:0{len(cell.number_format)}d}"
    return _text(cell.value)


def _workbook(path: Path, is_header: IsHeader) -> Rows:
    from openpyxl import load_workbook

    data = read_bytes(path, TABLE_BYTES)
    try:
        sheets = {}
        for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers state a wrong size, which would drop rows
            sheets[sheet.title] = [(n, list(map(_cell, row))) for n, row in enumerate(sheet.iter_rows(), 1)]
    except Exception as error:
        raise Unreadable(f"{path}: not a readable workbook ({error}). Save it again as .xlsx or CSV.") from error
    tables = [title for title, rows in sheets.items() if any(is_header(cells) for _, cells in rows[:HEADER_WITHIN])]
    if len(tables) > 1:
        raise Unreadable(f"{path}: the sheets {', '.join(tables)} each hold a table. Save the one you mean by itself.")
    return sheets[tables[0]] if tables else next(iter(sheets.values()), [])


def _from_objects(objects: list[tuple[int, dict[str, Any]]]) -> Rows:
    names = list(dict.fromkeys(name for _, row in objects for name in row))
    return [(1, names), *((line, [_text(row.get(name)) for name in names]) for line, row in objects)]


def _json_lines(path: Path, findings: Findings) -> Rows:
    objects, problems = [], []
    for number, line in enumerate(read_text(path, findings, TABLE_BYTES).split("\n"), 1):
        try:
            if line.strip():
                objects.append((number, {**json.loads(line)}))
        except (ValueError, TypeError, RecursionError):
            problems.append(f"{path}:{number}: not a JSON object. Write one object a line.")
    if problems:
        raise Unreadable(*problems)
    return _from_objects(objects)


def _parquet(path: Path) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        rows = pq.ParquetFile(pa.BufferReader(read_bytes(path, TABLE_BYTES))).read().to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise Unreadable(f"{path}: not a readable Parquet file ({error}). Write it again.") from None
    return _from_objects(list(enumerate(rows, 1)))


def read_cells(path: Path, is_header: IsHeader, findings: Findings) -> Rows:
    """The rows that are not empty. `is_header` tells which delimiter and which sheet are meant."""
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            rows = _workbook(path, is_header)
        case ".jsonl" | ".ndjson":
            rows = _json_lines(path, findings)
        case ".parquet":
            rows = _parquet(path)
        case ".xls" | ".ods" | ".numbers" | ".zip" | ".json":
            raise Unreadable(f"{path}: this format is not read as a table. Unpack it, or save it as CSV or .xlsx.")
        case _:
            rows = _delimited(path, is_header, findings)
    return [(line, cells) for line, cells in rows if any(cells)]
