"""What a reader of any format of table gives: rows of cells, all as text."""

import math
from collections.abc import Callable
from typing import Any

Rows = list[tuple[int, list[str]]]  # each row's cells, after the number of its line
IsHeader = Callable[[list[str]], bool]  # whether a row's cells are the header that is looked for
HEADER_WITHIN = 20  # rows, so that a title may stand above it


def as_text(value: Any) -> str:
    """A stored value as a CSV file would have it: empty if it is missing, and 7 for 7.0."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()
