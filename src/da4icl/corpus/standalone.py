"""Reads files, folders and tables that belong to no corpus, for `da4icl text` and `da4icl predict`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from da4icl.corpus.audio.recordings import SpeakerTimes
from da4icl.corpus.audio.segments import SEGMENTS, has_speaker_labels
from da4icl.corpus.columns import read_measurements
from da4icl.corpus.files import KINDS, MEDIA, TABLES, TRANSCRIPTS, clean_id
from da4icl.corpus.folders import sort_files
from da4icl.corpus.headers import advise_renaming
from da4icl.corpus.plain import is_other_csv
from da4icl.corpus.reader import Reader
from da4icl.corpus.record import Record, Row
from da4icl.corpus.table import Advice, read_table
from da4icl.errors import some
from da4icl.findings import Findings, Severity, Unreadable
from da4icl.settings import CorpusSettings, Reading


class _StandaloneReader(Reader):
    """A reader without labels, which knows what it found in each transcript, and looks for segments beside it."""

    refuses_codes = False  # `predict` gives so short a text its row, with no answer

    def __init__(self, corpus: CorpusSettings, reads_one_file: bool) -> None:
        super().__init__(corpus)
        self._reads_one_file = reads_one_file
        self.findings_by_id: dict[str, Findings] = defaultdict(Findings)

    @contextmanager
    def _noting(self, id_: str) -> Iterator[None]:
        """Copies all that is found meanwhile to the findings of this id."""
        before = len(self.findings.items)
        yield
        self.findings_by_id[id_].items += self.findings.items[before:]

    def file(self, path: Path) -> Record:
        with self._noting(clean_id(path.name)):
            return super().file(path)

    def row(self, row: Row) -> None:
        with self._noting(row.id):
            super().row(row)

    def advice_for(self, path: Path) -> Advice:
        """`columns` must go on suiting the study's own tables, and an export has no config."""
        return advise_renaming

    def times_for(self, recording: Path) -> SpeakerTimes | None:
        """New recordings are seldom among a study's segments, so a file of theirs may lie beside them."""
        if not self.times or self.times.has(recording.name):
            return super().times_for(recording)
        for path in sorted(recording.parent.iterdir()):
            if path.stem == recording.stem and path.suffix.lower() in SEGMENTS:
                return SpeakerTimes(path, self.corpus.encoding)
        if self._reads_one_file:
            self.times.lend(recording.name)
        return super().times_for(recording)


def _has_transcripts(folder: Path, corpus: CorpusSettings) -> bool:
    paths, _, _ = sort_files(folder, corpus, Findings())
    return not all(has_speaker_labels(path, corpus.encoding, corpus.speaker) for path in paths)


def _is_table(path: Path, reading: Reading) -> bool:
    """Tells a table of transcripts in a .csv, .tsv or .txt file from one transcript."""
    if not reading.is_speech:
        return path.suffix.lower() != ".txt"
    if path.suffix.lower() in TABLES:
        with suppress(Unreadable):
            if "text" in read_table(path, reading.columns.names(), encoding=reading.encoding).meanings:
                return True
    return is_other_csv(path, reading.encoding)


def _read_paths(paths: Sequence[Path], reading: Reading, audio_is_asked: bool, with_tables: bool) -> _StandaloneReader:
    """Unless `audio_is_asked`, a folder's recordings are read only if it has no transcript.

    If `with_tables`, the tables in a folder say who is who.
    """
    corpus = CorpusSettings(name="text", path=".", **dict(reading))
    without_audio = corpus.model_copy(update={"audio": None})
    reader = _StandaloneReader(corpus, reads_one_file=len(paths) == 1 and paths[0].is_file())
    for path in paths:
        reader.corpus = corpus
        reader.columns = corpus.columns
        try:
            if path.is_dir():
                if not audio_is_asked and _has_transcripts(path, without_audio):
                    reader.corpus = without_audio
                tables = reader.folder(path)
                if with_tables:
                    reader.join([table._replace(meanings=table.meanings - {"label"}) for table in tables], None)
            elif path.suffix.lower() in (*TRANSCRIPTS, *MEDIA) and not _is_table(path, reading):
                reader.records.append(reader.file(path))
            else:
                reader.table(path)
        except Unreadable as error:
            reader.findings.error(*error.messages)
    return reader


def read_texts(paths: Sequence[Path], reading: Reading, audio_is_asked: bool = True) -> tuple[list[Record], Findings]:
    """Transcripts from files, folders and tables, in the order given and without regard to labels."""
    reader = _read_paths(paths, reading, audio_is_asked, with_tables=False)
    return reader.records, reader.findings.merge()


def read_new(
    paths: Sequence[Path], texts: Mapping[str, str], reading: Reading, audio_is_asked: bool = True
) -> tuple[list[Record], Findings]:
    """Transcripts to be scored, from paths and from texts by id. There must be some, each with an id of its own.

    Those that are refused are left out, and each of the others has its own `warnings`.
    """
    reader = _read_paths(paths, reading, audio_is_asked, with_tables=True)
    for id_, text in texts.items():
        reader.row(Row(f"texts[{id_!r}]", {"id": str(id_), "text": text if isinstance(text, str) else ""}))
    reader.check_ids()
    read_measurements(reader.records, reader.findings)
    if not reader.records and not reader.has_refusals:
        reader.findings.error(
            *(item.case or item.text for item in reader.findings.items if item.severity == Severity.LEFT_OUT)
        )
        reader.findings.error(
            f"{some(paths) or 'predict'}: no transcripts. Give a table with id and text, recordings, or {KINDS}."
        )
    counts = Counter(record.id for record in reader.records)
    usable = []
    for record in reader.records:
        own = reader.findings_by_id[record.id]
        if counts[record.id] == 1 and not own.errors:
            usable.append(replace(record, warnings=[*own.warnings, *own.left_out]))
    return usable, reader.findings.merge()
