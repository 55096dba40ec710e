"""What `init --cohort` finds in a corpus: its table, that table's columns, and the labels. Each is a guess to check."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from da4icl.config.study import Settings
from da4icl.corpus import layouts
from da4icl.corpus.audio.segment_files import is_segment_file
from da4icl.corpus.formats.media import MEDIA
from da4icl.corpus.formats.registry import CHAT, PLAIN, clean_id
from da4icl.corpus.labels import SOURCES
from da4icl.corpus.listing import files_under
from da4icl.corpus.measurements import measurements
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.record import Record
from da4icl.corpus.rows import transcript_rows
from da4icl.corpus.tables.headers import LIKELY, any_table
from da4icl.corpus.tables.reading import MISSING
from da4icl.corpus.tables.registry import TABLES
from da4icl.settings import AudioSettings, Columns, CorpusSettings, Label, label_key
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.settings.columns import USUAL, column_key

Table = Mapping[str, Sequence[str]]  # each column's cells, by its header
MOST_CLASSES = 10
LONGEST_LABEL = 40  # characters
AD, HC = Settings().labels
MCI = Label(name="MCI", text="Mild Cognitive Impairment")
# Further spellings of the classes that the default prompt is about.
KNOWN = {AD: r"ads|alzheimer.*|demented", MCI: r"mcis", HC: r"controls|healthy.*|hcs|nc|normal"}


@dataclass
class CohortGuess:
    """The settings that a cohort seems to need."""

    label_file: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)  # headers by meaning, where they are not the usual ones
    labels: dict[Label, int] = field(default_factory=dict)  # with their numbers of transcripts
    measured: list[str] = field(default_factory=list)  # such as age and mmse
    problems: int = 0
    audio: dict[str, str] | None = None  # where there are recordings without transcripts

    @property
    def is_about_dementia(self) -> bool:
        return not self.labels or any(label.text in (AD.text, MCI.text) for label in self.labels)


def _as_ids(names: Iterable[str]) -> set[str]:
    return {clean_id(name).casefold() for name in names}


def _usual_class(value: str) -> Label | None:
    """The class of the default prompt that a value spells, if any."""
    key = label_key(value)
    return next((label for label, more in KNOWN.items() if key in label.spellings or re.fullmatch(more, key)), None)


def _guess_columns(table: Table, ids: set[str] | None) -> dict[str, str]:
    """A header for each meaning that no usual name gives. `ids` are a folder's; with none, the table has the texts."""
    headers = {column_key(name): name for name in table}
    usual = {meaning: headers[key] for meaning, keys in USUAL.items() for key in keys if key in headers}
    guesses: dict[str, str] = {}

    def take(meaning: str, candidates: Iterable[str]) -> None:
        """Gives a meaning that has no column yet the first of these that is free."""
        free = [name for name in candidates if name not in (*usual.values(), *guesses.values())]
        if free and meaning not in (*usual, *guesses):
            guesses[meaning] = free[0]

    if ids is None:
        take("text", sorted(table, key=lambda name: -sum(map(len, table[name])))[:1])
        distinct = [name for name in table if len(set(table[name])) == len(table[name])]
        take("id", sorted(distinct, key=lambda name: not column_key(name).endswith("id")))
    else:
        matches = {name: len(ids & _as_ids(table[name])) for name in table}
        take("id", sorted(filter(matches.get, table), key=lambda name: -matches[name]))
    for meaning, pattern in LIKELY.items():
        take(meaning, (name for key, name in headers.items() if re.fullmatch(pattern, key)))
    # Under any header, a column of the usual classes' names. Digits could be any code.
    classes = {name: {_usual_class(cell) for cell in table[name] if not cell.isdecimal()} - {None} for name in table}
    take("label", (name for name in table if len(classes[name]) > 1))
    return guesses


def _find_table(folder: Path, ids: set[str]) -> Path | None:
    """A table of these ids: in the folder, or beside it and named after it."""
    neighbours = sorted(folder.absolute().parent.iterdir())
    beside = [path for path in neighbours if path.stem.casefold() == folder.name.casefold()]
    for path in (*sorted(folder.iterdir()), *beside):
        is_table = path.is_file() and path.suffix.lower() in TABLES and path.suffix.lower() != ".txt"
        if is_table and any(len(ids & _as_ids(cells)) > 1 for cells in any_table(path).values()):
            return path
    return None


def _class_folders(records: Sequence[Record]) -> list[str]:
    """Each record's folder, at the first level where their folders part."""
    chains = [Path(record.place).parent.parts for record in records]
    for level in zip(*chains, strict=False):
        if len(set(level)) > 1:
            return list(level)
    return [""] * len(records)


def _label_values(records: Sequence[Record], folders: Sequence[str]) -> list[str]:
    """Each record's label as it is written, or else its folder. It is empty where it is missing."""
    claimed = []
    for record in records:
        claims = (record.claims[source].value for source in SOURCES if source in record.claims)
        claimed.append(next(claims, ""))
    return ["" if value.casefold() in MISSING else value for value in (claimed if any(claimed) else folders)]


