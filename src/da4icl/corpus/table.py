"""Finds a table's header and columns, and gives its rows by what the columns mean."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.cells import (
    UNUSABLE,
    BadTable,
    Lines,
    cells_by_header,
    from_widest_row,
    header_row,
    read_cells,
    read_records,
)
from da4icl.corpus.files import TYPED_TABLES
from da4icl.corpus.headers import CellsByHeader, advise_renaming
from da4icl.corpus.record import Row, clean_sex, id_key
from da4icl.errors import some
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import Reading
from da4icl.settings.study import column_key

_ROW_WITHIN_CELL = re.compile(r"\n[^\n\t:]*\t")  # a further line with a tab, which follows no speaker's label
# What a spreadsheet makes of a long number, as it shows it and as it then stores it; and of an id such as 1-2.
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d+|(?=\d{12})\d+0{6}", re.IGNORECASE)
_DATE = re.compile(r"\d\d?[-. ]+(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)|\d{4}-\d\d-\d\d 00:00:00")

ColumnNames = Mapping[str, Sequence[str]]  # for each meaning, the names that its column may have, the best first
Advice = Callable[[CellsByHeader, Sequence[str]], str]  # from a table and the meanings that it lacks, to the way out


class Table(NamedTuple):
    """A table's rows, and what its columns mean."""

    path: Path
    meanings: set[str]
    columns: set[str]  # the keys of the columns that have them
    rows: list[Row]
    bad_rows: list[str | Case]  # a message each


class NoHeader(Unreadable):
    """A file has no row that names an id column and another, so it may be no table at all."""


