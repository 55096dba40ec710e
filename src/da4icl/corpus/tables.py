"""Finds a table's header and columns, and gives its rows by what the columns mean."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.record import Claim, Record, clean_id, clean_sex, number_or_none
from da4icl.corpus.sheets import HEADER_WITHIN, read_cells
from da4icl.errors import some
from da4icl.settings import Columns

# Each meaning's usual names, the most telling first.
USUAL: dict[str, Sequence[str]] = {
    "id": ("id", "adressfname", "filename", "file"),
    "text": ("text", "transcript"),
    "label": ("label", "dx", "diagnosis"),
    "participant": ("participant", "participantid"),
    "visit": ("visit",),
    "age": ("age",),
    "sex": ("sex", "gender"),
    "mmse": ("mmse",),
}
MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "#name?", "#value!", "#ref!"}


class Row(NamedTuple):
    place: str
    cells: dict[str, str]  # by meaning

    def get(self, meaning: str) -> str:
        value = self.cells.get(meaning, "")
        return "" if value.casefold() in MISSING else value

    @property
    def id(self) -> str:
        return clean_id(self.cells["id"])


class Table(NamedTuple):
    path: Path
    meanings: set[str]
    columns: set[str]  # the keys of the columns that have them
    rows: list[Row]
    bad_rows: list[str]  # a message each


class NoHeader(Unreadable):
    pass


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def column_names(columns: Columns) -> dict[str, Sequence[str]]:
    """A name from the config comes first; the usual ones still serve the corpus's other tables."""
    return {
        meaning: (own, *USUAL[meaning]) if (own := getattr(columns, meaning)) else USUAL[meaning] for meaning in USUAL
    }


def read_table(path: Path, names: Mapping[str, Sequence[str]], findings: Findings, needed: Sequence[str] = ()) -> Table:
    """Its header is the first row that has an id column and another."""
    id_keys = set(map(column_key, names["id"]))

    def is_header(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(column_key(cell) in id_keys for cell in cells)

    rows = read_cells(path, is_header, findings)
    start = next((n for n, (_, cells) in enumerate(rows[:HEADER_WITHIN]) if is_header(cells)), None)
    if start is None:
        raise NoHeader(
            f"{path}: found no header with the column '{names['id'][0]}' and another. "
            "Add one, or give your own names with `columns`, as in {id: Subject, text: Speech}."
        )
    line, header = rows[start]
    keys = list(map(column_key, header))
    found = {m: key for m in names if (key := next((k for k in map(column_key, names[m]) if k in keys), None))}
    problems = [
        f"{path}:{line}: two columns are named '{key}'. Rename one." for key in found.values() if keys.count(key) > 1
    ] + [
        f"{path}:{line}: no column '{names[meaning][0]}' among {some(filter(None, header), 12)}. "
        f"Use another file, or name the column with `columns: {{{meaning}: ...}}`."
        for meaning in needed
        if meaning not in found
    ]
    if problems:
        raise Unreadable(*problems)

    table = Table(path, set(found), set(found.values()), [], [])
    width = max(n for n, name in enumerate(header, 1) if name)
    for line, cells in rows[start + 1 :]:
        padded = cells + [""] * width
        row = Row(f"{path}:{line}", {meaning: padded[keys.index(key)] for meaning, key in found.items()})
        if any(re.search(r"\n.*\t", cell) for cell in cells):
            table.bad_rows.append(f"{row.place}: a quotation mark joins several rows into one cell. Remove it.")
        elif any(cells[width:]):
            table.bad_rows.append(f"{row.place}: more cells than the header has. Put text with delimiters in quotes.")
        elif not row.id:
            table.bad_rows.append(f"{row.place}: the row has no id. Give it one, or remove it.")
        else:
            table.rows.append(row)
    return table


def describe(record: Record, row: Row, label_source: str, findings: Findings) -> None:
    """Adds what a row says of a transcript."""
    if label := row.get("label"):
        record.claims[label_source] = Claim(label, row.place)
    if participant := row.get("participant"):
        record.participant, record.named_participant = participant, True
    record.visit = row.get("visit") or record.visit
    record.sex = clean_sex(row.get("sex")) or record.sex
    for meaning in ("age", "mmse"):
        if value := row.get(meaning):
            if (number := number_or_none(value)) is None:
                findings.warnings.append(f"{row.place}: {meaning} '{value}' is not a number, and counts as missing.")
            setattr(record, meaning, number)
