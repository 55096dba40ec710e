"""The cells of workbooks and Parquet files, which are compressed and can expand without bound."""

import io
import math
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from da4icl.corpus.decoding import TABLE_BYTES, read_bytes
from da4icl.corpus.problems import Findings, Unreadable
from da4icl.errors import some

Rows = list[tuple[int, list[str]]]  # each with its line
IsHeader = Callable[[list[str]], bool]
HEADER_WITHIN = 20  # rows, so that a title may stand above it
MOST_EXPANSION, ALWAYS_BYTES = 200, 10_000_000


class Size:
    """Counts a table's characters, and one for each cell, against what its file may expand to."""

    def __init__(self, path: Path) -> None:
        self._path, self._used = path, 0
        self.limit = min(TABLE_BYTES, max(ALWAYS_BYTES, MOST_EXPANSION * path.stat().st_size))

    def add(self, more: int) -> None:
        self._used += more
        if self._used > self.limit:
            raise Unreadable(
                f"{self._path}: it expands to over {self.limit / 1e6:,.0f} MB, the limit for a file of its size. "
                "Remove empty rows and unused columns, or save it as CSV or plain text."
            )


def as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _cell(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    # A spreadsheet stores 007 as 7 with the format 000.
    if isinstance(cell.value, int) and re.fullmatch("0{2,}", cell.number_format or ""):
        return f"{cell.value:0{len(cell.number_format)}d}"
    return as_text(unescape(cell.value) if isinstance(cell.value, str) else cell.value)


def _sheet(sheet: Any, size: Size) -> Rows:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # some writers state a wrong size, which would drop rows
    rows: dict[int, list[str]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_cell(cell) if cell.value is not None else "" for cell in row]
        size.add(len(cells) + sum(map(len, cells)) + 1)
        rows |= {number: cells} if any(cells) else {}
    # Cells that are merged down a column each show the first one's value. The streaming reader does not list them.
    with sheet._get_source() as source:
        merged = re.findall(rb"mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)", source.read())
    for column, first, _, last in (range_boundaries(area.decode()) for area in merged):
        size.add(last - first)
        value = "".join(rows.get(first, [])[column - 1 : column])
        for cells in (rows[number] for number in range(first + 1, last + 1) if value and number in rows):
            size.add(len(value) + column)
            cells += [""] * (column - len(cells))
            cells[column - 1] = value
    return list(rows.items())


def _hidden_rows(sheet: Any) -> set[int]:
    """The numbers of the rows that are hidden, by hand or by a filter. The streaming reader does not list them."""
    with sheet._get_source() as source:
        tags = re.findall(rb"<(?:\w+:)?row\b[^<>]*\bhidden=.(?:1|true)\b[^<>]*>", source.read())
    return {int(number) for tag in tags for number in re.findall(rb"\sr=.(\d+)", tag)}


def workbook_rows(path: Path, is_header: IsHeader, findings: Findings | None = None) -> Rows:
    """The rows of the one sheet that holds a table. Hidden ones are among them, and `findings` is told so."""
    from openpyxl import load_workbook

    data, size = io.BytesIO(read_bytes(path, TABLE_BYTES)), Size(path)
    try:
        Size(path).add(sum(part.file_size for part in zipfile.ZipFile(data).infolist()))
        workbook = load_workbook(data, read_only=True, data_only=True)
        sheets = {sheet.title: _sheet(sheet, size) for sheet in workbook.worksheets}
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"{path}: not a readable workbook ({error}). Save it again as .xlsx or CSV.") from error
    tables = [title for title, rows in sheets.items() if any(is_header(cells) for _, cells in rows[:HEADER_WITHIN])]
    if len(tables) > 1:
        raise Unreadable(f"{path}: the sheets {', '.join(tables)} each hold a table. Save the one you mean by itself.")
    if not tables:
        return next(iter(sheets.values()), [])
    rows = sheets[tables[0]]
    if findings and (hidden := sorted(_hidden_rows(workbook[tables[0]]).intersection(dict(rows)))):
        findings.warnings.append(
            f"{path}: rows that are hidden or filtered out were read like the others: {some(hidden, 10)}. "
            "If they do not belong in the study, delete them from a copy of the workbook."
        )
    return rows


def parquet_rows(path: Path) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    data, size, rows = pa.BufferReader(read_bytes(path, TABLE_BYTES)), Size(path), list[list[str]]()
    try:
        file = pq.ParquetFile(data)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = [[group.column(n) for n in range(group.num_columns)] for group in groups]
        Size(path).add(sum(chunk.total_uncompressed_size + 8 * chunk.num_values for own in chunks for chunk in own))
        # One stored value may stand in every row, and no row is larger than its group's stored values.
        widest = max((sum(chunk.total_uncompressed_size for chunk in own) for own in chunks), default=1)
        # A list in one cell has no such bound, and is never a transcript or a label.
        names = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        for batch in file.iter_batches(min(max(size.limit // max(widest, 1), 1), 1024), columns=names):
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                rows.append(list(map(as_text, row)))
                size.add(len(row) + sum(map(len, rows[-1])))
        return [(1, names), *enumerate(rows, 1)]
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise Unreadable(f"{path}: not a readable Parquet file ({error}). Write it again.") from None
