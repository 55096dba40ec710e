"""What `init --cohort` finds in a corpus: its table, that table's columns, and the labels. Each is a guess to check."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from da4icl.config.study import Settings
from da4icl.corpus import layouts
from da4icl.corpus.labels import SOURCES
from da4icl.corpus.listing import CHAT, PLAIN, TABLES, files_under
from da4icl.corpus.measurements import measurements
from da4icl.corpus.packed import HEADER_WITHIN
from da4icl.corpus.problems import Findings
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.record import MEDIA, Record, clean_id
from da4icl.corpus.rows import transcript_rows
from da4icl.corpus.sheets import read_cells
from da4icl.corpus.speaker_times import is_segment_file
from da4icl.corpus.tables import MISSING
from da4icl.errors import StudyError
from da4icl.settings import AudioSettings, Columns, CorpusSettings, Label, label_key
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.settings.columns import USUAL, column_key

Table = Mapping[str, Sequence[str]]  # each column's cells, by its header
MOST_CLASSES, LONGEST_LABEL = 10, 40
AD, HC = Settings().labels
MCI = Label(name="MCI", text="Mild Cognitive Impairment")
# Further spellings of the classes that the default prompt is about.
KNOWN = {AD: r"ads|alzheimer.*|demented", MCI: r"mcis", HC: r"controls|healthy.*|hcs|nc|normal"}
# Headers that suggest a meaning, as `column_key` gives them.
LIKELY = {
    "label": r"group|grupo|class|status|condition|category|dx.*|diagn.*",
    "participant": r"(subject|patient|person|participant|speaker)(id|no|number|code)?",
    "age": r"age(years|yrs|y|at.+)|idade|edad|alter",
    "sex": r"sexo|sexe|geschlecht|genero|género",
    "mmse": r".*mmse.*|meem|mms",
    "education": r".*educ.*|edu|.*school.*|escolaridade?",
}


@dataclass
class Found:
    label_file: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)
    labels: dict[Label, int] = field(default_factory=dict)  # with their numbers of transcripts
    measured: list[str] = field(default_factory=list)  # such as age and mmse
    problems: int = 0
    audio: dict[str, str] | None = None  # where there are recordings without transcripts

    @property
    def is_about_dementia(self) -> bool:
        return not self.labels or any(label.text in (AD.text, MCI.text) for label in self.labels)


def _cells(path: Path) -> Table:
    with suppress(StudyError, ValueError):  # `check` names what is wrong with it
        rows = [cells for _, cells in read_cells(path, lambda cells: sum(map(bool, cells)) > 1, Findings(), "auto")]
        widths = [sum(map(bool, cells)) for cells in rows[:HEADER_WITHIN]]
        header, *body = rows[widths.index(max(widths)) :]
        return {name: ["".join(cells[n : n + 1]) for cells in body] for n, name in enumerate(header) if name}
    return {}


def _class_of(value: str) -> Label | None:
    key = label_key(value)
    return next((label for label, more in KNOWN.items() if key in label.spellings or re.fullmatch(more, key)), None)


def _columns(table: Table, ids: set[str] | None) -> dict[str, str]:
    """For each meaning that no usual name gives. `ids` are a folder's; with none, the table holds the texts."""
    keys = {column_key(name): name for name in table}
    usual = {meaning: keys[key] for meaning, names in USUAL.items() for key in names if key in keys}
    found: dict[str, str] = {}

    def take(meaning: str, names: Iterable[str]) -> None:
        free = (name for name in names if name not in (*usual.values(), *found.values()))
        if meaning not in (*usual, *found) and (name := next(free, None)):
            found[meaning] = name

    if ids is None:
        take("text", sorted(table, key=lambda name: -sum(map(len, table[name])))[:1])
        distinct = [name for name in table if len(set(table[name])) == len(table[name])]
        take("id", sorted(distinct, key=lambda name: not column_key(name).endswith("id")))
    else:
        matches = {name: len(ids & {clean_id(cell).casefold() for cell in table[name]}) for name in table}
        take("id", sorted(filter(matches.get, table), key=lambda name: -matches[name]))
    for meaning, pattern in LIKELY.items():
        take(meaning, (name for key, name in keys.items() if re.fullmatch(pattern, key)))
    # Under any header, a column of the usual classes' names. Digits could be any code.
    spelled = {name: {_class_of(cell) for cell in table[name] if not cell.isdecimal()} - {None} for name in table}
    take("label", (name for name in table if len(spelled[name]) > 1))
    return found


def _table_for(folder: Path, ids: set[str]) -> Path | None:
    """A table of these ids: in the folder, or beside it and named after it."""
    beside = [
        path for path in sorted(folder.absolute().parent.iterdir()) if path.stem.casefold() == folder.name.casefold()
    ]
    for path in (*sorted(folder.iterdir()), *beside):
        if path.is_file() and path.suffix.lower() in TABLES and path.suffix.lower() != ".txt":
            table = _cells(path)
            if any(len(ids & {clean_id(cell).casefold() for cell in cells}) > 1 for cells in table.values()):
                return path
    return None


