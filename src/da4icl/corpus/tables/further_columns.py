"""Reads the columns of measurements, each as a whole: age, MMSE, and those that a study adds."""

import re
import unicodedata
from collections.abc import Sequence

from da4icl.corpus.record import HIGHEST, OWN_FIELDS, Claim, Record, within_range
from da4icl.corpus.tables.notation import column_numbers
from da4icl.findings import Case, Findings

OLD_AGE = 50  # where anyone is this old, 88 and 99 are ages
# How statistics packages and clinical databases write a missing value: 9, 88, 97, 999, 888.8, -4, -99 and the like.
_CODE = re.compile(r"9|-[1-9]|-4\.4|-?(?:([789])\1+(?:\.\1+)?|([56])\2{2,}|9+[5-8])|-(?:55|66)")
_YEARS = r"\s*(?:y|yo|yrs?|years?)\b\.?(?: old)?"
_OR_MORE = re.compile(r"(?:≥|>=)\s*(\d+)|(\d+)\s*(?:\+|(?:or|and) (?:more|older|over|above))", re.IGNORECASE)
_OUT_OF_30 = re.compile(r"(\d+)\s*/\s*30")
_YEARS_AND_MONTHS = re.compile(rf"(\d+)(?:;|{_YEARS},?|y)\s*(?:(\d\d?)\s*(?:m|mo|months?|\.\d*)?)?", re.IGNORECASE)


def _as_number(meaning: str, value: str) -> str:
    """The number in a form such as 90+ or 28/30, or in an age such as 72;06, >89 or 70-74. Any other value stays."""
    value = unicodedata.normalize("NFKC", value)  # East Asian keyboards write digits and marks in full width
    if form := _OR_MORE.fullmatch(value) or _OUT_OF_30.fullmatch(value):
        return next(filter(None, form.groups()))
    if meaning in ("age", "education") and (form := _YEARS_AND_MONTHS.fullmatch(value)):
        return f"{float(form[1]) + int(form[2] or 0) / 12:.6f}"
    if meaning == "age" and (form := re.fullmatch(r">\s*(\d{2,3})", value)):
        return str(int(form[1]) + 1)
    if meaning == "age" and (form := re.fullmatch(r"(\d\d)\s*[-–]\s*(\d\d)", value)):
        return str((int(form[1]) + int(form[2])) / 2)
    return value


def _missing_codes(meaning: str, numbers: Sequence[float]) -> set[float]:
    """The numbers that look like a code for a missing value, and lie far outside the rest of their column."""
    suspects = {number for number in numbers if _CODE.fullmatch(f"{number:.12g}") or (meaning, number) == ("age", 0)}
    rest = [number for number in numbers if number not in suspects]
    if len(rest) < 3:
        return set()
    low, high = min(rest), max(rest)
    step = max((high - low) / len(set(rest)), 1)
    if re.search(r"(?<![a-z])age(?![a-z])", meaning.casefold()) and high >= OLD_AGE:
        high = max(high, HIGHEST["age"])
    # A suspect that is near the rest is real, and the next is measured from it.
    for number in sorted((suspect for suspect in suspects if suspect < low), reverse=True):
        reach = 3 * step if low >= 0 else max(high - low, -low, 5)  # most scales have no negative values
        if number > 0 or low - number <= reach:
            low = number
    for number in sorted(suspect for suspect in suspects if suspect > high):
        if number - high <= max(high - low, high / 2, 5):
            high = number
    return {number for number in suspects if not low <= number <= high}


def _checked_number(
    meaning: str, number: float | None, cell: Claim, codes: set[float], findings: Findings
) -> float | None:
    if number is None and meaning in HIGHEST and re.search(r"\d", cell.value):
        kind = f"{meaning} has digits, but is not one number, in {{cases}}. Write the number alone, or empty the cell."
        findings.error(Case(kind, cell.place, f"'{cell.value[:40]}'"))
        return None
    if number in codes:
        kind = f"{meaning} has a missing-value code, far from its other values, and counts as missing, in {{cases}}."
    elif meaning in HIGHEST:
        return within_range(meaning, number, cell.value, cell.place, findings)
    elif number is None:
        kind = f"{meaning} is not a number, and counts as missing, in {{cases}}."
    else:
        return number
    findings.warn(Case(kind, cell.place, f"'{cell.value[:40]}'"))
    return None


def _read_column(meaning: str, records: Sequence[Record], findings: Findings) -> None:
    cells = [record.written[meaning] for record in records]
    numbers = column_numbers(meaning, [Claim(_as_number(meaning, value), place) for value, place in cells], findings)
    if meaning not in OWN_FIELDS and 2 * numbers.count(None) >= len(numbers):
        for record, cell in zip(records, cells, strict=True):
            record.further[meaning] = " ".join(cell.value.casefold().split())
        return
    codes = _missing_codes(meaning, [number for number in numbers if number is not None])
    for record, cell, number in zip(records, cells, numbers, strict=True):
        value = _checked_number(meaning, number, cell, codes, findings)
        if meaning in OWN_FIELDS:
            setattr(record, meaning, value)
        elif value is not None:
            record.further[meaning] = value


def read_further(records: Sequence[Record], findings: Findings) -> None:
    """Fills each record's age, MMSE and `further` from its `written` cells.

    A column in which most values are numbers is numeric. Any other holds categories, in any case and spacing.
    """
    for meaning in dict.fromkeys(meaning for record in records for meaning in record.written):
        _read_column(meaning, [record for record in records if meaning in record.written], findings)
