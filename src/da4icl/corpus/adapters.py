"""The earlier signatures of two functions, until their last callers outside this package use the present ones."""

from pathlib import Path

from da4icl.corpus import cells, table
from da4icl.findings import Findings


def read_table(path: Path, names: table.ColumnNames, findings: Findings) -> table.Table:
    return table.read_table(path, names)


def read_cells(path: Path, is_header: cells.IsHeader, findings: Findings, encoding: str = "auto") -> cells.Lines:
    return cells.read_cells(path, is_header, encoding)