def _cell_at(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _no_header(path: Path, rows: Lines, names: ColumnNames, needed: Sequence[str], advise: Advice) -> NoHeader:
    """The error, which takes the widest of the first rows for a header with other names."""
    message = f"{path}: found no header with the column '{names[needed[0]][0]}' and another."
    columns = cells_by_header(from_widest_row(rows))
    if len(columns) < 2 or "label" not in names:  # only a corpus's tables are guessed at
        return NoHeader(f"{message} Add one.")
    keys = set(map(column_key, columns))
    lacking = [meaning for meaning in dict.fromkeys(needed) if keys.isdisjoint(map(column_key, names[meaning]))]
    advice = advise(columns, lacking)
    return NoHeader(f"{message} Its columns are {some((name[:40] for name in columns), 30)}. {advice}")


def _find_columns(path: Path, rows: Lines, names: ColumnNames, needed: Sequence[str], advise: Advice) -> dict[str, int]:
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
        raise BadTable(*problems)
    return columns


def _refuse_second_header(path: Path, rows: Lines, start: int, names: ColumnNames) -> None:
    """Refuses a header of two rows, in which a name such as MMSE stands over several columns."""
    line, header = rows[start]
    above = rows[start - 1][1] if start else []
    below = rows[start + 1][1] if start + 1 < len(rows) else []
    keys = list(map(column_key, header))
    keys_by_meaning = [set(map(column_key, headers)) for headers in names.values()]
    lacking = {key for of_meaning in keys_by_meaning if of_meaning.isdisjoint(keys) for key in of_meaning}
    has_names_above = any(column_key(cell) in lacking for cell in above[1:])
    id_column = next(keys.index(key) for key in map(column_key, names["id"]) if key in keys)
    is_no_person = _cell_at(below, id_column) in ("", header[id_column])
    has_names_below = is_no_person and any(cell and not _cell_at(header, n) for n, cell in enumerate(below))
    if has_names_above or has_names_below:
        raise BadTable(
            f"{path}:{line}: the header has two rows, as where a name is merged over several columns. "
            "Give each column its whole name in one row, such as `mmse` for the total score."
        )


def _without_further_headers(body: Lines, header: list[str], id_column: int) -> Lines:
    """Qualtrics writes the questions and their import ids under the header, and joined files repeat the header."""
    for count, (_, cells) in enumerate(body[:2], 1):
        if cells[0].startswith('{"ImportId"'):
            body = body[count:]
            break
    key = column_key(header[id_column])
    return [(line, cells) for line, cells in body if column_key(_cell_at(cells, id_column)) != key]


def _refuse_changed_ids(rows: Sequence[Row]) -> None:
    """Refuses ids that a spreadsheet changed beyond repair. Rounding makes one person of several."""
    for row in rows:
        for meaning in ("id", "participant"):
            value = row.get(meaning)
            if _ROUNDED.fullmatch(value) or _DATE.fullmatch(value):
                change = "rounded" if _ROUNDED.fullmatch(value) else "turned into a date"
                raise BadTable(
                    f"{row.place}: the {meaning} '{value}' was {change} by a spreadsheet. Export the table again from "
                    "its source, and store that column as text."
                )


def read_table(
    path: Path,
    names: ColumnNames,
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

    rows = read_cells(path, is_header, encoding)
    start = header_row(rows, is_header)
    if start is None:
        raise _no_header(path, rows, names, ("id", *needed), advise)
    _refuse_second_header(path, rows, start, names)
    columns = _find_columns(path, rows[start:], names, needed, advise)
    (_, header), *body = rows[start:]
    body = _without_further_headers(body, header, columns["id"])
    table = _table_of(path, header, body, columns, has_quotes=path.suffix.lower() not in TYPED_TABLES)
    _refuse_changed_ids(table.rows)
    return table


def read_data_set(path: Path, names: ColumnNames, encoding: str, advise: Advice = advise_renaming) -> Table:
    """A table of plain texts. Without an id column, its rows are numbered from 0, as a DataFrame's are."""
    text_keys = set(map(column_key, names["text"]))

    def is_header(cells: list[str]) -> bool:
        return not text_keys.isdisjoint(map(column_key, cells))

    rows = read_records(path, is_header, encoding)
    start = header_row(rows, is_header)
    if start is None:
        raise _no_header(path, rows, names, ["text"], advise)
    columns = _find_columns(path, rows[start:], names, ["text"], advise)
    (_, header), *body = rows[start:]
    # Where tabs part no cells, a text may well hold line breaks and tabs.
    return _table_of(path, header, body, columns, has_quotes=path.suffix.lower() not in (*TYPED_TABLES, ".csv"))


def _table_of(path: Path, header: list[str], body: Lines, columns: Mapping[str, int], has_quotes: bool) -> Table:
    table = Table(path, set(columns), {column_key(header[column]) for column in columns.values()}, [], [])
    width = max(number for number, name in enumerate(header, 1) if name)
    for number, (line, cells) in enumerate(body):
        if cells == header and len(header) > 1:  # joined files repeat it
            continue
        by_meaning = {meaning: _cell_at(cells, column) for meaning, column in columns.items()}
        row = Row(f"{path}:{line}", {"id": str(number)} | by_meaning)
        if unusable := next((cell for cell in row.cells.values() if cell in UNUSABLE), None):
            table.bad_rows.append(Case(f"{{cases}}: {UNUSABLE[unusable]}", row.place))
        elif has_quotes and any(map(_ROW_WITHIN_CELL.search, cells)):
            table.bad_rows.append(f"{row.place}: a quotation mark joins several rows into one cell. Remove it.")
        elif any(cells[width:]):
            table.bad_rows.append(f"{row.place}: more cells than the header has. Put text with delimiters in quotes.")
        elif not row.id:
            table.bad_rows.append(f"{row.place}: the row has no id. Give it one, or remove it.")
        else:
            table.rows.append(row)
    return table


def _comparable(meaning: str, value: str) -> tuple[str, str]:
    """A value's kind, and its form for comparing. One table may give a sex as a code, and another as a word."""
    if meaning == "sex":
        return "sex as a code" if value.isdecimal() else meaning, clean_sex(value) or ""
    return meaning, id_key(value.replace(",", "."))


def check_agreement(rows: Sequence[Row], findings: Findings) -> None:
    """Refuses rows about one transcript that disagree, as where an export has one for each visit."""
    first_seen: dict[str, tuple[str, Row]] = {}
    for row in rows:
        disputed: dict[str, list[str]] = defaultdict(list)  # the meanings, by the earlier row's place
        for meaning in row.cells:
            if meaning not in ("id", "text", "label") and row.get(meaning):
                kind, value = _comparable(meaning, row.get(meaning))
                earlier_value, earlier = first_seen.setdefault(kind, (value, row))
                if value != earlier_value:
                    disputed[earlier.place].append(meaning)
        for place, meanings in disputed.items():
            findings.error(
                f"{row.place}: duplicate id '{row.id}', whose rows disagree on {' and '.join(meanings)}; the other "
                f"is at {place}. Keep only the row of the transcript's visit, or correct one."
            )


def read_speakers(reading: Reading, findings: Findings) -> dict[str, str]:
    """`speaker_file`: each transcript's participant, by the `id_key` of its id.

    The file's problems stop a run even under `skip_unreadable`, since they concern every transcript.
    """
    if not reading.speaker_file:
        return {}
    path = Path(reading.speaker_file).expanduser()
    names = {"id": reading.columns.names()["id"], "speaker": ["speaker"]}
    try:
        table = read_table(path, names, encoding=reading.encoding)
    except Unreadable as error:
        findings.error(*error.messages)
        return {}
    findings.error(*table.bad_rows)
    if "speaker" not in table.meanings:
        findings.error(f"{path}: no column 'speaker'. Give it the columns `id` and `speaker`.")
    speakers: dict[str, str] = {}
    for row in table.rows:
        speaker = row.get("speaker")
        if speaker and speakers.setdefault(id_key(row.id), speaker) != speaker:
            findings.error(f"{row.place}: '{row.id}' has two speakers. Remove one row.")
    return speakers
