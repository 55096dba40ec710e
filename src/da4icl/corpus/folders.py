"""Sorts a folder's files into transcripts or recordings, tables about them, and the rest."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from da4icl.corpus.audio.annotations import has_speaker_labels
from da4icl.corpus.audio.segment_files import SEGMENTS
from da4icl.corpus.formats.foreign import ForeignFiles, name_foreign_files
from da4icl.corpus.formats.media import MEDIA
from da4icl.corpus.formats.recogniser_output import is_other_csv
from da4icl.corpus.formats.registry import CHAT, PLAIN, clean_id
from da4icl.corpus.listing import files_under
from da4icl.corpus.record import Claim
from da4icl.corpus.tables.cells import BadTable
from da4icl.corpus.tables.headers import any_table, column_holding
from da4icl.corpus.tables.reading import NoHeader, Table, column_names, read_table
from da4icl.corpus.tables.registry import TABLES
from da4icl.errors import some
from da4icl.findings import Findings, Severity, Unreadable
from da4icl.settings import CorpusSettings, label_key

PITT_TASKS = {"cookie", "fluency", "recall", "sentence"}
# How the name of a file begins that is about a corpus, and is none of its transcripts.
_ABOUT = re.compile(r"(readme|licen[cs]e|copying|changelog|notes?|labels?)\b", re.IGNORECASE)


def _is_recording(path: Path) -> bool:
    return path.suffix.lower() in MEDIA


def _report_recordings(root: Path, recordings: Sequence[Path], files: Sequence[Path], findings: Findings) -> None:
    """Mentions the recordings of a corpus without `audio`, and names those that no transcript stands in for."""
    typed = {clean_id(path.name).casefold() for path in files if path.suffix.lower() in (CHAT, *PLAIN)}
    alone = [path.relative_to(root) for path in recordings if clean_id(path.name).casefold() not in typed]
    message = f"{root}: {len(recordings)} recordings were passed over, since `audio` is not set."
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
        elif _is_recording(path) and not corpus.audio:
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


def _read_by_ids(path: Path, corpus: CorpusSettings, ids: Set[str], findings: Findings) -> Table:
    """A table in the folder. Without a usual header, its id column is the one with most of the files' ids."""
    names = column_names(corpus.columns)
    try:
        return read_table(path, names, findings, encoding=corpus.encoding)
    except NoHeader:
        cells = any_table(path, corpus.encoding)
        rows = max(map(len, cells.values()), default=0)
        header = column_holding(ids, cells, fewest=max(2, min(rows, len(ids)) // 2))
        id_names = [header] if header else names["participant"]
        return read_table(path, names | {"id": id_names}, findings, encoding=corpus.encoding)


def _as_table(path: Path, corpus: CorpusSettings, ids: Set[str], findings: Findings) -> Table | None:
    """The file as a table of labels or demographics, if it is one. A .txt or .tsv may be a transcript instead."""
    if path.suffix.lower() not in TABLES:
        return None
    table_findings = Findings()
    try:
        table = _read_by_ids(path, corpus, ids, table_findings)
    except NoHeader:
        return None
    except Unreadable as error:
        if path.suffix.lower() not in PLAIN or isinstance(error, BadTable):
            findings.error(f"{error} If the study does not need this table, move it out of the folder.")
            return Table(path, set(), set(), [], [])  # so that it is not also tried as a transcript
        return None
    if table.meanings <= {"id", "text"}:
        return None
    findings.extend(table_findings)
    return table


def _in_preferred_formats(paths: Sequence[Path]) -> list[Path]:
    """Of the transcripts that share a folder and an id, those in the format that comes first. Recordings likewise."""
    versions = defaultdict(list)
    for path in paths:
        versions[path.parent, clean_id(path.name), _is_recording(path)].append(path)
    preference = (CHAT, *PLAIN, *MEDIA)
    preferred = []
    for files in versions.values():
        best = min((path.suffix.lower() for path in files), key=preference.index)
        preferred += [path for path in files if path.suffix.lower() == best]
    return preferred


def _report_unused(
    root: Path, unused: Sequence[Path], formats: Sequence[str], has_transcripts: bool, findings: Findings
) -> None:
    """Files in a format that is refused are an error if nothing else is read, since they must be the transcripts."""
    names = some(path.relative_to(root) for path in unused)
    findings.leave_out(f"{root}: not read as transcripts ({', '.join(formats)}) or tables: {names}.")
    foreign = name_foreign_files(root, (path for path in unused if not _ABOUT.match(path.name)))
    if has_transcripts:
        findings.leave_out(*foreign)
    else:
        findings.items += (ForeignFiles(Severity.ERROR, message) for message in foreign)


def sort_files(root: Path, corpus: CorpusSettings, findings: Findings) -> tuple[list[Path], list[Table]]:
    """A folder's transcripts and recordings, and its tables. `findings` is told of the rest."""
    all_paths = files_under(root)
    files = _files_to_sort(root, all_paths, corpus, findings)
    formats = (CHAT,) if any(path.suffix.lower() == CHAT for path in files) else PLAIN
    recording_stems = {path.with_suffix("") for path in all_paths if _is_recording(path)}
    segments = Path(corpus.audio.segments).expanduser().resolve() if corpus.audio and corpus.audio.segments else None

    ids = {clean_id(path.name) for path in files}
    transcripts: list[Path] = []
    tables: list[Table] = []
    unused: list[Path] = []
    for path in files:
        is_among_segments = bool(segments and path.resolve().is_relative_to(segments))
        could_be_segments = is_among_segments or path.with_suffix("") in recording_stems
        if _is_recording(path):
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
        _report_unused(root, unused, formats, bool(transcripts), findings)
    return _in_preferred_formats(transcripts), tables


def folder_claims(root: Path, paths: Sequence[Path], meanings: Mapping[str, str]) -> dict[Path, Claim]:
    """The label that each file's folders give it, if any. `meanings` has the label of each spelling.

    A folder names a class if it spells a label, or stands beside one that does.
    """
    folders_of = {path: path.relative_to(root).parts[:-1] for path in paths}
    parents_of_classes = set()
    for folders in set(folders_of.values()):
        parents_of_classes |= {folders[:depth] for depth, name in enumerate(folders) if label_key(name) in meanings}

    claims = {}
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
        claims[path] = Claim(names[-1] if agree else "/".join(names), str(innermost))
    return claims


def without_transcribed(paths: Sequence[Path], claims: Mapping[Path, Claim]) -> tuple[list[Path], list[Path]]:
    """The files to read; and the recordings that give way to a transcript of their id, in no other class's folder."""

    def id_and_class(path: Path) -> tuple[str, str]:
        return clean_id(path.name).casefold(), label_key(claims[path].value) if path in claims else ""

    with_transcript = {id_and_class(path) for path in paths if not _is_recording(path)}
    to_read = []
    passed_over = []
    for path in paths:
        if _is_recording(path) and id_and_class(path) in with_transcript:
            passed_over.append(path)
        else:
            to_read.append(path)
    return to_read, passed_over
