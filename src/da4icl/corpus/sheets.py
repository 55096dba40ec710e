"""The cells of a CSV, TSV, xlsx, JSON Lines or Parquet file, all as text."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from da4icl.corpus.decoding import TABLE_BYTES, read_text
from da4icl.corpus.foreign import refuse_praat_table
from da4icl.corpus.packed import HEADER_WITHIN, IsHeader, Rows, Size, as_text, parquet_rows, workbook_rows
from da4icl.corpus.problems import Findings, Unreadable


def _split(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(line) from error


def _delimited(path: Path, is_header: IsHeader, findings: Findings, encoding: str) -> Rows:
    csv.field_size_limit(TABLE_BYTES)
    text = read_text(path, findings, TABLE_BYTES, encoding)
    refuse_praat_table(text, str(path))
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


def _json_lines(path: Path, findings: Findings, encoding: str) -> Rows:
    objects, problems = [], []
    for number, line in enumerate(read_text(path, findings, TABLE_BYTES, encoding).split("\n"), 1):
        try:
            if line.strip():
                objects.append((number, {**json.loads(line)}))
                json.dumps(objects[-1], ensure_ascii=False).encode()  # fails on half of a character
        except (ValueError, TypeError, RecursionError):
            problems.append(f"{path}:{number}: not a JSON object, or a damaged one. Write one object a line.")
    if problems:
        raise Unreadable(*problems)
    names = list(dict.fromkeys(name for _, row in objects for name in row))
    Size(path).add(len(names) * len(objects))
    return [(1, names), *((line, [as_text(row.get(name)) for name in names]) for line, row in objects)]


def read_cells(path: Path, is_header: IsHeader, findings: Findings, encoding: str = "auto") -> Rows:
    """The rows that are not empty. `is_header` tells which delimiter and which sheet are meant."""
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            rows = workbook_rows(path, is_header, findings)
        case ".jsonl" | ".ndjson":
            rows = _json_lines(path, findings, encoding)
        case ".parquet":
            rows = parquet_rows(path)
        case ".docx":
            raise Unreadable(f"{path}: a Word file is one transcript. Name its folder, or save its table as CSV.")
        case ".xls" | ".ods" | ".numbers" | ".zip" | ".json":
            raise Unreadable(f"{path}: this format is not read as a table. Unpack it, or save it as CSV or .xlsx.")
        case _:
            rows = _delimited(path, is_header, findings, encoding)
    return [(line, cells) for line, cells in rows if any(cells)]
