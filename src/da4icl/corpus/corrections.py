"""The study's `transcribed/`: a text file for each recording. One that a person has edited is used in its place.

A file is replaced only if it is what we last wrote to that very path, white space aside.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

from da4icl.corpus.chat_tier import PAUSE
from da4icl.corpus.ledger import LEDGER as LEDGER
from da4icl.corpus.ledger import Entry, read_ledger, words_digest, write_ledger
from da4icl.corpus.listing import file_checksum, files_under
from da4icl.corpus.plain import read_plain
from da4icl.corpus.problems import Findings, OneOf, Unreadable
from da4icl.corpus.record import CORRECTION, Record, clean_id
from da4icl.errors import some
from da4icl.files import keep_private, replacing
from da4icl.settings import CorpusSettings

TRANSCRIBED = Path("transcribed")
DOUBTED = (
    "It is not known whether you or an earlier run wrote {cases}, so it was kept and used as a correction. "
    "If you did not edit it, delete it."
)


def folder_of(corpus: str) -> Path:
    return TRANSCRIBED / re.sub(r"[^\w -]", lambda found: quote(found[0], safe="").replace(".", "%2E"), corpus)


def _is_ours(path: Path, entry: Entry | None) -> bool:
    return entry is not None and words_digest(path.read_bytes()) in entry.written


def edited(corpus: str) -> dict[str, Path]:
    """The corpus's corrections, by id. Only `<id>.txt` in the corpus's own folder is one."""
    folder = folder_of(corpus)
    ledger = read_ledger(folder, corpus)
    files = {
        id_: path
        for path in files_under(folder)
        if unicodedata.normalize("NFC", str(path.relative_to(folder))) == f"{(id_ := clean_id(path.name))}.txt"
    }
    return {id_: path for id_, path in files.items() if not _is_ours(path, ledger.get(id_))}


def checksums(corpus: CorpusSettings) -> dict[str, str]:
    return {str(path): file_checksum(path) for path in edited(corpus.name).values()} if corpus.audio else {}


def unused_warnings(corpora: Sequence[CorpusSettings]) -> Iterator[str]:
    """A warning for each folder with edited texts that no corpus reads, as after a corpus was renamed."""
    names = [corpus.name for corpus in corpora if corpus.audio]
    in_use = {(id_, words_digest(path.read_bytes())) for name in names for id_, path in edited(name).items()}
    for folder in sorted(TRANSCRIBED.glob("*/")):
        ledger = read_ledger(folder, unquote(folder.name))
        texts = {path: clean_id(path.name) for path in files_under(folder) if path.suffix.lower() == ".txt"}
        unused = [
            path
            for path, id_ in texts.items()
            if not _is_ours(path, ledger.get(id_)) and (id_, words_digest(path.read_bytes())) not in in_use
        ]
        if unused:
            places = " or ".join(f"{folder_of(name)}/<id>.txt" for name in names) or "a corpus that has `audio`"
            yield (
                f"These edited transcripts are not used: {some(unused)}. Corrections are read only for {places}. "
                f"Copy them there, or if they are backups, move them out of {TRANSCRIBED}/."
            )


class Corrections:
    def __init__(self, corpus: CorpusSettings) -> None:
        self._corpus = corpus
        self._ledger = read_ledger(folder_of(corpus.name), corpus.name)
        self.files = edited(corpus.name)

    def applied(self, record: Record, findings: Findings) -> Record:
        path, entry = self.files[record.id], self._ledger.get(record.id)
        if entry and record.recording and entry.recording != record.recording.checksum:
            raise Unreadable(
                f"{path}: {record.place} has changed since this correction was made. Delete the correction, or if "
                "it is still right, move it beside the recording."
            )
        if entry and words_digest(path.read_bytes()) in entry.doubted:
            findings.warnings.append(OneOf(DOUBTED, str(path)))
        text = read_plain(path, self._corpus.model_copy(update={"speaker": None}), findings).text
        text = re.sub(r"\s*\.\.\.(?!\.)", f" {PAUSE} " if self._corpus.pauses else " ", text)
        return replace(record, text=" ".join(text.split()), read_from=CORRECTION)


def write(corpus: str, texts: Mapping[str, str], recordings: Mapping[str, str]) -> None:
    """Shows the recogniser's texts. `texts` and the checksums in `recordings` go by id."""
    folder = folder_of(corpus)
    ledger = read_ledger(folder, corpus)
    if not texts and not ledger:
        return
    paths = {id_: folder / f"{id_}.txt" for id_ in (*ledger, *texts)}
    free = [id_ for id_, path in paths.items() if not path.exists() or _is_ours(path, ledger.get(id_))]
    files = {id_: f"{texts[id_]}\n".encode() for id_ in free if id_ in texts}
    after = {id_: entry for id_, entry in ledger.items() if id_ not in free}
    after |= {id_: Entry(recording=recordings[id_], written=[words_digest(data)]) for id_, data in files.items()}

    # Until the files are written both texts count as ours, so that no crash makes one look like a correction.
    meanwhile = ledger | after
    for id_ in (id_ for id_ in files if paths[id_].exists()):
        both = [words_digest(paths[id_].read_bytes()), *after[id_].written]
        meanwhile[id_] = Entry(recording=recordings[id_], written=both)
    write_ledger(folder, meanwhile)
    (TRANSCRIBED / ".gitignore").write_text("*\n")
    for id_ in free:
        if id_ not in files:
            paths[id_].unlink(missing_ok=True)
        elif not paths[id_].exists() or paths[id_].read_bytes() != files[id_]:
            with replacing(paths[id_]) as scratch:
                scratch.write_bytes(files[id_])
    write_ledger(folder, after)
    keep_private(TRANSCRIBED)
