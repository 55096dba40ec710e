"""`da4icl init`: new study folders, and for a cohort a guess at its labels and columns."""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import yaml

from da4icl.checks.exports import SHAPE_THE_TEXT
from da4icl.commands.dataset import guess_dataset, positive_first
from da4icl.commands.run import BUNDLED
from da4icl.config.loading import CONFIG, FOUND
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
from da4icl.errors import StudyError
from da4icl.fitting.export import Export
from da4icl.hashing import PACKAGE
from da4icl.settings import ANY_TASK, AudioSettings, Columns, CorpusSettings, Label, fill, label_key
from da4icl.settings.study import USUAL, column_key
from da4icl.settings.types import ANY_LANGUAGE

MOST_CLASSES = 10
LONGEST_LABEL = 40  # characters
AD, HC = Settings().labels
MCI = Label(name="MCI", text="Mild Cognitive Impairment")
# Further spellings of the usual classes.
KNOWN = {AD: r"ads|alzheimer.*|demented", MCI: r"mcis", HC: r"controls|healthy.*|hcs|nc|normal"}
LARGE = 2000  # texts in a data set
# The mark lets a later `title` in the file replace this one.
TITLE = f"null  {FOUND}: none. Fill in who took part, in which task and which language."

IGNORE = """# These hold transcripts, or what is made from them.
/artifacts/
/results/
/transcribed/
/.results-*/
/logs/
/.snakemake/
/data/
"""
SNAKEFILE = '''# Runs this study with `snakemake --cores 1 --resources gpu=1`. A target goes before those options.
import da4icl


include: da4icl.SNAKEFILE


rule study:
    """The study's results. Add the outputs of your own rules here."""
    default_target: True
    input:
        rules.all.input,
'''

Kind = Literal["study", "example", "paper", "cohort", "dataset"]


# Guessing a cohort's settings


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


def _as_label(class_: Label | str, spellings: Sequence[str]) -> Label:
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
    labels = {_as_label(class_, spellings[class_]): counts[class_] for class_ in order if class_ in counts}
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


def _guess_cohort(cohort: Path, label_file: Path | None) -> CohortGuess:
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


# Writing the config


def _yaml(value: object) -> str:
    """A value as YAML on one line."""
    in_a_list = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=2**20)
    return in_a_list.strip()[1:-1]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path.expanduser()))  # noqa: PTH100 (keeps links)


def _path_in_config(path: Path, folder: Path) -> str:
    """A path as the config has it. One in the study's folder is relative, so that it can move with the study."""
    return _yaml(str(path.relative_to(folder) if path.is_relative_to(folder) else path))


def _audio_lines(audio: dict[str, str], folder: Path) -> Iterator[str]:
    yield "audio:  # Recordings are transcribed on this machine. A transcript beside one is used in its place."
    yield f"  model: {AudioSettings().model}  {FOUND}"
    yield f"  language: {audio['language']}  {FOUND}. Such as en, es, pt or zh; auto tells it for each recording."
    if "segments" in audio:
        yield f"  segments: {_path_in_config(Path(audio['segments']), folder)}  {FOUND}. Who speaks when."
    else:
        yield "  # channel: left  # or `segments: FOLDER`, to keep the examiner out of the text"
        yield "# one_speaker: true  # in place of those, if every word in the recordings is the participant's"


def _label_lines(labels: dict[Label, int], noun: str = "transcripts") -> Iterator[str]:
    if not labels:
        yield "# No classes were found, so the labels are AD and HC. For others, set `labels`."
        return
    positive = " The first is the positive class." if len(labels) == 2 else ""
    yield f"labels:  {FOUND}. The model sees `text`.{positive}"
    for label, count in labels.items():
        entry: dict[str, object] = {"name": label.name, "text": label.text}
        if label.aliases:
            entry["aliases"] = list(label.aliases)
        yield f"  - {_yaml(entry)}  # {count} {noun}"
    if len(labels) > 2:
        yield f"# ignore_labels: {_yaml([list(labels)[1].name])}  # would leave that class out"


