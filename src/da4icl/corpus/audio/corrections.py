"""The study's `transcribed/`: a text file for each recording. One that a person has edited is used in its place.

A file is replaced only if it is what we last wrote to that very path, white space aside. The ledger beside the
files records that.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

from pydantic import BaseModel, TypeAdapter

from da4icl.corpus.files import clean_id, file_checksum, files_under
from da4icl.corpus.plain import read_plain
from da4icl.corpus.record import CORRECTION, RECORDING, Record
from da4icl.corpus.words import PAUSE
from da4icl.errors import StudyError, some
from da4icl.files import keep_private, private_folder, replacing, write_json
from da4icl.findings import Case, Findings, Unreadable
from da4icl.hashing import digest
from da4icl.settings import CorpusSettings

TRANSCRIBED = Path("transcribed")
LEDGER = ".written.json"
FORMAT = 2
UNCERTAIN = (
    "It is not known whether you or an earlier run wrote {cases}, so it was kept and used as a correction. "
    "If you did not edit it, delete it."
)


class Entry(BaseModel):
    """What is known of the file for one recording."""

    recording: str  # its checksum
    written: list[str]  # the digest of what we last wrote; while that is being replaced, the new text's too
    doubted: list[str] = []  # from format 1: digests of texts of which any may have been the last


def words_digest(data: bytes) -> str:
    """A digest of a file's words, which stays if an editor only saves it with other line ends or spaces."""
    return digest(data.decode("utf-8-sig", "replace").split())


def _from_format_1(stored: object, corpus: str) -> dict[str, dict[str, object]]:
    """Format 1 lists every text ever written for an id. Only the last run's results can tell which came last."""
    entries = TypeAdapter(dict[str, tuple[str, list[str]]]).validate_python(stored)
    last = {}
    if any(len(digests) > 1 for _, digests in entries.values()):
        import pyarrow.parquet as pq

        with suppress(OSError, ValueError, KeyError):
            rows = pq.ParquetFile("results/transcripts.parquet").read().to_pylist()
            transcribed = (row for row in rows if (row["corpus"], row["read_from"]) == (corpus, RECORDING))
            last = {row["id"]: words_digest(row["text"].encode()) for row in transcribed}
    files: dict[str, dict[str, object]] = {}
    for id_, (recording, digests) in entries.items():
        if len(digests) == 1:
            files[id_] = {"recording": recording, "written": digests}
        elif last.get(id_) in digests:
            files[id_] = {"recording": recording, "written": [last[id_]]}
        else:
            files[id_] = {"recording": recording, "written": [], "doubted": digests}
    return files


def _read_ledger(folder: Path, corpus: str) -> dict[str, Entry]:
    """A folder's entries, by id."""
    path = folder / LEDGER
    try:
        stored = json.loads(path.read_bytes())
        match stored:
            case {"format": int(version)} if version > FORMAT:
                raise StudyError(f"{path} was written by a newer da4icl. Upgrade da4icl.")
            case {"format": int(), "files": files}:
                pass
            case _:
                files = _from_format_1(stored, corpus)
        return TypeAdapter(dict[str, Entry]).validate_python(files)
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError):
        raise StudyError(
            f"{path} is damaged, so your corrections cannot be told from the recogniser's text. Delete it and the "
            "transcripts beside it that you did not correct."
        ) from None


def _write_ledger(folder: Path, ledger: dict[str, Entry]) -> None:
    """Writes a folder's entries, which go by id, in today's format."""
    files = {id_: entry.model_dump(exclude_defaults=True) for id_, entry in ledger.items()}
    write_json(folder / LEDGER, {"format": FORMAT, "files": files})


def folder_of(corpus: str) -> Path:
    """The folder of a corpus's texts. Marks in its name are escaped as in a web address."""
    return TRANSCRIBED / re.sub(r"[^\w -]", lambda mark: quote(mark[0], safe="").replace(".", "%2E"), corpus)


def _is_ours(path: Path, entry: Entry | None) -> bool:
    return entry is not None and words_digest(path.read_bytes()) in entry.written


def edited(corpus: str) -> dict[str, Path]:
    """The corpus's corrections, by id. Only `<id>.txt` in the corpus's own folder is one."""
    folder = folder_of(corpus)
    ledger = _read_ledger(folder, corpus)
    files = {}
    for path in files_under(folder):
        id_ = clean_id(path.name)
        name = unicodedata.normalize("NFC", str(path.relative_to(folder)))
        if name == f"{id_}.txt" and not _is_ours(path, ledger.get(id_)):
            files[id_] = path
    return files


def files_of(corpus: str, ids: Set[str]) -> tuple[list[Path], list[Path]]:
    """The texts of these recordings, and what may be a user's backups of them, such as `s01.old.txt`."""
    folder = folder_of(corpus)
    others = {f"{id_}.txt" for id_ in _read_ledger(folder, corpus)}
    texts, backups = [], []
    for path in sorted(folder.rglob("*")):
        name = unicodedata.normalize("NFC", path.name)
        if name.endswith(".txt") and name.removesuffix(".txt") in ids:
            texts.append(path)
        elif name not in others and any(id_ in name for id_ in ids):
            backups.append(path)
    return texts, backups


