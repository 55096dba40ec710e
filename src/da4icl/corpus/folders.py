"""Sorts a folder's files into transcripts or recordings, tables about them, and the rest."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from da4icl.corpus.annotations import has_speaker_labels
from da4icl.corpus.decoding import read_text
from da4icl.corpus.listing import CHAT, PLAIN, SEGMENTS, TABLES, files_under
from da4icl.corpus.problems import Findings, Quoting, Unreadable
from da4icl.corpus.record import MEDIA, Claim, clean_id
from da4icl.corpus.segments import segment_header
from da4icl.corpus.tables import NoHeader, Table, column_names, read_table
from da4icl.errors import some
from da4icl.settings import CorpusSettings, label_key

PITT_TASKS = {"cookie", "fluency", "recall", "sentence"}
_ABOUT = re.compile(r"(readme|licen[cs]e|copying|changelog|notes?|labels?)\b", re.IGNORECASE)


def _as_table(path: Path, corpus: CorpusSettings, findings: Findings) -> Table | None:
    """The file as a table of labels or demographics, if it is one. A .txt or .tsv may be a transcript instead."""
    if path.suffix.lower() not in TABLES:
        return None
    notes = Findings()
    try:
        table = read_table(path, column_names(corpus.columns), notes, encoding=corpus.encoding)
    except Unreadable as error:
        if not isinstance(error, NoHeader) and path.suffix.lower() not in PLAIN:
            public = f"{path} cannot be read as a table, and was not used."
            findings.warnings.append(Quoting(f"{error} The file was not used.", public))
        return None
    if table.meanings <= {"id", "text"}:
        return None
    findings.extend(notes)
    return table


def is_other_csv(path: Path, encoding: str) -> bool:
    """Of CSV files, only those with a row for each segment are one transcript."""
    try:
        return path.suffix.lower() == ".csv" and not segment_header(read_text(path, Findings(), encoding=encoding))
    except Unreadable:
        return True


def sort_files(root: Path, corpus: CorpusSettings, findings: Findings) -> tuple[list[Path], list[Table]]:
    other_tasks = PITT_TASKS - {corpus.gem.casefold()}
    named = {Path(name).expanduser().resolve() for name in (corpus.label_file, corpus.speaker_file) if name}
    segments = Path(corpus.audio.segments).expanduser().resolve() if corpus.audio and corpus.audio.segments else None
    files, elsewhere = list[Path](), list[Path]()
    recorded = set()
    for path in files_under(root):
        if path.suffix.lower() in MEDIA:
            recorded.add(path.with_suffix(""))
        is_read = corpus.audio or path.suffix.lower() not in MEDIA
        if path.is_dir():
            findings.errors.append(f"{path}: this folder cannot be listed. Check its permissions.")
        elif is_read and (shown := str(path).encode(errors="replace").decode()) != str(path):
            findings.errors.append(f"{shown}: the name is not UTF-8. Rename it, or unpack its archive as UTF-8.")
        elif is_read and not (named and path.resolve() in named):
            folders = {part.casefold() for part in path.relative_to(root).parts[:-1]}
            (elsewhere if folders & other_tasks else files).append(path)
    if elsewhere:
        places = some(sorted({str(path.parent) for path in elsewhere}), 6)
        findings.left_out.append(f"{corpus.name}: {len(elsewhere)} files of other tasks, in {places}.")

    formats = (CHAT,) if any(path.suffix.lower() == CHAT for path in files) else PLAIN
    tables, unused = [], []
    versions: dict[tuple[Path, str, tuple[str, ...]], list[Path]] = defaultdict(list)
    for path in files:
        is_among_segments = bool(segments and path.resolve().is_relative_to(segments))
        could_serve = is_among_segments or path.with_suffix("") in recorded
        if path.suffix.lower() in MEDIA:
            versions[path.parent, clean_id(path.name), MEDIA].append(path)
        elif could_serve and has_speaker_labels(path, corpus.encoding, corpus.speaker):
            if not corpus.audio:
                unused.append(path)
        elif table := _as_table(path, corpus, findings):
            tables.append(table)
        elif path.suffix.lower() in formats and not _ABOUT.match(path.name) and not is_other_csv(path, corpus.encoding):
            versions[path.parent, clean_id(path.name), formats].append(path)
        elif not (is_among_segments and path.suffix.lower() in SEGMENTS):
            unused.append(path)
    if unused:
        names = some(path.relative_to(root) for path in unused)
        findings.left_out.append(f"{root}: not read as transcripts ({', '.join(formats)}) or tables: {names}.")
    transcripts = []
    for (*_, order), paths in versions.items():
        best = min((path.suffix.lower() for path in paths), key=order.index)
        transcripts += [path for path in paths if path.suffix.lower() == best]
    return transcripts, tables


def folder_claims(root: Path, paths: Sequence[Path], meanings: Mapping[str, str]) -> dict[Path, Claim]:
    """A folder names a class if it spells a label, or stands beside one that does. `meanings` is by spelling."""
    chains = {path: path.relative_to(root).parts[:-1] for path in paths}
    parents = {
        parts[:depth]
        for parts in set(chains.values())
        for depth, part in enumerate(parts)
        if label_key(part) in meanings
    }
    claims = {}
    for path, parts in chains.items():
        beside = [depth for depth in range(len(parts)) if parts[:depth] in parents]
        spelled = [depth for depth in beside if label_key(parts[depth]) in meanings]
        if depths := spelled or beside[:1]:
            # Folders that contradict each other make a value that is no label, and so an error if it is used.
            agree = len({meanings.get(label_key(parts[depth])) for depth in depths}) == 1
            value = parts[depths[-1]] if agree else "/".join(parts[depth] for depth in depths)
            claims[path] = Claim(value, str(root.joinpath(*parts[: depths[-1] + 1])))
    return claims


def without_transcribed(paths: Sequence[Path], claims: Mapping[Path, Claim]) -> tuple[list[Path], list[Path]]:
    """The files to read; and the recordings that give way to a transcript of their id, in no other class's folder."""

    def whose(path: Path) -> tuple[str, str]:
        return clean_id(path.name).casefold(), label_key(claims[path].value) if path in claims else ""

    typed = {whose(path) for path in paths if path.suffix.lower() not in MEDIA}
    passed = dict.fromkeys(path for path in paths if path.suffix.lower() in MEDIA and whose(path) in typed)
    return [path for path in paths if path not in passed], list(passed)