def _questions(guess: CohortGuess) -> Iterator[str]:
    """What could not be guessed, since several columns are likely."""
    for meaning, headers in guess.undecided.items():
        yield f"The {meaning} could be in any of {', '.join(headers)}. Name the right one as `{meaning}` in `columns`."


def _guessed_lines(guess: CohortGuess, folder: Path) -> Iterator[str]:
    """The config's lines for all that was guessed."""
    if guess.audio:
        yield from _audio_lines(guess.audio, folder)
    if guess.columns:
        yield f"columns: {_yaml(guess.columns)}  {FOUND}"
    yield from (f"# {question}" for question in _questions(guess))
    yield from _label_lines(guess.labels)
    if covariates := [name for name in guess.measured if name != "mmse"]:
        yield f"covariates: {_yaml(covariates)}  {FOUND}. The report says if they alone do as well as the text."
    if "mmse" in guess.measured:
        yield "# comparators: {mmse: 24}  # would call the MMSE positive below 24, in place of fitting its cut-off"


def _summary(guess: CohortGuess) -> Iterator[str]:
    """What the user is told of the guesses."""
    classes = ", ".join(f"{count} {label.name}" for label, count in guess.labels.items() if count) or "no classes"
    measured = f"; and {', '.join(guess.measured)}" if guess.measured else ""
    yield f"Found {classes}{measured}. See config.yaml."
    if guess.unlabelled:
        yield f"{guess.unlabelled} more transcripts have no label. They will be scored, and left out of the results."
    if guess.mixed_folders:
        folders = ", ".join(f"{name} ({count})" for name, count in guess.mixed_folders.items())
        yield f"This pools the folders {folders}. If those are different tasks or sites, give --cohort only one."
    yield from guess.remarks
    yield from _questions(guess)
    if guess.audio:
        yield "It has recordings, which a run transcribes. Check `audio.language`."
        if "segments" not in guess.audio:
            yield "Say which speech is the participant's, with `audio.channel`, `audio.segments` or `one_speaker`."
    if guess.problems:
        yield "Some of it could not be read: `da4icl check` says what."


def _fit_to_export(guess: CohortGuess, export: Export) -> Iterator[str]:
    """Gives the guess the export's classes, and yields the config's further lines that the export asks for."""
    if export.setup.quantity:
        yield f"target: {_yaml(export.setup.quantity)}"
    else:
        found = dict(guess.labels)
        guess.labels = {}
        for theirs in export.setup.labels:
            matches = [ours for ours in found if ours.spellings & theirs.spellings]
            spellings = [spelling for ours in matches for spelling in (ours.name, *ours.aliases)]
            guess.labels[_as_label(theirs, [theirs.name, *spellings])] = sum(found.pop(ours) for ours in matches)
        if found and all(guess.labels.values()):
            others = [spelling for label in found for spelling in (label.name, *label.aliases)]
            yield f"ignore_labels: {_yaml(others)}  {FOUND}. The export does not know these classes."
            guess.remarks += [
                f"Left out {count} {label.name}, which the export does not know." for label, count in found.items()
            ]
        elif found:
            names = ", ".join(label.name for label in found)
            guess.remarks.append(
                f"The export does not know the labels {names}. In config.yaml, add each to the `aliases` of the class "
                "that it means, or else to `ignore_labels`."
            )
    reading = export.facts.reading.model_dump(mode="json", include=set(SHAPE_THE_TEXT), exclude_defaults=True)
    yield from (f"{key}: {_yaml(value)}  {FOUND}, in the export" for key, value in reading.items())


