"""The cells of a Parquet file, which is compressed and could expand without bound."""

from pathlib import Path
from typing import Any

from da4icl.corpus.formats.decoding import TABLE_BYTES, Size, read_bytes
from da4icl.corpus.tables.cells import IsHeader, Rows, as_text
from da4icl.findings import Findings, Unreadable

MOST_ROWS_AT_ONCE = 1024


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


def parquet_rows(path: Path) -> Rows:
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
                cells = list(map(as_text, values))
                size.add(len(cells) + sum(map(len, cells)))
                rows.append(cells)
        return [(1, names), *enumerate(rows, 1)]
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise Unreadable(f"{path}: not a readable Parquet file ({error}). Write it again.") from None


def read_parquet(path: Path, is_header: IsHeader, findings: Findings, encoding: str) -> Rows:
    """The rows of a .parquet file, which states its own header and encoding."""
    return parquet_rows(path)
