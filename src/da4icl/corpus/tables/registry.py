"""The formats of tables, by suffix.

To add one, write a file here with a function like `parquet.read_parquet`, and give it a line in `READERS`.
Planning a run imports every reader, so a reader imports its library inside its function.
"""

from collections.abc import Callable
from pathlib import Path

from da4icl.corpus.tables.cells import IsHeader, Rows
from da4icl.corpus.tables.delimited import read_delimited
from da4icl.corpus.tables.json_lines import read_json_lines
from da4icl.corpus.tables.parquet import read_parquet
from da4icl.corpus.tables.workbooks import read_workbook
from da4icl.findings import Findings, Unreadable

# It takes the arguments of `read_cells`, and raises `Unreadable` for a file that is bad.
RowReader = Callable[[Path, IsHeader, Findings, str], Rows]

READERS: dict[str, RowReader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": read_parquet,
}
TABLES = tuple(READERS)
# These formats keep their cells apart by structure, and store numbers as numbers.
WITHOUT_QUOTES = tuple(suffix for suffix, reader in READERS.items() if reader is not read_delimited)


def _reader_for(path: Path) -> RowReader:
    """A file with an unknown suffix is taken for delimited text."""
    suffix = path.suffix.lower()
    if suffix in READERS:
        return READERS[suffix]
    if suffix == ".docx":
        raise Unreadable(f"{path}: a Word file is one transcript. Name its folder, or save its table as CSV.")
    if suffix in (".xls", ".ods", ".numbers", ".zip", ".json"):
        raise Unreadable(f"{path}: this format is not read as a table. Unpack it, or save it as CSV or .xlsx.")
    return read_delimited


def read_cells(path: Path, is_header: IsHeader, findings: Findings, encoding: str = "auto") -> Rows:
    """A table's rows that are not empty. `is_header` tells which delimiter and which sheet are meant."""
    rows = _reader_for(path)(path, is_header, findings, encoding)
    return [(line, cells) for line, cells in rows if any(cells)]