def _folders(records: Sequence[Record]) -> list[str]:
    """For each, its folder at the first level where they part."""
    chains = [Path(record.place).parent.parts for record in records]
    return list(next((level for level in zip(*chains, strict=False) if len(set(level)) > 1), [""] * len(records)))


def _labels(records: Sequence[Record]) -> dict[Label, int]:
    folders = _folders(records)
    claimed = [next((r.claims[source].value for source in SOURCES if source in r.claims), "") for r in records]
    values = [value if value.casefold() not in MISSING else "" for value in (claimed if any(claimed) else folders)]
    counts = Counter(map(label_key, filter(None, values)))
    if not 1 < len(counts) <= MOST_CLASSES or max(map(len, counts)) > LONGEST_LABEL:
        return {}
    # 0 and 1 are HC and AD only where there is no other code.
    is_coded = any(key.isdecimal() for key in counts) and set(counts) != {"0", "1"}
    spellings: dict[Label | str, list[str]] = defaultdict(list)
    classes = [value and ((not is_coded and _class_of(value)) or label_key(value)) for value in values]
    for own, value in zip(classes, values, strict=True):
        spellings[own].append(value)
    pairs = {(own, folder) for own, folder in zip(classes, folders, strict=True) if own and folder}
    if len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs}):  # a folder for each class
        for own, folder in pairs:
            spellings[own].append(folder)
    labels, order = {}, [AD, MCI, *sorted(own for own in spellings if own and isinstance(own, str)), HC]
    for own in (own for own in order if own in spellings):
        first = spellings[own][0]
        label = own if isinstance(own, Label) else Label(name=first, text=first)
        label = label.model_copy(update={"name": first}) if own == MCI else label
        more = {label_key(each): each for each in spellings[own] if label_key(each) not in label.spellings}
        labels[label.model_copy(update={"aliases": (*label.aliases, *more.values())})] = classes.count(own)
    return labels if len(labels) > 1 else {}


def _audio(cohort: Path, files: Sequence[Path], layout: layouts.Layout | None) -> dict[str, str] | None:
    kinds = {path: path.suffix.lower() for path in files}
    heard = {clean_id(path.name) for path in files if kinds[path] in MEDIA}
    is_timed = {path: is_segment_file(path) for path in files if path.stem in heard}
    if heard <= {clean_id(path.name) for path in files if kinds[path] in (CHAT, *PLAIN) and not is_timed.get(path)}:
        return None
    # ADReSSo keeps its segments beside its folder of recordings.
    beside = [path for path in files_under(cohort.parent / "segmentation") if path.stem in heard]
    timed = [path.parent for path in is_timed if is_timed[path]] or [path.parent for path in beside]
    language = ANY_LANGUAGE if layout is layouts.TAUKADIAL else AudioSettings().language
    return {"language": language} | ({"segments": os.path.commonpath(timed)} if timed else {})


def scout(cohort: Path, label_file: Path | None) -> Found:
    files = files_under(cohort) if cohort.is_dir() else []
    ids = {clean_id(path.name).casefold() for path in files} if cohort.is_dir() else None
    if layout := layouts.layout_of(files):
        ids = {*(ids or ()), *(own.person.casefold() for path in files if (own := layouts.named(path.name)))}
    found = Found(label_file or (_table_for(cohort, ids) if ids else None), audio=_audio(cohort, files, layout))
    if ids is None:
        found.columns = _columns(table := _cells(cohort), None)
        ids = {clean_id(cell).casefold() for cell in table.get(found.columns.get("id", "id"), ())}
    if found.label_file:
        found.columns = _columns(_cells(found.label_file), ids) | found.columns
        keys = {*map(column_key, _cells(found.label_file)), *found.columns}
        # A table in the folder is read unasked, and one without labels cannot be a label file.
        if not label_file and (found.label_file.parent == cohort or keys.isdisjoint(USUAL["label"])):
            found.columns = found.columns if found.label_file.parent == cohort else {}
            found.label_file = None
    named = found.label_file and str(found.label_file)
    corpus = CorpusSettings(name="cohort", path=str(cohort), label_file=named, columns=Columns(**found.columns))
    corpus = corpus.model_copy(update={"audio": found.audio and AudioSettings.model_validate(found.audio)})
    records, findings = read_corpus(corpus, (AD, HC), needs_labels=False)
    found.audio = found.audio if any(record.recording for record in records) or not records else None
    found.labels, found.problems = _labels(records), len(findings.errors)
    known = {name for row in transcript_rows("", records, grouped=False) for name in measurements(row)}
    found.measured = [name for name in ("age", "sex", "education", "mmse") if name in known]
    return found
