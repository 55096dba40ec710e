"""For `da4icl init --cohort`: a guess at a cohort's labels, columns and recordings."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from da4icl.commands.dataset import positive_first
from da4icl.config.study import Settings
from da4icl.corpus.audio.segments import is_segment_file
from da4icl.corpus.cells import any_table
from da4icl.corpus.files import TABLES, TRANSCRIPTS, clean_id, files_under, is_recording
from da4icl.corpus.folders import TAUKADIAL, Layout, in_layout, layout_of
from da4icl.corpus.headers import LIKELY, CellsByHeader, column_holding, suggested_headers
from da4icl.corpus.labels import SOURCES, class_folders
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.record import MISSING, Record
from da4icl.corpus.rows import measurements, transcript_rows
from da4icl.settings import AudioSettings, Columns, CorpusSettings, Label, label_key
from da4icl.settings.study import USUAL, column_key
from da4icl.settings.types import ANY_LANGUAGE

MOST_CLASSES = 10
LONGEST_LABEL = 40  # characters
AD, HC = Settings().labels
MCI = Label(name="MCI", text="Mild Cognitive Impairment")
# Further spellings of the usual classes.
KNOWN = {AD: r"ads|alzheimer.*|demented", MCI: r"mcis", HC: r"controls|healthy.*|hcs|nc|normal"}


@dataclass
class CohortGuess:
    """The settings that a cohort seems to need."""

    label_file: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)  # headers by meaning, where they are not the usual ones
    undecided: dict[str, list[str]] = field(default_factory=dict)  # by meaning, the headers that may each have it
    labels: dict[Label, int] = field(default_factory=dict)  # with their numbers of transcripts
    measured: list[str] = field(default_factory=list)  # such as age and mmse
    unlabelled: int = 0
    mixed_folders: dict[str, int] = field(default_factory=dict)  # which may be tasks, with their numbers of transcripts
    remarks: list[str] = field(default_factory=list)  # on how it suits an export
    problems: int = 0
    audio: dict[str, str] | None = None  # where there are recordings without transcripts


def _usual_class(value: str) -> Label | None:
    """The usual class that a value spells, if any."""
    key = label_key(value)
    return next((label for label, more in KNOWN.items() if key in label.spellings or re.fullmatch(more, key)), None)


def _label_columns(table: CellsByHeader) -> list[str]:
    """The columns that may hold the labels. The usual classes' names count for more than a likely header."""
    suggested = suggested_headers("label", table)
    with_classes = [name for name, cells in table.items() if len(set(map(_usual_class, set(cells))) - {None}) > 1]
    with_few_values = [name for name in suggested if 1 < len(set(table[name]) - MISSING) <= MOST_CLASSES]
    return [name for name in with_classes if name in suggested] or with_classes or with_few_values or suggested


def _id_columns(table: CellsByHeader, ids: set[str] | None) -> list[str]:
    """The columns that may hold the ids, the likeliest first."""
    if ids is None:
        distinct = [name for name in table if len(set(table[name])) == len(table[name])]
        return sorted(distinct, key=lambda name: not column_key(name).endswith("id"))
    name = column_holding(ids, table, fewest=1)
    return [name] if name else []


def _guess_columns(table: CellsByHeader, ids: set[str] | None) -> dict[str, list[str]]:
    """The likely headers for each meaning that no usual name gives.

    `ids` are a folder's; with none, the table has the texts.
    """
    headers = {column_key(name): name for name in table}
    usual = {meaning: headers[key] for meaning, keys in USUAL.items() for key in keys if key in headers}
    guesses: dict[str, list[str]] = {}

    def free(but: str = "") -> CellsByHeader:
        """The columns that have no meaning yet, or only this one."""
        taken = {name for meaning, name in usual.items() if meaning != but}
        taken |= {name for names in guesses.values() for name in names}
        return {name: cells for name, cells in table.items() if name not in taken}

    if ids is None and "text" not in usual:
        guesses["text"] = sorted(free(), key=lambda name: -sum(map(len, table[name])))[:1]
    if "id" not in usual:
        guesses["id"] = _id_columns(free(but="participant"), ids)[:1]  # as in BIDS, where one column is both
    for meaning in LIKELY:
        if meaning not in usual:
            guesses[meaning] = _label_columns(free()) if meaning == "label" else suggested_headers(meaning, free())
    return {meaning: names for meaning, names in guesses.items() if names}


def _find_table(folder: Path, ids: set[str]) -> Path | None:
    """A table of these ids: in the folder, or beside it and named after it."""
    neighbours = sorted(folder.absolute().parent.iterdir())
    beside = [path for path in neighbours if path.stem.casefold() == folder.name.casefold()]
    for path in (*sorted(folder.iterdir()), *beside):
        is_table = path.is_file() and path.suffix.lower() in TABLES and path.suffix.lower() != ".txt"
        if is_table and column_holding(ids, any_table(path)):
            return path
    return None


def _label_values(records: Sequence[Record], folders: Sequence[str]) -> list[str]:
    """Each record's label as it is written, or else its folder. It is empty where it is missing."""
    given = []
    for record in records:
        values = (record.given_labels[source].value for source in SOURCES if source in record.given_labels)
        given.append(next(values, ""))
    return ["" if value.casefold() in MISSING else value for value in (given if any(given) else folders)]


def as_label(class_: Label | str, spellings: Sequence[str]) -> Label:
    """A usual class or any other, with an alias for each spelling that it lacks."""
    label = class_ if isinstance(class_, Label) else Label(name=spellings[0], text=spellings[0])
    if class_ == MCI:
        label = label.model_copy(update={"name": spellings[0]})
    aliases = {label_key(spelling): spelling for spelling in spellings if label_key(spelling) not in label.spellings}
    return label.model_copy(update={"aliases": (*label.aliases, *aliases.values())})


