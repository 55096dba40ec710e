"""Sorts a folder's files into transcripts or recordings, tables about them, and the rest. Knows public corpora."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.audio.segments import SEGMENTS, has_speaker_labels
from da4icl.corpus.cells import BadTable, any_table
from da4icl.corpus.files import (
    CHAT,
    MEDIA,
    PLAIN,
    TABLES,
    TRANSCRIPTS,
    clean_id,
    file_checksum,
    files_under,
    is_recording,
    name_foreign_files,
)
from da4icl.corpus.headers import column_holding
from da4icl.corpus.plain import is_other_csv
from da4icl.corpus.record import Cell
from da4icl.corpus.table import NoHeader, Table, read_table
from da4icl.errors import some
from da4icl.findings import Findings, Unreadable
from da4icl.settings import CorpusSettings, label_key

PITT_TASKS = {"cookie", "fluency", "recall", "sentence"}
# How the name of a file begins that is about a corpus, and is none of its transcripts.
_ABOUT = re.compile(r"(readme|licen[cs]e|copying|changelog|notes?|labels?)\b", re.IGNORECASE)


class Layout(NamedTuple):
    """How a public corpus names its files and its columns."""

    pattern: re.Pattern[str]  # of an id, with the groups person and task
    tasks: Mapping[str, str]  # by each value that `gem` may have
    columns: Mapping[str, str]  # of its table


TAUKADIAL = Layout(
    re.compile(r"(?P<person>taukdial-\d+)-(?P<task>\d)", re.IGNORECASE),
    {picture: picture for picture in "123"},
    {"id": "tkdname"},
)
PROCESS = Layout(
    re.compile(r"(?P<person>.+)__(?P<task>CTD|PFT|SFT)", re.IGNORECASE),
    {"cookie": "ctd"} | {task: task for task in ("ctd", "pft", "sft")},
    {"id": "Record-ID", "label": "Class", "mmse": "Converted-MMSE"},
)


def in_layout(name: str) -> dict[str, str]:
    """The `person` and the `task` in a file's name or an id. It is empty unless that follows a layout."""
    for layout in (TAUKADIAL, PROCESS):
        if parts := layout.pattern.fullmatch(clean_id(name)):
            return {"person": parts["person"], "task": parts["task"].casefold()}
    return {}


def layout_of(paths: Iterable[Path]) -> Layout | None:
    """The layout of the first file that follows one."""
    ids = (clean_id(path.name) for path in paths)
    return next((layout for id_ in ids for layout in (TAUKADIAL, PROCESS) if layout.pattern.fullmatch(id_)), None)


def input_checksums(corpus: CorpusSettings) -> dict[str, str]:
    """The checksum of each of a corpus's files, by its path. Files of kinds that are not read count by name alone."""
    root = Path(corpus.path).expanduser()
    tables = [Path(name).expanduser() for name in (corpus.label_file, corpus.speaker_file) if name]
    files = [*files_under(root), *tables]
    if corpus.audio and corpus.audio.segments:
        files += files_under(Path(corpus.audio.segments).expanduser())
    suffixes = {*TRANSCRIPTS, *TABLES}
    if corpus.audio:
        suffixes |= {*MEDIA, *SEGMENTS}
    checksums = {}
    for file in dict.fromkeys(files):
        is_read = file.suffix.lower() in suffixes or file in (root, *tables)
        checksums[str(file)] = file_checksum(file) if is_read else "not read"
    return checksums


def _report_recordings(root: Path, recordings: Sequence[Path], files: Sequence[Path], findings: Findings) -> None:
    """Mentions the recordings of a corpus without `audio`, and names those that no transcript stands in for."""
    typed = {clean_id(path.name).casefold() for path in files if path.suffix.lower() in TRANSCRIPTS}
    alone = [path.relative_to(root) for path in recordings if clean_id(path.name).casefold() not in typed]
    message = f"{root}: {len(recordings)} recordings were skipped, since `audio` is not set."
    if alone:
        message += (
            f" {len(alone)} have no transcript: {some(alone)}. To transcribe them, set `audio: {{language: en}}`."
        )
    findings.leave_out(message)


def _files_to_sort(root: Path, paths: Sequence[Path], corpus: CorpusSettings, findings: Findings) -> list[Path]:
    """The paths without the tables that the config names, other tasks' files, and recordings if there is no `audio`."""
    other_tasks = PITT_TASKS - {corpus.gem.casefold()}
    named_tables = {Path(name).expanduser().resolve() for name in (corpus.label_file, corpus.speaker_file) if name}
    files = []
    of_other_tasks = []
    recordings = []
    for path in paths:
        printable = str(path).encode(errors="replace").decode()
        if path.is_dir():
            findings.error(f"{path}: this folder cannot be listed. Check its permissions.")
        elif is_recording(path) and not corpus.audio:
            recordings.append(path)
        elif printable != str(path):
            findings.error(f"{printable}: the name is not UTF-8. Rename it, or unpack its archive as UTF-8.")
        elif named_tables and path.resolve() in named_tables:
            continue
        elif any(folder.casefold() in other_tasks for folder in path.relative_to(root).parent.parts):
            of_other_tasks.append(path)
        else:
            files.append(path)
    if of_other_tasks:
        places = some(sorted({str(path.parent) for path in of_other_tasks}), 6)
        findings.leave_out(f"{corpus.name}: {len(of_other_tasks)} files of other tasks, in {places}.")
    if recordings:
        _report_recordings(root, recordings, files, findings)
    return files


