"""What is known of a transcript's speaker besides the label: age, sex, MMSE, and the further columns of a table."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Measurements = dict[str, float | str]  # a number or a category, by the column's meaning; a missing one is absent


def measurements(row: Mapping[str, Any]) -> Measurements:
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