def _guess_labels(records: Sequence[Record]) -> dict[Label, int]:
    """The classes with their numbers of transcripts: AD and MCI first, and HC last."""
    folders = class_folders(records) or [""] * len(records)
    values = _label_values(records, folders)
    keys = {label_key(value) for value in values if value}
    if not 1 < len(keys) <= MOST_CLASSES or max(map(len, keys)) > LONGEST_LABEL:
        return {}
    class_of = {value: _usual_class(value) or label_key(value) for value in (*values, *folders) if value}
    classes = {class_of[value] for value in values if value}
    places = {(class_of[value], folder) for value, folder in zip(values, folders, strict=True) if value and folder}
    has_class_folders = len(places) == len(dict(places)) == len({folder for _, folder in places})
    for class_, folder in places if has_class_folders else ():
        if class_of[folder] in classes:  # the folder keeps its own meaning, so that `check` sees a contradiction
            continue
        if isinstance(class_, str) and class_.isdecimal():  # a code takes its folder's name
            class_of |= {value: class_of[folder] for value in class_of if class_of[value] == class_}
        else:
            class_of[folder] = class_

    counts = Counter(class_of[value] for value in values if value)
    spellings: dict[Label | str, list[str]] = defaultdict(list)
    for value in sorted(class_of, key=lambda value: label_key(value).isdecimal()):
        spellings[class_of[value]].append(value)
    others = sorted(class_ for class_ in counts if isinstance(class_, str))
    if len(counts) == 2:
        others = positive_first(others)
    order: list[Label | str] = [AD, MCI, *others, HC]
    labels = {as_label(class_, spellings[class_]): counts[class_] for class_ in order if class_ in counts}
    return labels if len(labels) > 1 else {}


def _guess_audio(cohort: Path, files: Sequence[Path], layout: Layout | None) -> dict[str, str] | None:
    """The setting `audio`, if some recording has no transcript."""
    recorded = {clean_id(path.name) for path in files if is_recording(path)}
    segments = [path for path in files if path.stem in recorded and is_segment_file(path)]
    typed = {clean_id(path.name) for path in files if path.suffix.lower() in TRANSCRIPTS and path not in segments}
    if recorded <= typed:
        return None
    audio = {"language": ANY_LANGUAGE if layout is TAUKADIAL else AudioSettings().language}
    # ADReSSo keeps its segments beside its folder of recordings.
    segments = segments or [path for path in files_under(cohort.parent / "segmentation") if path.stem in recorded]
    if segments:
        audio["segments"] = os.path.commonpath([path.parent for path in segments])
    return audio


def _guess_tables(cohort: Path, files: Sequence[Path], label_file: Path | None) -> CohortGuess:
    """The label file and the names of the columns."""
    likely: dict[str, list[str]] = {}
    found = None
    if cohort.is_dir():
        people = (name["person"] for path in files if (name := in_layout(path.name)))
        ids = {*(path.name for path in files), *people}
        found = _find_table(cohort, ids) if ids and not label_file else None
    else:
        table = any_table(cohort)
        likely = _guess_columns(table, None)
        ids = set(table.get(likely.get("id", ["id"])[0], ()))
    if path := label_file or found:
        table = any_table(path)
        likely = _guess_columns(table, ids) | likely
        meanings = {*likely, *map(Columns().meaning_of, table)}.intersection(USUAL)
        if found and found.parent != cohort:  # a table in the folder is read without being named
            if meanings <= {"id", "text"}:
                return CohortGuess()
            label_file = found
    return CohortGuess(
        label_file,
        columns={meaning: names[0] for meaning, names in likely.items() if len(names) == 1},
        undecided={meaning: names for meaning, names in likely.items() if len(names) > 1},
    )


def _mixed_folders(cohort: Path, records: Sequence[Record]) -> dict[str, int]:
    """The cohort's few folders with their sizes, unless they stand for its classes."""
    labels = _label_values(records, class_folders(records) or [""] * len(records))
    by_folder = defaultdict(list)
    for record, label in zip(records, labels, strict=True):
        if Path(record.place).parent.is_relative_to(cohort) and Path(record.place).parent != cohort:
            by_folder[Path(record.place).relative_to(cohort).parts[0]].append(label_key(label))
    is_mixed = any(len(set(of_folder)) > 1 for of_folder in by_folder.values())
    if not is_mixed or not 1 < len(by_folder) <= MOST_CLASSES:
        return {}
    return {folder: len(of_folder) for folder, of_folder in sorted(by_folder.items())}


def guess_cohort(cohort: Path, label_file: Path | None) -> CohortGuess:
    """Reads a table or a folder with the settings that it seems to need, and says what it found."""
    files = files_under(cohort) if cohort.is_dir() else []
    guess = _guess_tables(cohort, files, label_file)
    audio = _guess_audio(cohort, files, layout_of(files))
    corpus = CorpusSettings(
        name="cohort",
        path=str(cohort),
        label_file=str(guess.label_file) if guess.label_file else None,
        columns=Columns(**guess.columns),
        one_speaker=True,  # so that every file is counted
        audio=AudioSettings.model_validate(audio) if audio else None,
    )
    records, findings = read_corpus(corpus, (AD, HC), needs_labels=False)
    if not records or any(record.recording for record in records):
        guess.audio = audio
    guess.labels = _guess_labels(records)
    guess.unlabelled = len(records) - sum(guess.labels.values()) if guess.labels else 0
    guess.mixed_folders = _mixed_folders(cohort, records)
    guess.problems = len(findings.errors)
    known = {name for row in transcript_rows("", records, grouped=False) for name in measurements(row)}
    guess.measured = [name for name in ("age", "sex", "education", "mmse") if name in known]
    return guess
