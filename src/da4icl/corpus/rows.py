"""Transcripts as the rows of a table."""

import json
from collections.abc import Sequence
from typing import Any

from da4icl.corpus.overlap import Entry, groups
from da4icl.corpus.record import Record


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
        for row, group in zip(rows, groups(list(map(Entry.of, rows))), strict=True):
            row["group"] = group
    return rows
