"""The record of what we last wrote to each file of a corpus's `transcribed/` folder."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from da4icl.corpus.record import RECORDING
from da4icl.errors import StudyError
from da4icl.files import write_json
from da4icl.hashing import digest

LEDGER = ".written.json"
FORMAT = 2
LAST_TRANSCRIPTS = Path("results/transcripts.parquet")


class Entry(BaseModel):
    """What is known of the file for one recording."""

    recording: str  # its checksum
    written: list[str]  # the digest of what we last wrote; while that is being replaced, the new text's too
    doubted: list[str] = []  # from format 1: digests of texts of which any may have been the last


def words_digest(data: bytes) -> str:
    """A digest of a file's words, which stays if an editor only saves it with other line ends or spaces."""
    return digest(data.decode("utf-8-sig", "replace").split())


def _last_shown(corpus: str) -> dict[str, str]:
    """By id, the digest of the text that the last run wrote, as far as its results tell."""
    import pyarrow.parquet as pq

    with suppress(OSError, ValueError, KeyError):
        rows = pq.ParquetFile(LAST_TRANSCRIPTS).read().to_pylist()
        transcribed = (row for row in rows if (row["corpus"], row["read_from"]) == (corpus, RECORDING))
        return {row["id"]: words_digest(row["text"].encode()) for row in transcribed}
    return {}


def _from_format_1(stored: object, corpus: str) -> dict[str, Entry]:
    """Format 1 lists every text that was ever written for an id, and does not say which came last."""
    entries = TypeAdapter(dict[str, tuple[str, list[str]]]).validate_python(stored)
    last = _last_shown(corpus) if any(len(digests) > 1 for _, digests in entries.values()) else {}
    ledger = {}
    for id_, (recording, digests) in entries.items():
        if len(digests) == 1:
            ledger[id_] = Entry(recording=recording, written=digests)
        elif last.get(id_) in digests:
            ledger[id_] = Entry(recording=recording, written=[last[id_]])
        else:
            ledger[id_] = Entry(recording=recording, written=[], doubted=digests)
    return ledger


def read_ledger(folder: Path, corpus: str) -> dict[str, Entry]:
    """A folder's entries, by id."""
    path = folder / LEDGER
    try:
        stored = json.loads(path.read_bytes())
        match stored:
            case {"format": int(version)} if version > FORMAT:
                raise StudyError(f"{path} was written by a newer da4icl. Upgrade da4icl.")
            case {"format": int(), "files": files}:
                return TypeAdapter(dict[str, Entry]).validate_python(files)
        return _from_format_1(stored, corpus)
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError):
        raise StudyError(
            f"{path} is damaged, so your corrections cannot be told from the recogniser's text. Delete it and the "
            "transcripts beside it that you did not correct."
        ) from None


def write_ledger(folder: Path, ledger: dict[str, Entry]) -> None:
    """Writes a folder's entries, which go by id, in today's format."""
    files = {id_: entry.model_dump(exclude_defaults=True) for id_, entry in ledger.items()}
    write_json(folder / LEDGER, {"format": FORMAT, "files": files})
