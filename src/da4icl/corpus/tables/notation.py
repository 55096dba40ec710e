"""Reads a column of numbers in one notation, since 1,765 alone could be either 1765 or 1.765."""

import math
import re
from collections.abc import Sequence

from da4icl.corpus.record import HIGHEST, Claim
from da4icl.corpus.tables.registry import WITHOUT_QUOTES
from da4icl.findings import Findings

# A place in a format that stores numbers as numbers, which reach us with a decimal point.
_TYPED_TABLE = re.compile(rf"(?:{'|'.join(map(re.escape, WITHOUT_QUOTES))}):\d+$", re.IGNORECASE)
# Beside a whole number this large, 1.765 may well be of the same size.
_NEAR_A_THOUSAND = 100


def _number(value: str, decimal_mark: str) -> float | None:
    """The value where this is the decimal mark, and the other mark, a space or an apostrophe parts the thousands."""
    other_mark = "," if decimal_mark == "." else "."
    separator = rf"[{other_mark}\s'’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+)"  # 1765 or 1,765
    mark = re.escape(decimal_mark)
    written = value.replace("−", "-")
    # A sign, a whole part or a fraction or both, and an exponent.
    if not re.fullmatch(rf"[+-]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?", written):
        return None
    number = float(re.sub(separator, "", written).replace(decimal_mark, "."))
    return number if math.isfinite(number) else None


def _readings(cell: Claim) -> dict[str, float]:
    """What a cell can stand for, by the decimal mark."""
    numbers = {mark: _number(cell.value, mark) for mark in ".,"}
    readings = {mark: number for mark, number in numbers.items() if number is not None}
    if "." in cell.value and "." in readings and _TYPED_TABLE.search(cell.place):
        return {".": readings["."]}
    return readings


def _refuse_ambiguous(column: str, cell: Claim, whole_numbers: Sequence[float], findings: Findings) -> None:
    """Refuses a cell whose meaning nothing in the column settles, unless it is plainly a decimal."""
    decimal, thousands = sorted(_readings(cell).values(), key=abs)
    if abs(thousands) > HIGHEST.get(column, math.inf):
        return
    if "," in cell.value or any(abs(number) >= _NEAR_A_THOUSAND for number in whole_numbers):
        findings.error(
            f"{cell.place}: in the column {column}, '{cell.value}' could be {thousands:g} or {decimal:g}. "
            f"Write thousands without a separator, or give a decimal a fourth place, as in {cell.value}0."
        )


def column_numbers(column: str, cells: Sequence[Claim], findings: Findings) -> list[float | None]:
    """Each cell's number, or None where it holds none. Cells such as 2,5 or 1,765.5 settle how the others are read."""
    readings = list(map(_readings, cells))
    marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
    doubtful = [cell for cell, reading in zip(cells, readings, strict=True) if len(set(reading.values())) == 2]
    if doubtful and len(marks) != 1:
        whole_numbers = [reading["."] for reading in readings if len(reading) == 2 and reading["."] == reading[","]]
        _refuse_ambiguous(column, doubtful[0], whole_numbers, findings)

    def choose(reading: dict[str, float]) -> float | None:
        in_columns_notation = [reading[mark] for mark in marks if mark in reading]
        return min(in_columns_notation or reading.values(), key=abs, default=None)

    return list(map(choose, readings))


def signed_number(value: str) -> float | None:
    """One value by itself, in which a comma or a point is a decimal mark wherever it can be."""
    (number,) = column_numbers("", [Claim(value, "")], Findings())
    return number
