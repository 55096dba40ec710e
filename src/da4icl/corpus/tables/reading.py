"""Finds a table's header and columns, and gives its rows by what the columns mean."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.formats.registry import clean_id
from da4icl.corpus.problems import Findings, OneOf, Unreadable
from da4icl.corpus.record import OWN_FIELDS, Claim, Record, clean_sex, number_or_none, within_range
from da4icl.corpus.tables.cells import HEADER_WITHIN, Rows
from da4icl.corpus.tables.headers import Advice, advise_renaming, cells_by_header, from_widest_row
from da4icl.corpus.tables.registry import WITHOUT_QUOTES, read_cells
from da4icl.errors import some
from da4icl.settings import Columns, label_key
from da4icl.settings.columns import column_key

MISSING = {"", *"na n/a nan null <na> . - ? #n/a #name? #value! #ref! #null! #div/0! #num!".split()}

_QUOTE_BEFORE_FORMULA = re.compile(r"^'(?=\s*[=+@-])")
_ROW_WITHIN_CELL = re.compile(r"\n[^\n\t:]*\t")  # a further line with a tab, which follows no speaker's label

ColumnNames = Mapping[str, Sequence[str]]  # for each meaning, the names that its column may have, the best first


class Row(NamedTuple):
    """A row of a table, with its file and line as `place`."""

    place: str
    cells: dict[str, str]  # by meaning
    labels: Set[str] = frozenset()  # the spellings of the labels, which are never taken for a missing value

    def get(self, meaning: str) -> str:
        """The cell with that meaning. It is empty if the table has no such column, or the value is missing."""
        value = self.cells.get(meaning, "")
        is_label = meaning == "label" and label_key(value) in self.labels
        return "" if value.casefold() in MISSING and not is_label else value

    def as_exported(self) -> "Row":
        """The row without the quotes that keep a spreadsheet from taking our own CSV files' cells for formulas."""
        return self._replace(cells={key: _QUOTE_BEFORE_FORMULA.sub("", cell) for key, cell in self.cells.items()})

    @property
    def id(self) -> str:
        return clean_id(self.cells["id"])


class Table(NamedTuple):
    """A table's rows, and what its columns mean."""

    path: Path
    meanings: set[str]
    columns: set[str]  # the keys of the columns that have them
    rows: list[Row]
    bad_rows: list[str]  # a message each


class NoHeader(Unreadable):
    """A file has no row that names an id column and another, so it may be no table at all."""


def column_names(columns: Columns) -> dict[str, Sequence[str]]:
    """For each meaning, the names that its column may have."""
    return columns.names()


