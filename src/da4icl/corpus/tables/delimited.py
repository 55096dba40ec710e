"""The cells of a CSV or TSV file."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from da4icl.corpus.formats.decoding import TABLE_BYTES, read_text
from da4icl.corpus.formats.foreign import refuse_praat_table
from da4icl.corpus.tables.cells import HEADER_WITHIN, BadTable, IsHeader, Rows
from da4icl.findings import Findings

DELIMITERS = ",;\t|"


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


def read_delimited(path: Path, is_header: IsHeader, findings: Findings, encoding: str) -> Rows:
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
