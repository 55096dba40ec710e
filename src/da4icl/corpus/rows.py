"""Transcripts as the rows of a table, and the measurements in a row: age, sex, MMSE and any further columns."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from da4icl.corpus.overlap import TranscriptRow, groups
from da4icl.corpus.record import Record

if TYPE_CHECKING:
    import pandas as pd

Measurements = dict[str, float | str]  # a number or a category, by the column's meaning; a missing one is absent


def transcript_rows(corpus: str, records: Sequence[Record], grouped: bool = True) -> list[dict[str, Any]]:
    """A row for each record. If `grouped`, a row's `group` names one person: their visits, and near-copies of those."""
    rows = []
    for record in records:
        row = vars(record) | {"corpus": corpus, "waits": record.waits, "group": ""}
        row["participant"] = record.participant or record.id
        row["further"] = json.dumps(record.further)
        row["delivery"] = record.delivery.as_json()
        rows.append(row)
    if grouped:
        for row, group in zip(rows, groups(rows), strict=True):
            row["group"] = group
    return rows


def measurements(row: TranscriptRow) -> Measurements:
    """The measurements in a transcript's stored row. A row in format 1 has no further columns."""
    usual = {name: row[name] for name in ("age", "sex", "mmse") if row[name] is not None}
    return usual | dict(json.loads(row.get("further") or "{}"))


def with_further_columns(rows: "pd.DataFrame") -> "pd.DataFrame":
    """Stored rows with a column for each measurement in `further`, in place of that.

    A measurement that is a category in any corpus is text in all.
    """
    import pandas as pd

    further = pd.DataFrame(list(map(json.loads, rows["further"])), rows.index)
    for name in further.select_dtypes(exclude="number"):
        further[name] = further[name].map(as_category, na_action="ignore")
    return rows.drop(columns="further").join(further)


def as_category(value: float | str) -> str:
    """A value as the name of a category: `1` for 1.0."""
    return value if isinstance(value, str) else f"{value:g}"
