"""What to tell someone whose table lacks a column: which of its own is probably meant, and how to say so."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from da4icl.corpus.formats.registry import clean_id
from da4icl.corpus.hints import Headers, columns_line, named_columns
from da4icl.corpus.record import HIGHEST, id_key, number_or_none
from da4icl.corpus.tables.cells import HEADER_WITHIN, HIDDEN, STRUCK_OUT, Rows
from da4icl.corpus.tables.registry import read_cells
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.settings import CorpusSettings
from da4icl.settings.columns import USUAL, column_key

Cells = Mapping[str, Sequence[str]]  # a table's, by their column's header
Advice = Callable[[Cells, Sequence[str]], str]  # from a table and the meanings that it lacks, to the way out

# Headers that suggest a meaning, as `column_key` gives them.
LIKELY = {
    "label": r"group|grupo|class|status|condition|category|dx.*|diagn.*",
    "participant": r"(subject|subj|patient|person|participant|speaker)(id|no|number|code)?|ptid|pid|rid",
    "age": r"age(years|yrs|y|at(?!onset|death|diag|dx).+)|idade|edad|alter",
    "sex": r"sexo|sexe|geschlecht|genero|género",
    "mmse": r".*mmse.*|meem|mms",
    "education": r".*educ.*|edu|.*school.*|escolaridade?",
}
_VISIT = re.compile(r"(session|wave|timepoint|visit)(id|no|number|code)?|viscode|redcapeventname")
# A header such as MRN, study_id, StudyID, NHS number or name; but not amyloid.
_NAMES_SOMEONE = re.compile(r".*(?:[a-z]I[Dd]|(?i:(?<![a-z])(?:id|mrn|number|nr)))|(?i:(?:full|patient)?[ _]?name)")
MOST_VISITS = 4  # on average; a column with fewer values than that allows is one of sites or raters
_RELATIVE = re.compile(r"father|mother|parent|spouse|partner|carer|caregiver|informant")
_WHOLE = re.compile(r"tot|sum|years|yrs")  # in the header that is meant, where several suggest one meaning
HIGHEST_SUBSCORE = 10  # of the MMSE
SAME_NAME = 0.8  # how alike two headers are, of which one is probably a slip for the other


def from_widest_row(rows: Rows) -> Rows:
    """The rows from the widest of the first ones on, which is taken for the header.

    pandas and R leave the first header empty, so the first cell counts in any case.
    """
    widths = [sum(map(bool, cells[1:])) for _, cells in rows[:HEADER_WITHIN]]
    return rows[widths.index(max(widths)) :] if widths else []


def cells_by_header(rows: Rows) -> dict[str, list[str]]:
    """Each column's cells, in rows that begin with their header."""
    if not rows:
        return {}
    header, *body = (cells for _, cells in rows)
    return {name: [cells[n] if n < len(cells) else "" for cells in body] for n, name in enumerate(header) if name}


def any_table(path: Path, encoding: str = "auto") -> dict[str, list[str]]:
    """A file's columns, whatever their names. It is empty if the file is no table; `check` says why."""
    with suppress(StudyError, ValueError):
        rows = read_cells(path, lambda cells: sum(map(bool, cells)) > 1, Findings(), encoding)
        rows = [(line, cells) for line, cells in rows if HIDDEN not in cells and STRUCK_OUT not in cells]
        return cells_by_header(from_widest_row(rows))
    return {}


def _could_hold(meaning: str, cells: Sequence[str]) -> bool:
    """Whether the values suit the meaning. A subscore of the MMSE, or its date, has a header like the total's."""
    if meaning != "mmse":
        return True
    return any(HIGHEST_SUBSCORE < (number_or_none(cell.partition("/")[0]) or 0) <= HIGHEST["mmse"] for cell in cells)


def suggested_headers(meaning: str, table: Cells) -> list[str]:
    """The columns that may have a meaning, by their headers. Of several, only the user can tell which has it."""
    pattern = LIKELY.get(meaning)
    names = [name for name in table if pattern and re.fullmatch(pattern, column_key(name))]
    names = [name for name in names if _could_hold(meaning, table[name]) and not _RELATIVE.search(column_key(name))]
    return [name for name in names if _WHOLE.search(column_key(name))] or names


def _suggesting(meaning: str, table: Cells) -> str | None:
    """The one column that suggests a meaning."""
    names = suggested_headers(meaning, table)
    return names[0] if len(names) == 1 else None