def _as_label(class_: Label | str, spellings: Sequence[str]) -> Label:
    """A usual class or any other, with an alias for each spelling that it lacks."""
    label = class_ if isinstance(class_, Label) else Label(name=spellings[0], text=spellings[0])
    if class_ == MCI:
        label = label.model_copy(update={"name": spellings[0]})
    aliases = {label_key(spelling): spelling for spelling in spellings if label_key(spelling) not in label.spellings}
    return label.model_copy(update={"aliases": (*label.aliases, *aliases.values())})


def _guess_labels(records: Sequence[Record]) -> dict[Label, int]:
    """The classes with their numbers of transcripts: AD and MCI first, and HC last."""
    folders = _class_folders(records)
    values = _label_values(records, folders)
    keys = {label_key(value) for value in values if value}
    if not 1 < len(keys) <= MOST_CLASSES or max(map(len, keys)) > LONGEST_LABEL:
        return {}
    # 0 and 1 are HC and AD only where there is no other code.
    is_coded = any(key.isdecimal() for key in keys) and keys != {"0", "1"}

    spellings: dict[Label | str, list[str]] = defaultdict(list)
    places = set()
    for value, folder in zip(values, folders, strict=True):
        if value:
            class_ = (None if is_coded else _usual_class(value)) or label_key(value)
            spellings[class_].append(value)
            if folder:
                places.add((class_, folder))
    counts = {class_: len(written) for class_, written in spellings.items()}
    if len(places) == len(dict(places)) == len({folder for _, folder in places}):  # a folder for each class
        for class_, folder in places:
            spellings[class_].append(folder)

    order: list[Label | str] = [AD, MCI, *sorted(class_ for class_ in spellings if isinstance(class_, str)), HC]
    labels = {_as_label(class_, spellings[class_]): counts[class_] for class_ in order if class_ in counts}
    return labels if len(labels) > 1 else {}


def _guess_audio(cohort: Path, files: Sequence[Path], layout: layouts.Layout | None) -> dict[str, str] | None:
    """The setting `audio`, if some recording has no transcript."""
    recorded = {clean_id(path.name) for path in files if path.suffix.lower() in MEDIA}
    segments = [path for path in files if path.stem in recorded and is_segment_file(path)]
    typed = {clean_id(path.name) for path in files if path.suffix.lower() in (CHAT, *PLAIN) and path not in segments}
    if recorded <= typed:
        return None
    audio = {"language": ANY_LANGUAGE if layout is layouts.TAUKADIAL else AudioSettings().language}
    # ADReSSo keeps its segments beside its folder of recordings.
    segments = segments or [path for path in files_under(cohort.parent / "segmentation") if path.stem in recorded]
    if segments:
        audio["segments"] = os.path.commonpath([path.parent for path in segments])
    return audio


def _guess_tables(cohort: Path, files: Sequence[Path], label_file: Path | None) -> CohortGuess:
    """The label file and the names of the columns."""
    guess = CohortGuess(label_file)
    if cohort.is_dir():
        people = (named.person.casefold() for path in files if (named := layouts.named(path.name)))
        ids = {*_as_ids(path.name for path in files), *people}
        if ids and not label_file:
            guess.label_file = _find_table(cohort, ids)
    else:
        table = any_table(cohort)
        guess.columns = _guess_columns(table, None)
        ids = _as_ids(table.get(guess.columns.get("id", "id"), ()))
    if guess.label_file is None:
        return guess
    table = any_table(guess.label_file)
    guess.columns = _guess_columns(table, ids) | guess.columns
    if label_file:
        return guess
    if guess.label_file.parent == cohort:  # a table in the folder is read unasked
        return CohortGuess(columns=guess.columns)
    has_labels = not {*map(column_key, table), *guess.columns}.isdisjoint(USUAL["label"])
    return guess if has_labels else CohortGuess()


def guess_cohort(cohort: Path, label_file: Path | None) -> CohortGuess:
    """Reads a table or a folder with the settings that it seems to need, and says what it found."""
    files = files_under(cohort) if cohort.is_dir() else []
    guess = _guess_tables(cohort, files, label_file)
    audio = _guess_audio(cohort, files, layouts.layout_of(files))
    corpus = CorpusSettings(
        name="cohort",
        path=str(cohort),
        label_file=str(guess.label_file) if guess.label_file else None,
        columns=Columns(**guess.columns),
        audio=AudioSettings.model_validate(audio) if audio else None,
    )
    records, findings = read_corpus(corpus, (AD, HC), needs_labels=False)
    if not records or any(record.recording for record in records):
        guess.audio = audio
    guess.labels = _guess_labels(records)
    guess.problems = len(findings.errors)
    known = {name for row in transcript_rows("", records, grouped=False) for name in measurements(row)}
    guess.measured = [name for name in ("age", "sex", "education", "mmse") if name in known]
    return guess
