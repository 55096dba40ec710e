"""The study's `transcribed/`: a text file for each recording. One that a person has edited is used in its place.

A file is replaced only if it is what we last wrote to that very path, white space aside.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

from da4icl.corpus.audio.ledger import Entry, read_ledger, words_digest, write_ledger
from da4icl.corpus.formats.cleaning import PAUSE
from da4icl.corpus.formats.registry import clean_id, read_plain
from da4icl.corpus.listing import file_checksum, files_under
from da4icl.corpus.record import CORRECTION, Record
from da4icl.errors import some
from da4icl.files import keep_private, private_folder, replacing
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import CorpusSettings

TRANSCRIBED = Path("transcribed")
DOUBTED = (
    "It is not known whether you or an earlier run wrote {cases}, so it was kept and used as a correction. "
    "If you did not edit it, delete it."
)


def folder_of(corpus: str) -> Path:
    """The folder of a corpus's texts. Marks in its name are escaped as in a web address."""
    return TRANSCRIBED / re.sub(r"[^\w -]", lambda mark: quote(mark[0], safe="").replace(".", "%2E"), corpus)


def _is_ours(path: Path, entry: Entry | None) -> bool:
    return entry is not None and words_digest(path.read_bytes()) in entry.written


def edited(corpus: str) -> dict[str, Path]:
    """The corpus's corrections, by id. Only `<id>.txt` in the corpus's own folder is one."""
    folder = folder_of(corpus)
    ledger = read_ledger(folder, corpus)
    files = {}
    for path in files_under(folder):
        id_ = clean_id(path.name)
        name = unicodedata.normalize("NFC", str(path.relative_to(folder)))
        if name == f"{id_}.txt" and not _is_ours(path, ledger.get(id_)):
            files[id_] = path
    return files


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
        ledger = read_ledger(folder, unquote(folder.name))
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
        self._ledger = read_ledger(folder_of(corpus.name), corpus.name)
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
            findings.warn(Case(DOUBTED, str(path)))
        corrected = read_plain(path, self._corpus.model_copy(update={"speaker": None}), findings)
        # Three dots mark a pause, wherever the corrector has put them.
        text = re.sub(r"\s*\.\.\.(?!\.)", f" {PAUSE} " if self._corpus.pauses else " ", corrected.text)
        return replace(record, text=" ".join(text.split()), read_from=CORRECTION, delivery=corrected.delivery)


def write(corpus: str, texts: Mapping[str, str], recordings: Mapping[str, str]) -> None:
    """Writes the recogniser's texts, and removes earlier ones. `texts` and the checksums in `recordings` go by id."""
    folder = folder_of(corpus)
    old_ledger = read_ledger(folder, corpus)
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
    write_ledger(folder, interim_ledger)

    for id_ in unedited:
        path = paths[id_]
        if id_ not in contents:
            path.unlink(missing_ok=True)
        elif not path.exists() or path.read_bytes() != contents[id_]:
            with replacing(path) as scratch:
                scratch.write_bytes(contents[id_])
    write_ledger(folder, new_ledger)
    keep_private(TRANSCRIBED)
