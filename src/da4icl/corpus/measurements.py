"""What is known of a transcript's speaker besides the label: age, sex, MMSE, and the further columns of a table."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from da4icl.corpus.notation import column_numbers
from da4icl.corpus.problems import Findings, OneOf
from da4icl.corpus.record import HIGHEST, Claim, Record, within_range

if TYPE_CHECKING:
    import pandas as pd

Measurements = dict[str, float | str]  # a number or a category, by the column's meaning; a missing one is absent


def signed_number(value: str) -> float | None:
    """One value by itself, in which a comma or a point is a decimal mark wherever it can be."""
    return column_numbers("", [Claim(value, "")], Findings())[0]


def read_further(records: Sequence[Record], findings: Findings) -> None:
    """A column in which most values are numbers is numeric. Any other holds categories, in any case and spacing."""
    for meaning in dict.fromkeys(meaning for record in records for meaning in record.written):
        cells = [(record, *record.written[meaning]) for record in records if meaning in record.written]
        numbers = column_numbers(meaning, [record.written[meaning] for record, *_ in cells], findings)
        is_category = 2 * numbers.count(None) >= len(numbers)
        for (record, value, place), number in zip(cells, numbers, strict=True):
            if is_category:
                record.further[meaning] = " ".join(value.casefold().split())
            elif (kept := _checked(meaning, number, value, place, findings)) is not None:
                record.further[meaning] = kept


def _checked(meaning: str, number: float | None, value: str, place: str, findings: Findings) -> float | None:
    if meaning in HIGHEST:
        return within_range(meaning, number, value, place, findings)
    if number is None:
        kind = f"{meaning} is not a number, and counts as missing, in {{cases}}."
        findings.warnings.append(OneOf(kind, place, f"'{value[:40]}'"))
    return number


def measurements(row: Mapping[str, Any]) -> Measurements:
    """Of a stored row. One in format 1 has no further columns."""
    usual = {name: row[name] for name in ("age", "sex", "mmse") if row[name] is not None}
    return usual | dict(json.loads(row.get("further") or "{}"))


def with_further_columns(rows: "pd.DataFrame") -> "pd.DataFrame":
    """A column for each in place of `further`. One that holds categories in any corpus is text in all."""
    import pandas as pd

    further = pd.DataFrame(list(map(json.loads, rows["further"])), rows.index)
    for name in further.select_dtypes(exclude="number"):
        further[name] = further[name].map(as_category, na_action="ignore")
    return rows.drop(columns="further").join(further)


def as_category(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"
