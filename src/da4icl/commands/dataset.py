"""For `da4icl init --dataset`: a guess at the columns and classes of a table of plain texts."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from da4icl.config.study import MOST_LABELS
from da4icl.corpus.cells import cells_by_header, header_row, read_cells
from da4icl.corpus.headers import CellsByHeader
from da4icl.corpus.record import MISSING
from da4icl.errors import StudyError, some
from da4icl.settings import Label, label_key
from da4icl.settings.study import USUAL, column_key

# The headers that data sets give these columns, the best first. Where the classes have names, the model needs those.
HEADERS = {
    "text": (*USUAL["text"], "sentence", "content", "review", "tweet", "message", "sms", "question"),
    "label": ("labeltext", "labelname", *USUAL["label"], "labels", "class", "category", "target", "sentiment"),
}
POSITIVE = re.compile(r"\+?1|yes|true|pos(itive)?|spam")
NEGATIVE = re.compile(r"0|-1|no|false|neg(ative)?|neutral|none|other|normal|control|healthy|(not|non|no[-_]|un).+")
HIDDEN = "-1"  # on the hub, the label of a test set whose labels are secret


class DatasetGuess(NamedTuple):
    """The settings that a data set seems to need."""

    columns: dict[str, str]  # headers by meaning, where they are not the usual ones
    labels: dict[Label, int]  # with their numbers of texts


def positive_first(keys: Iterable[str]) -> list[str]:
    """Two classes by their `label_key`. Where neither is obviously the positive one, their order stays."""
    return sorted(keys, key=lambda key: (not POSITIVE.fullmatch(key), bool(NEGATIVE.fullmatch(key))))


def _table(path: Path) -> CellsByHeader:
    """A table's columns, from the row that has a header for the texts."""
    if not path.is_file():
        raise StudyError(f"{path}: no such file. Give a table with the columns text and label.")

    def is_header(cells: list[str]) -> bool:
        return any(column_key(cell) in HEADERS["text"] for cell in cells)

    rows = read_cells(path, is_header)
    return cells_by_header(rows[header_row(rows, is_header) or 0 :])


def _header(path: Path, table: CellsByHeader, meaning: str) -> str:
    headers = {column_key(header): header for header in table}
    if key := next((key for key in HEADERS[meaning] if key in headers), None):
        return headers[key]
    names = some((name[:40] for name in table), 30)
    raise StudyError(f"{path}: no column '{meaning}' among {names}. Rename the column that holds it.")


def _names_of_codes(path: Path, header: str) -> dict[str, str]:
    """The hub's Parquet files number the classes, and keep their names in the metadata."""
    metadata = pq.read_schema(path).metadata if path.suffix.lower() == ".parquet" else None
    features = json.loads((metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    names = features.get(header, {}).get("names", [])
    # A name that is a number could be taken for another class's code.
    return {} if any(map(str.isdecimal, names)) else {str(code): name for code, name in enumerate(names)}


def _labels(path: Path, header: str, cells: Iterable[str]) -> dict[Label, int]:
    """The classes in a column, with their numbers of texts. Of two, the positive one is first."""
    values = [cell for cell in cells if cell.casefold() not in MISSING]
    spellings = {label_key(value): value for value in reversed(values)}
    if not 1 < len(spellings) <= MOST_LABELS:
        raise StudyError(
            f"{path}: the column '{header}' has {len(spellings):,} different values, and a study needs from 2 to "
            f"{MOST_LABELS} classes. Put each text's class in that column."
        )
    counts = Counter(map(label_key, values))
    names = _names_of_codes(path, header)
    labels = {}
    for key in sorted(spellings):
        name = names.get(key, spellings[key])
        labels[label_key(name)] = Label(name=name, text=name, aliases=(key,) if key in names else ()), counts[key]
    # Where the names do not tell which of two classes is positive, the code 1 does.
    order = positive_first(reversed(labels) if names else labels) if len(labels) == 2 else list(labels)
    return dict(labels[key] for key in order)


def guess_dataset(train: Path, test: Path | None) -> DatasetGuess:
    """Reads a data set's columns and classes from its training table."""
    table = _table(train)
    headers = {meaning: _header(train, table, meaning) for meaning in HEADERS}
    labels = _labels(train, headers["label"], table[headers["label"]])
    if test and set(_table(test).get(headers["label"], ())) == {HIDDEN} and HIDDEN not in table[headers["label"]]:
        raise StudyError(f"{test}: every label is {HIDDEN}, so the labels are hidden. Give --test the validation set.")
    columns = {meaning: header for meaning, header in headers.items() if column_key(header) not in USUAL[meaning]}
    return DatasetGuess(columns, labels)