def repeats_column(table: Cells) -> tuple[str, str] | None:
    """The meaning and the header of a column of people that has someone twice, or of a column of several visits."""
    values = {name: list(filter(None, cells)) for name, cells in table.items()}
    people = suggested_headers("participant", table)
    for name in people:
        if 2 < len(set(values[name])) < len(values[name]):  # two values are a role, or yes and no
            return "participant", name
    if any(len(set(values[name])) == len(table[name]) for name in people):
        return None
    for name in filter(_NAMES_SOMEONE.fullmatch, table):
        distinct = len(set(values[name]))
        if max(len(values[name]) / MOST_VISITS, MOST_VISITS) <= distinct <= 0.9 * len(values[name]):
            return "participant", name
    visits = [name for name in table if _VISIT.fullmatch(column_key(name)) and len(set(values[name])) > 1]
    return ("visit", visits[0]) if visits else None


def column_holding(values: Set[str], table: Cells, fewest: int = 2) -> str | None:
    """The column that has the most of these ids or labels, if any has `fewest`."""
    wanted = {id_key(clean_id(value)) for value in values}
    matches = {name: len(wanted & {id_key(clean_id(cell)) for cell in cells}) for name, cells in table.items()}
    return max((name for name in matches if matches[name] >= fewest), key=lambda name: matches[name], default=None)


def _likely_headers(table: Cells, meanings: Sequence[str], expected: Mapping[str, Set[str]]) -> Headers:
    """The column that probably has each meaning: by the values `expected` in it, or else by its looks or its header."""

    def is_no_id(name: str) -> tuple[bool, bool]:
        has_repeats = len(set(table[name])) < len(table[name])
        return has_repeats, not column_key(name).endswith("id")

    text = max(table, key=lambda name: sum(map(len, table[name])))
    may_be_ids = [name for name in table if name != text or not ("text" in meanings or " " in "".join(table[name]))]
    by_looks = {"text": text, "id": min(may_be_ids, key=is_no_id, default=None)}
    return {
        meaning: column_holding(expected.get(meaning, set()), table)
        or by_looks.get(meaning)
        or _suggesting(meaning, table)
        for meaning in meanings
    }


def _renaming(likely: Headers) -> str:
    steps = [
        f"its column '{header}' to `{meaning}`" if header else f"the column with each {meaning} to `{meaning}`"
        for meaning, header in likely.items()
    ]
    return f"Rename {' and '.join(steps)}."


def advise_renaming(table: Cells, lacking: Sequence[str]) -> str:
    """The way out that needs no setting."""
    return _renaming(_likely_headers(table, lacking, {}))


def _keys_in(paths: Iterable[Path], encoding: str) -> set[str]:
    return {column_key(header) for path in paths for header in any_table(path, encoding)}


def advise_naming(
    corpus: CorpusSettings,
    other_tables: Sequence[Path],
    expected: Mapping[str, Set[str]],
    table: Cells,
    lacking: Sequence[str],
) -> str:
    """The corpus's `columns` with the likely headers, and without those that none of its tables has."""
    likely = _likely_headers(table, lacking, expected)
    named = named_columns(corpus)
    elsewhere = _keys_in(other_tables, corpus.encoding)
    if any(column_key(named[meaning]) in elsewhere for meaning in likely if meaning in named):
        return f"`columns` has room for one name, which another table here needs. {_renaming(likely)}"
    present = elsewhere | set(map(column_key, table))
    kept = {meaning: header for meaning, header in named.items() if meaning in likely or column_key(header) in present}
    return f"Name yours, as with {columns_line(corpus, {**kept, **likely})}."


def advise_correcting(corpus: CorpusSettings, tables: Sequence[Path], absent: Sequence[str]) -> str:
    """The corpus's `columns`, where each meaning whose header is `absent` has a likely one, or else is gone."""
    named = named_columns(corpus)
    taken = {column_key(header) for header in (*named.values(), *(name for names in USUAL.values() for name in names))}
    cells = {name: column for path in tables for name, column in any_table(path, corpus.encoding).items()}
    present = {column_key(name): name for name in cells}
    free = {key: name for key, name in present.items() if key not in taken}
    corrected = {}
    for meaning, header in named.items():
        if meaning not in absent:
            corrected[meaning] = header
        elif near := get_close_matches(column_key(header), free, n=1, cutoff=SAME_NAME):
            corrected[meaning] = free[near[0]]
        elif any(name in present for name in USUAL.get(meaning, ())):
            continue  # which is read without being named
        elif suggesting := _suggesting(meaning, {name: cells[name] for name in free.values()}):
            corrected[meaning] = suggesting
    return f"Name only columns that it has, as with {columns_line(corpus, corrected)}."
