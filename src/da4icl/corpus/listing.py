"""The files that a corpus is made of. The plan hashes them, so this imports nothing heavy."""

import os
from pathlib import Path

from da4icl.corpus.record import MEDIA
from da4icl.hashing import checksum
from da4icl.settings import CorpusSettings

CHAT = ".cha"
WORD = ".docx"
PLAIN = (".json", ".txt", ".srt", ".vtt", ".tsv", ".csv", WORD)  # where one recording has several, the first is read
TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".parquet")
SEGMENTS = (".csv", ".rttm", ".textgrid")
READ = {CHAT, *PLAIN, *TABLES}


def _hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def files_under(root: Path) -> list[Path]:
    """Every visible file, through links too. A folder that cannot be listed stands for itself, to be refused later."""
    if not root.is_dir():
        return [root]
    found: list[Path] = []
    refusals: list[OSError] = []
    for folder, folders, names in os.walk(root, onerror=refusals.append, followlinks=True):
        here = Path(folder)
        above = {step.resolve() for step in (here, *here.parents)}
        folders[:] = [name for name in folders if not _hidden(name) and (here / name).resolve() not in above]
        found += [here / name for name in names if not _hidden(name)]
    return sorted([*found, *(Path(refusal.filename) for refusal in refusals)])


def file_checksum(path: Path) -> str:
    try:
        return checksum(path)
    except OSError:
        return "unreadable"  # reading it says why


def input_checksums(corpus: CorpusSettings) -> dict[str, str]:
    """Files of kinds that are not read count by name alone."""
    given = [Path(name).expanduser() for name in (corpus.path, corpus.label_file, corpus.speaker_file) if name]
    files, read = [*files_under(given[0]), *given[1:]], {*READ, *MEDIA, *SEGMENTS} if corpus.audio else READ
    if corpus.audio and corpus.audio.segments:
        files += files_under(Path(corpus.audio.segments).expanduser())
    return {
        str(f): file_checksum(f) if f.suffix.lower() in read or f in given else "not read" for f in dict.fromkeys(files)
    }
