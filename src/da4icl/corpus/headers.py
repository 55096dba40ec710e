"""Guesses what a table's columns mean, and words the line for the config that a message offers.

A corpus's own `columns` or `ignore_labels` replace the study's, and the study's concern every corpus. So a line that
is offered is whole, and goes into the entry of the one corpus that needs it.
"""

import json
import re
from collections.abc import Mapping, Sequence, Set
from difflib import get_close_matches
from pathlib import Path

from da4icl.corpus.cells import any_table
from da4icl.corpus.files import clean_id
from da4icl.corpus.record import HIGHEST, id_key, number_or_none
from da4icl.settings import CorpusSettings
from da4icl.settings.study import USUAL, column_key

CellsByHeader = Mapping[str, Sequence[str]]
Headers = Mapping[str, str | None]  # by meaning; None where only the user can tell

# Headers that suggest a meaning, as `column_key` gives them.
LIKELY = {
    "label": r"group|grupo|class|status|condition|category|dx.*|diagn.*",
    "participant": r"(subject|subj|patient|person|participant|speaker)(id|no|number|code)?|ptid|pid|rid",
    "age": r"age(years|yrs|y|at(?!onset|death|diag|dx).+)|idade|edad|alter",
    "sex": r"sexo|sexe|geschlecht|genero|género",
    "mmse": r".*mmse.*|meem|mms",
    "education": r".*educ.*|edu|.*school.*|escolaridade?",
}
_RELATIVE = re.compile(r"father|mother|parent|spouse|partner|carer|caregiver|informant")
_WHOLE = re.compile(r"tot|sum|years|yrs")  # in the header that is meant, where several suggest one meaning
HIGHEST_SUBSCORE = 10  # of the MMSE
SAME_NAME = 0.8  # how alike two headers are, of which one is probably a slip for the other


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def in_entry(corpus: CorpusSettings, line: str) -> str:
    """A line for the config, with its place."""
    return f"`{line}` in the entry of '{corpus.name}' under `corpora`"


def named_columns(corpus: CorpusSettings) -> dict[str, str]:
    """By meaning, the headers that the config names for a corpus, be it in its entry or for the whole study."""
    return {meaning: header for meaning, header in corpus.columns if header}


def columns_line(corpus: CorpusSettings, headers: Headers) -> str:
    """The line that gives a corpus these headers and no others, with its place."""
    entries = []
    for meaning, header in headers.items():
        key = meaning if re.fullmatch(r"\w+", meaning) else quoted(meaning)
        entries.append(f"{key}: {quoted(header) if header else '...'}")
    return in_entry(corpus, f"columns: {{{', '.join(entries)}}}")


def further_column_line(corpus: CorpusSettings, meaning: str) -> str:
    """The line that keeps a corpus's columns and leaves room for the header of one more, with its place."""
    return columns_line(corpus, {**named_columns(corpus), meaning: None})


def _could_hold(meaning: str, cells: Sequence[str]) -> bool:
    """Whether the values suit the meaning. A subscore of the MMSE, or its date, has a header like the total's."""
    if meaning != "mmse":
        return True
    return any(HIGHEST_SUBSCORE < (number_or_none(cell.partition("/")[0]) or 0) <= HIGHEST["mmse"] for cell in cells)


def suggested_headers(meaning: str, table: CellsByHeader) -> list[str]:
    """The columns that may have a meaning, by their headers. Of several, only the user can tell which has it."""
    pattern = LIKELY.get(meaning)
    names = [name for name in table if pattern and re.fullmatch(pattern, column_key(name))]
    names = [name for name in names if _could_hold(meaning, table[name]) and not _RELATIVE.search(column_key(name))]
    return [name for name in names if _WHOLE.search(column_key(name))] or names


def _suggesting(meaning: str, table: CellsByHeader) -> str | None:
    """The one column that suggests a meaning."""
    names = suggested_headers(meaning, table)
    return names[0] if len(names) == 1 else None


def column_holding(values: Set[str], table: CellsByHeader, fewest: int = 2) -> str | None:
    """The column that has the most of these ids or labels, if any has `fewest`."""
    wanted = {id_key(clean_id(value)) for value in values}
    matches = {name: len(wanted & {id_key(clean_id(cell)) for cell in cells}) for name, cells in table.items()}
    return max((name for name in matches if matches[name] >= fewest), key=lambda name: matches[name], default=None)


def _likely_headers(table: CellsByHeader, meanings: Sequence[str], expected: Mapping[str, Set[str]]) -> Headers:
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


def advise_renaming(table: CellsByHeader, lacking: Sequence[str]) -> str:
    """The way out that needs no setting."""
    return _renaming(_likely_headers(table, lacking, {}))


def advise_naming(
    corpus: CorpusSettings,
    other_tables: Sequence[Path],
    expected: Mapping[str, Set[str]],
    table: CellsByHeader,
    lacking: Sequence[str],
) -> str:
    """The corpus's `columns` with the likely headers, and without those that none of its tables has."""
    likely = _likely_headers(table, lacking, expected)
    named = named_columns(corpus)
    elsewhere = {column_key(header) for path in other_tables for header in any_table(path, corpus.encoding)}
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
