"""One transcript, as its readers fill it in, and a table's row about one."""

import re
from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.files import clean_id
from da4icl.delivery import Delivery
from da4icl.delivery import Spans as Spans
from da4icl.findings import Case, Findings
from da4icl.settings import label_key

HIGHEST = {"age": 120, "mmse": 30, "education": 40}  # the greatest value that each can have
MODEL_WRITTEN = "model-written and model-labelled"
TEXT, RECORDING, CORRECTION = "text", "recording", "correction"  # what a transcript was read from

MISSING = {"", *"na n/a nan null <na> . - ? #n/a #name? #value! #ref! #null! #div/0! #num!".split()}
MISSING |= {"unk", "nask", "asku", "navu"}  # those of REDCap's codes that are unlike a word or initials
_QUOTE_BEFORE_FORMULA = re.compile(r"^'(?=\s*[=+@-])")


class Cell(NamedTuple):
    """A value as it is written, and where."""

    value: str
    place: str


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


@dataclass(frozen=True)
class Recording:
    """A sound file, and which part of it is the participant's."""

    path: Path
    checksum: str
    seconds: float
    channel: int | None = None
    spans: Spans | None = None  # when the participant speaks, if that is known
    others: Spans = ()  # and when anyone else does


@dataclass
class Record:
    """A transcript, and all that is known of it."""

    id: str
    place: str  # the file, and the line where there is one
    text: str = ""
    given_labels: dict[str, Cell] = field(default_factory=dict)  # by source: label_file, column, folder or group
    label: str | None = None
    participant: str | None = None
    named_participant: bool = False  # from a participant column, and so the same person in every corpus
    visit: str | None = None
    age: float | None = None
    sex: str | None = None
    mmse: float | None = None
    synthetic: bool = False
    read_from: str = TEXT
    recording: Recording | None = None  # until it is transcribed, `text` is a stand-in
    rows: list[Row] = field(default_factory=list)  # those of tables that describe it
    further: dict[str, float | str] = field(default_factory=dict)  # other columns, as numbers or categories
    delivery: Delivery = field(default_factory=Delivery)
    warnings: list[str] = field(default_factory=list)  # from reading it, for its row in the output of predict

    @property
    def waits(self) -> bool:
        """Whether it waits for its recording to be transcribed."""
        return self.recording is not None and self.text == self.recording.checksum

    def add_row(self, row: Row, label_source: str) -> None:
        """Takes what a table's row says of the transcript. Its numbers are read later, a whole column at a time."""
        self.rows.append(row)
        if label := row.get("label"):
            self.given_labels[label_source] = Cell(label, row.place)
        if participant := row.get("participant"):
            self.participant = participant
            self.named_participant = True
        self.visit = row.get("visit") or self.visit
        self.sex = clean_sex(row.get("sex")) or self.sex


def id_key(id_: str) -> str:
    """The form in which ids are alike that a spreadsheet or a typist would not keep apart: 007, '007, 7 and 7.0."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", label_key(id_).strip("=\"'"))


def number_or_none(value: str) -> float | None:
    """The number in a cell such as 71, 71.5 or 71,5."""
    return float(value.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", value) else None


def within_range(meaning: str, number: float | None, value: str, place: str, findings: Findings) -> float | None:
    """The number if that meaning can have it; or else None, with a warning that quotes `value`.

    Statistics packages write a missing value as 999, 88 or -4.
    """
    if number is not None and 0 <= number <= HIGHEST[meaning]:
        return number
    template = f"{meaning} is not a number from 0 to {HIGHEST[meaning]}, and counts as missing, in {{cases}}."
    findings.warn(Case(template, place, f"'{value[:40]}'"))
    return None


def clean_sex(value: str) -> str | None:
    """`male` for M, and `female` for F. Codes such as 0 and 1 differ between corpora, so they stay as they are."""
    value = value.casefold()
    if re.fullmatch(r"-\d+|[7-9]+", value):  # a code for a missing value
        return None
    return {"m": "male", "f": "female"}.get(value, value) or None
