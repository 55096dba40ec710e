"""Reads the columns that a study adds to the usual ones, each as numbers or as categories."""

from collections.abc import Sequence

from da4icl.corpus.problems import Findings, OneOf
from da4icl.corpus.record import HIGHEST, Claim, Record, within_range
from da4icl.corpus.tables.notation import column_numbers


def _checked_number(meaning: str, number: float | None, cell: Claim, findings: Findings) -> float | None:
    if meaning in HIGHEST:
        return within_range(meaning, number, cell.value, cell.place, findings)
    if number is None:
        kind = f"{meaning} is not a number, and counts as missing, in {{cases}}."
        findings.warnings.append(OneOf(kind, cell.place, f"'{cell.value[:40]}'"))
    return number


def _read_column(meaning: str, records: Sequence[Record], findings: Findings) -> None:
    cells = [record.written[meaning] for record in records]
    numbers = column_numbers(meaning, cells, findings)
    holds_categories = 2 * numbers.count(None) >= len(numbers)
    for record, cell, number in zip(records, cells, numbers, strict=True):
        if holds_categories:
            record.further[meaning] = " ".join(cell.value.casefold().split())
        elif (value := _checked_number(meaning, number, cell, findings)) is not None:
            record.further[meaning] = value


def read_further(records: Sequence[Record], findings: Findings) -> None:
    """Fills each record's `further` from its `written` cells.

    A column in which most values are numbers is numeric. Any other holds categories, in any case and spacing.
    """
    for meaning in dict.fromkeys(meaning for record in records for meaning in record.written):
        _read_column(meaning, [record for record in records if meaning in record.written], findings)