def _cohort_config(
    template: str, folder: Path, cohort: Path, label_file: Path | None, source: Path | None
) -> tuple[str, list[str]]:
    """A cohort's config, and lines that tell the user of it. `source` is an export to validate. Paths are absolute."""
    if not cohort.exists():
        raise StudyError(f"{cohort}: no such file or folder. Give --cohort your table, or your folder of transcripts.")
    if label_file and not label_file.is_file():
        raise StudyError(f"{label_file}: no such file. Give --label-file a table with a row for each transcript.")
    if folder.is_relative_to(cohort):
        raise StudyError(f"{folder} lies in the cohort, so its files would be read as transcripts. Put it elsewhere.")
    guess = _guess_cohort(cohort, label_file)
    corpus = f"path: {_path_in_config(cohort, folder)}"
    if guess.label_file:
        corpus += f"\n    label_file: {_path_in_config(guess.label_file, folder)}"
    system = f"{FOUND}\n    {ANY_TASK}"  # the mark lets a later `system` in the file replace it
    further: list[str] = []
    if source:
        further += _fit_to_export(guess, Export.read(source))
    elif "mmse" in guess.measured:
        further.append("# target: mmse  # would estimate the MMSE in place of the label")
    found = "\n".join([*_guessed_lines(guess, folder), *further])
    folds = max(2, min([5, *filter(None, guess.labels.values())]))  # for a validation's baselines
    export = _path_in_config(source, folder) if source else ""
    config = fill(template, title=TITLE, cohort=corpus, found=found, system=system, export=export, folds=str(folds))
    return config, list(_summary(guess))


def _dataset_config(template: str, folder: Path, train: Path, test: Path | None) -> tuple[str, list[str]]:
    """A data set's config, and lines that tell the user of it. The paths are absolute."""
    guess = guess_dataset(train, test)
    found = ["corpora:", f"  - {{name: train, path: {_path_in_config(train, folder)}}}"]
    if test:
        found += [f"  - {{name: test, path: {_path_in_config(test, folder)}}}", "support: train"]
    else:
        found.append("folds: 5  # each fifth of the texts is scored from the other four")
    if guess.columns:
        found.append(f"columns: {_yaml(guess.columns)}  {FOUND}")
    found += _label_lines(guess.labels, "texts")

    first, *_ = guess.labels
    positive = f" The positive class is {first.name}." if len(guess.labels) == 2 else ""
    lines = [
        f"Found {', '.join(f'{count:,} labelled {label.name}' for label, count in guess.labels.items())}.{positive}"
    ]
    if not any(letter.isalpha() for label in guess.labels for letter in label.text):
        lines.append(
            "The classes are only numbers. In config.yaml, give each a word as its `text`, which the model sees."
        )
    if sum(guess.labels.values()) > LARGE:
        lines.append("DA4ICL runs a prompt for every training text, and the paper has 108. Start with a sample.")
    return fill(template, title=TITLE, found="\n".join(found)), lines


def init_study(
    folder: Path, kind: Kind, data: Path | None = None, further: Path | None = None, source: Path | None = None
) -> list[str]:
    """Makes a study's folder and its config. Returns lines that tell the user what was found in the data.

    `data` is a cohort or a data set, and `further` its label file or its test set. `source` is an export to validate.
    """
    folder = folder.expanduser()
    config = (PACKAGE / "commands" / "templates" / f"{'validation' if source else kind}.yaml").read_text(
        encoding="utf-8"
    )
    lines: list[str] = []
    if data:
        paths = _absolute(folder), _absolute(data), further and _absolute(further)
        if kind == "cohort":
            config, lines = _cohort_config(config, *paths, source and _absolute(source))
        else:
            config, lines = _dataset_config(config, *paths)
    else:
        config = fill(config, title=TITLE)
    for name in (CONFIG.name, "examples") if kind == "example" else (CONFIG.name,):
        if (folder / name).exists():
            raise StudyError(f"{folder / name} exists, and nothing was changed. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CONFIG).write_text(config, encoding="utf-8")
    if kind == "example":
        shutil.copytree(BUNDLED / "examples", folder / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in {".gitignore": IGNORE, "Snakefile": SNAKEFILE}.items():
        if not (folder / name).exists():
            (folder / name).write_text(text, encoding="utf-8")
    return lines
