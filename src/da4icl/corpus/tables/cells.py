"""What a reader of any format of table gives: rows of cells, all as text."""

import math
from collections.abc import Callable
from typing import Any

from da4icl.findings import Unreadable

Rows = list[tuple[int, list[str]]]  # each row's cells, after the number of its line
IsHeader = Callable[[list[str]], bool]  # whether a row's cells are the header that is looked for
HEADER_WITHIN = 20  # rows, so that a title may stand above it

# What a workbook's reader gives in place of a cell that cannot be taken as it stands, and what to do about each.
HIDDEN, STRUCK_OUT, UNCOMPUTED = "<hidden>", "<struck out>", "<uncomputed>"
UNUSABLE = {
    HIDDEN: "the row is hidden or filtered out. Delete it if it does not belong in the study, or else show it.",
    STRUCK_OUT: "the row is struck out, in whole or in part. Delete what is struck out, or remove the strikethrough.",
    UNCOMPUTED: "a formula has no stored value. Open the workbook in a spreadsheet program, and save it again.",
}


class BadTable(Unreadable):
    """A file has a table's header, so it is no transcript, but cannot be read."""


def as_text(value: Any) -> str:
    """A stored value as a CSV file would have it: empty if it is missing, and 7 for 7.0."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()
