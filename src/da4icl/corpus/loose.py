"""Reads files, folders and tables that belong to no corpus, for `da4icl text` and `da4icl predict`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from da4icl.corpus.annotations import has_speaker_labels
from da4icl.corpus.folders import is_other_csv, sort_files
from da4icl.corpus.listing import CHAT, PLAIN, SEGMENTS, TABLES
from da4icl.corpus.measurements import read_further
from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.reader import KINDS, Reader
from da4icl.corpus.record import MEDIA, Record
from da4icl.corpus.speaker_times import SpeakerTimes
from da4icl.corpus.tables import Row, column_names, read_table
from da4icl.errors import some
from da4icl.settings import CorpusSettings, Reading


class _Loose(Reader):
    is_single = False

    def times_for(self, recording: Path) -> SpeakerTimes | None:
        """New recordings are seldom among a study's segments, so a file of theirs may lie beside them."""
        if not self.times or self.times.has(recording.name):
            return super().times_for(recording)
        for path in sorted(recording.parent.iterdir()):
            if path.stem == recording.stem and path.suffix.lower() in SEGMENTS:
                return SpeakerTimes(path, self.corpus.encoding)
        if self.is_single:
            self.times.lend(recording.name)
        return super().times_for(recording)


def _has_transcripts(folder: Path, corpus: CorpusSettings) -> bool:
    paths, _ = sort_files(folder, corpus, Findings())
    return not all(has_speaker_labels(path, corpus.encoding, corpus.speaker) for path in paths)


def _read_paths(paths: Sequence[Path], reading: Reading, audio_is_asked: bool, joined: bool = False) -> Reader:
    """Unless `audio_is_asked`, a folder's recordings are read only if it has no transcript.

    With `joined`, the tables in a folder say who is who.
    """
    corpus = CorpusSettings(name="text", path=".", **dict(reading))
    deaf = corpus.model_copy(update={"audio": None})
    reader = _Loose(corpus, ())
    reader.is_single = len(paths) == 1 and paths[0].is_file()
    for path in paths:
        reader.corpus = corpus
        try:
            if path.is_dir():
                reader.corpus = corpus if audio_is_asked or not _has_transcripts(path, deaf) else deaf
                tables = reader.folder(path)
                reader.join([table._replace(meanings=table.meanings - {"label"}) for table in tables] * joined, None)
            elif path.suffix.lower() in (CHAT, *PLAIN, *MEDIA) and not _is_table(path, reading):
                reader.records.append(reader.file(path))
            else:
                reader.table(path)
        except Unreadable as error:
            reader.findings.errors += error.messages
    return reader


def read_texts(paths: Sequence[Path], reading: Reading, audio_is_asked: bool = True) -> tuple[list[Record], Findings]:
    """Transcripts from files, folders and tables, in the order given and without regard to labels."""
    reader = _read_paths(paths, reading, audio_is_asked)
    return reader.records, reader.findings.gather()


def read_new(
    paths: Sequence[Path], texts: Mapping[str, str], reading: Reading, audio_is_asked: bool = True
) -> tuple[list[Record], Findings]:
    """The same, and texts by id, for scoring: there must be some, and each needs an id of its own."""
    reader = _read_paths(paths, reading, audio_is_asked, joined=True)
    for id_, text in texts.items():
        reader.row(Row(f"texts[{id_!r}]", {"id": str(id_), "text": text if isinstance(text, str) else ""}))
    reader.check_ids()
    read_further(reader.records, reader.findings)
    if not reader.records and not reader.findings.errors:
        reader.findings.errors += reader.findings.left_out
        reader.findings.errors.append(
            f"{some(paths) or 'predict'}: no transcripts. Give a table with id and text, recordings, or {KINDS}."
        )
    counts = Counter(record.id for record in reader.records)
    return [record for record in reader.records if counts[record.id] == 1], reader.findings.gather()


def _is_table(path: Path, reading: Reading) -> bool:
    """Tells a table of transcripts in a .csv, .tsv or .txt file from one transcript."""
    try:
        return (
            path.suffix.lower() in TABLES
            and "text"
            in read_table(path, column_names(reading.columns), Findings(), encoding=reading.encoding).meanings
        ) or is_other_csv(path, reading.encoding)
    except Unreadable:
        return is_other_csv(path, reading.encoding)