def _cell_at(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _no_header(path: Path, rows: Rows, names: ColumnNames, needed: Sequence[str], advise: Advice) -> NoHeader:
    """The error, which takes the widest of the first rows for a header with other names."""
    message = f"{path}: found no header with the column '{names['id'][0]}' and another."
    columns = cells_by_header(from_widest_row(rows))
    if len(columns) < 2 or "label" not in names:  # only a corpus's tables are guessed at
        return NoHeader(f"{message} Add one.")
    keys = set(map(column_key, columns))
    lacking = [meaning for meaning in ("id", *needed) if keys.isdisjoint(map(column_key, names[meaning]))]
    advice = advise(columns, lacking)
    return NoHeader(f"{message} Its columns are {some((name[:40] for name in columns), 30)}. {advice}")


def _find_columns(path: Path, rows: Rows, names: ColumnNames, needed: Sequence[str], advise: Advice) -> dict[str, int]:
    """The number of each meaning's column, in rows that begin with their header."""
    line, header = rows[0]
    keys = list(map(column_key, header))
    columns = {}
    problems = []
    for meaning in names:
        if key := next((key for key in map(column_key, names[meaning]) if key in keys), None):
            columns[meaning] = keys.index(key)
            if keys.count(key) > 1:
                problems.append(f"{path}:{line}: two columns are named '{key}'. Rename one.")
    if lacking := [meaning for meaning in needed if meaning not in columns]:
        headers = list(filter(None, header))
        advice = advise(cells_by_header(rows), lacking)
        sought = names[lacking[0]][0]
        problems.append(f"{path}:{line}: no column '{sought}' among {some(headers, 30)}. {advice} Or use another file.")
    if problems:
        raise Unreadable(*problems)
    return columns


def _without_further_headers(body: Rows, header: list[str], id_column: int) -> Rows:
    """Qualtrics writes the questions and their import ids under the header, and joined files repeat the header."""
    for count, (_, cells) in enumerate(body[:2], 1):
        if cells[0].startswith('{"ImportId"'):
            body = body[count:]
            break
    id_key = column_key(header[id_column])
    return [(line, cells) for line, cells in body if column_key(_cell_at(cells, id_column)) != id_key]


def read_table(
    path: Path,
    names: ColumnNames,
    findings: Findings,
    needed: Sequence[str] = (),
    encoding: str = "auto",
    advise: Advice = advise_renaming,
) -> Table:
    """A table in any format. Its header is the first row that has an id column and another.

    `names` has the names that each meaning's column may have. A table that lacks a `needed` meaning is refused,
    with the way out that `advise` gives.
    """
    id_keys = set(map(column_key, names["id"]))

    def is_header(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(column_key(cell) in id_keys for cell in cells)

    rows = read_cells(path, is_header, findings, encoding)
    start = next((number for number, (_, cells) in enumerate(rows[:HEADER_WITHIN]) if is_header(cells)), None)
    if start is None:
        raise _no_header(path, rows, names, needed, advise)
    columns = _find_columns(path, rows[start:], names, needed, advise)
    (_, header), *body = rows[start:]

    table = Table(path, set(columns), {column_key(header[column]) for column in columns.values()}, [], [])
    width = max(number for number, name in enumerate(header, 1) if name)
    has_quotes = path.suffix.lower() not in WITHOUT_QUOTES
    for line, cells in _without_further_headers(body, header, columns["id"]):
        row = Row(f"{path}:{line}", {meaning: _cell_at(cells, column) for meaning, column in columns.items()})
        if has_quotes and any(map(_ROW_WITHIN_CELL.search, cells)):
            table.bad_rows.append(f"{row.place}: a quotation mark joins several rows into one cell. Remove it.")
        elif any(cells[width:]):
            table.bad_rows.append(f"{row.place}: more cells than the header has. Put text with delimiters in quotes.")
        elif not row.id:
            table.bad_rows.append(f"{row.place}: the row has no id. Give it one, or remove it.")
        else:
            table.rows.append(row)
    return table


def describe(record: Record, row: Row, label_source: str, findings: Findings) -> None:
    """Adds what a row says of a transcript to its record."""
    if label := row.get("label"):
        record.claims[label_source] = Claim(label, row.place)
    if participant := row.get("participant"):
        record.participant = participant
        record.named_participant = True
    record.visit = row.get("visit") or record.visit
    record.sex = clean_sex(row.get("sex")) or record.sex
    if age := row.get("age"):
        record.age = within_range("age", number_or_none(age), age, row.place, findings)
    if mmse := row.get("mmse"):
        record.mmse = within_range("mmse", number_or_none(mmse), mmse, row.place, findings)
    for meaning in row.cells:
        if meaning not in OWN_FIELDS and row.get(meaning):
            record.written[meaning] = Claim(row.get(meaning), row.place)


def _meanings_that_differ(rows: Sequence[Row]) -> list[str]:
    values: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for meaning in row.cells:
            if meaning not in ("id", "text", "label"):
                values[meaning].add(label_key(row.get(meaning)))
    return [meaning for meaning in values if len(values[meaning] - {""}) > 1]


def check_agreement(rows: Sequence[Row], findings: Findings) -> None:
    """Warns where the rows of one id differ. An export may have one for each visit, not only the transcript's."""
    rows_by_id = defaultdict(list)
    for row in rows:
        rows_by_id[row.id].append(row)
    kind = "The rows of one id disagree, and the last value was used: {cases}. Keep the row of the transcript's visit."
    for id_, visits in rows_by_id.items():
        if meanings := _meanings_that_differ(visits):
            file, _, _ = rows[0].place.rpartition(":")
            columns = " and ".join(meanings).replace("mmse", "MMSE")
            findings.warnings.append(OneOf(kind, f"{id_} in {file}, on {columns}"))