def _read_by_ids(path: Path, corpus: CorpusSettings, ids: Set[str]) -> Table:
    """A table in the folder. Without a usual header, its id column is the one with most of the files' ids."""
    names = corpus.columns.names()
    try:
        return read_table(path, names, encoding=corpus.encoding)
    except NoHeader:
        cells = any_table(path, corpus.encoding)
        rows = max(map(len, cells.values()), default=0)
        header = column_holding(ids, cells, fewest=max(2, min(rows, len(ids)) // 2))
        id_names = [header] if header else names["participant"]
        return read_table(path, names | {"id": id_names}, encoding=corpus.encoding)


def _as_table(path: Path, corpus: CorpusSettings, ids: Set[str], findings: Findings) -> Table | None:
    """The file as a table of labels or demographics, if it is one. A .txt or .tsv may be a transcript instead."""
    if path.suffix.lower() not in TABLES:
        return None
    try:
        table = _read_by_ids(path, corpus, ids)
    except NoHeader:
        return None
    except Unreadable as error:
        if path.suffix.lower() not in PLAIN or isinstance(error, BadTable):
            findings.error(f"{error} If the study does not need this table, move it out of the folder.")
            return Table(path, set(), set(), [], [])  # so that it is not also tried as a transcript
        return None
    return None if table.meanings <= {"id", "text"} else table


def _in_preferred_formats(paths: Sequence[Path]) -> list[Path]:
    """Of the transcripts that share a folder and an id, those in the format that comes first. Recordings likewise."""
    versions = defaultdict(list)
    for path in paths:
        versions[path.parent, clean_id(path.name), is_recording(path)].append(path)
    preference = (*TRANSCRIPTS, *MEDIA)
    preferred = []
    for files in versions.values():
        best = min((path.suffix.lower() for path in files), key=preference.index)
        preferred += [path for path in files if path.suffix.lower() == best]
    return preferred


def sort_files(root: Path, corpus: CorpusSettings, findings: Findings) -> tuple[list[Path], list[Table], list[str]]:
    """A folder's transcripts and recordings, its tables, and a message for each refused format among the rest."""
    all_paths = files_under(root)
    files = _files_to_sort(root, all_paths, corpus, findings)
    formats = (CHAT,) if any(path.suffix.lower() == CHAT for path in files) else PLAIN
    recording_stems = {path.with_suffix("") for path in all_paths if is_recording(path)}
    segments = Path(corpus.audio.segments).expanduser().resolve() if corpus.audio and corpus.audio.segments else None

    ids = {clean_id(path.name) for path in files}
    transcripts: list[Path] = []
    tables: list[Table] = []
    unused: list[Path] = []
    for path in files:
        is_among_segments = bool(segments and path.resolve().is_relative_to(segments))
        could_be_segments = is_among_segments or path.with_suffix("") in recording_stems
        if is_recording(path):
            transcripts.append(path)
        elif could_be_segments and has_speaker_labels(path, corpus.encoding, corpus.speaker):
            if not corpus.audio:
                unused.append(path)
        elif table := _as_table(path, corpus, ids, findings):
            tables.append(table)
        elif path.suffix.lower() in formats and not _ABOUT.match(path.name) and not is_other_csv(path, corpus.encoding):
            transcripts.append(path)
        elif not (is_among_segments and path.suffix.lower() in SEGMENTS):
            unused.append(path)
    if unused:
        names = some(path.relative_to(root) for path in unused)
        findings.leave_out(f"{root}: not read as transcripts ({', '.join(formats)}) or tables: {names}.")
    refused_formats = name_foreign_files(root, (path for path in unused if not _ABOUT.match(path.name)))
    return _in_preferred_formats(transcripts), tables, refused_formats


def folder_labels(root: Path, paths: Sequence[Path], meanings: Mapping[str, str]) -> dict[Path, Cell]:
    """The label that each file's folders give it, if any. `meanings` has the label of each spelling.

    A folder names a class if it spells a label, or stands beside one that does.
    """
    folders_of = {path: path.relative_to(root).parts[:-1] for path in paths}
    parents_of_classes = set()
    for folders in set(folders_of.values()):
        parents_of_classes |= {folders[:depth] for depth, name in enumerate(folders) if label_key(name) in meanings}

    labels = {}
    for path, folders in folders_of.items():
        class_depths = [depth for depth in range(len(folders)) if folders[:depth] in parents_of_classes]
        if not class_depths:
            continue
        label_depths = [depth for depth in class_depths if label_key(folders[depth]) in meanings]
        depths = label_depths or class_depths[:1]
        names = [folders[depth] for depth in depths]
        # Folders that contradict each other make a value that is no label, and so an error if it is used.
        agree = len({meanings.get(label_key(name)) for name in names}) == 1
        innermost = root.joinpath(*folders[: depths[-1] + 1])
        labels[path] = Cell(names[-1] if agree else "/".join(names), str(innermost))
    return labels


def without_transcribed(paths: Sequence[Path], labels: Mapping[Path, Cell]) -> tuple[list[Path], list[Path]]:
    """The files to read; and the recordings that give way to a transcript of their id, in no other class's folder."""

    def id_and_class(path: Path) -> tuple[str, str]:
        return clean_id(path.name).casefold(), label_key(labels[path].value) if path in labels else ""

    with_transcript = {id_and_class(path) for path in paths if not is_recording(path)}
    to_read = []
    passed_over = []
    for path in paths:
        if is_recording(path) and id_and_class(path) in with_transcript:
            passed_over.append(path)
        else:
            to_read.append(path)
    return to_read, passed_over