def forget(corpus: str, ids: Set[str]) -> None:
    """Takes these recordings out of the ledger."""
    folder = folder_of(corpus)
    if ledger := _read_ledger(folder, corpus):
        _write_ledger(folder, {id_: entry for id_, entry in ledger.items() if id_ not in ids})


def checksums(corpus: CorpusSettings) -> dict[str, str]:
    """The checksum of each of a corpus's corrections, by its path."""
    return {str(path): file_checksum(path) for path in edited(corpus.name).values()} if corpus.audio else {}


def unused_warnings(corpora: Sequence[CorpusSettings]) -> Iterator[str]:
    """A warning for each folder with edited texts that no corpus reads, as after a corpus was renamed."""
    names = [corpus.name for corpus in corpora if corpus.audio]
    in_use = set()
    for name in names:
        in_use |= {(id_, words_digest(path.read_bytes())) for id_, path in edited(name).items()}
    for folder in sorted(TRANSCRIBED.glob("*/")):
        ledger = _read_ledger(folder, unquote(folder.name))
        unused = []
        for path in files_under(folder):
            id_ = clean_id(path.name)
            is_edited = path.suffix.lower() == ".txt" and not _is_ours(path, ledger.get(id_))
            if is_edited and (id_, words_digest(path.read_bytes())) not in in_use:
                unused.append(path)
        if unused:
            places = " or ".join(f"{folder_of(name)}/<id>.txt" for name in names) or "a corpus that has `audio`"
            yield (
                f"These edited transcripts are not used: {some(unused)}. Corrections are read only for {places}. "
                f"Copy them there, or if they are backups, move them out of {TRANSCRIBED}/."
            )


class Corrections:
    """The texts of one corpus that a person has edited. `files` has their paths, by id."""

    def __init__(self, corpus: CorpusSettings) -> None:
        self._corpus = corpus
        self._ledger = _read_ledger(folder_of(corpus.name), corpus.name)
        self.files = edited(corpus.name)

    def applied(self, record: Record, findings: Findings) -> Record:
        """A recording's record, with its correction as its text."""
        path = self.files[record.id]
        entry = self._ledger.get(record.id)
        if entry and record.recording and entry.recording != record.recording.checksum:
            raise Unreadable(
                f"{path}: {record.place} has changed since this correction was made. Delete the correction, or if "
                "it is still right, move it beside the recording."
            )
        if entry and words_digest(path.read_bytes()) in entry.doubted:
            findings.warn(Case(UNCERTAIN, str(path)))
        corrected = read_plain(path, self._corpus.model_copy(update={"speaker": None}), findings)
        # Three dots mark a pause, wherever the corrector has put them.
        text = re.sub(r"\s*\.\.\.(?!\.)", f" {PAUSE} " if self._corpus.pauses else " ", corrected.text)
        return replace(record, text=" ".join(text.split()), read_from=CORRECTION, delivery=corrected.delivery)


def write(corpus: str, texts: Mapping[str, str], recordings: Mapping[str, str]) -> None:
    """Writes the recogniser's texts, and removes earlier ones. `texts` and the checksums in `recordings` go by id."""
    folder = folder_of(corpus)
    old_ledger = _read_ledger(folder, corpus)
    if not texts and not old_ledger:
        return
    paths = {id_: folder / f"{id_}.txt" for id_ in (*old_ledger, *texts)}
    unedited = [id_ for id_, path in paths.items() if not path.exists() or _is_ours(path, old_ledger.get(id_))]
    contents = {id_: f"{texts[id_]}\n".encode() for id_ in unedited if id_ in texts}
    new_ledger = {id_: entry for id_, entry in old_ledger.items() if id_ not in unedited}
    for id_, data in contents.items():
        new_ledger[id_] = Entry(recording=recordings[id_], written=[words_digest(data)])

    # Until the files are written both texts count as ours, so that no crash makes one look like a correction.
    interim_ledger = old_ledger | new_ledger
    for id_, data in contents.items():
        if paths[id_].exists():
            both = [words_digest(paths[id_].read_bytes()), words_digest(data)]
            interim_ledger[id_] = Entry(recording=recordings[id_], written=both)
    private_folder(TRANSCRIBED)
    _write_ledger(folder, interim_ledger)

    for id_ in unedited:
        path = paths[id_]
        if id_ not in contents:
            path.unlink(missing_ok=True)
        elif not path.exists() or path.read_bytes() != contents[id_]:
            with replacing(path) as scratch:
                scratch.write_bytes(contents[id_])
    _write_ledger(folder, new_ledger)
    keep_private(TRANSCRIBED)
