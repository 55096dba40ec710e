"""Gives records the words of their recordings, or of their corrections. It imports no engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from da4icl.corpus.audio.corrections import Corrections
from da4icl.corpus.audio.transcriptions import Transcription, note_languages, with_times, with_words
from da4icl.corpus.reader import finish_record
from da4icl.corpus.record import Record
from da4icl.errors import some
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import AudioSettings, Reading
from da4icl.transcription.request import Request


def requests_of(records: Sequence[Record], audio: AudioSettings | None) -> list[Request]:
    """A request for each record that is a recording."""
    return [Request.of(record.recording, audio) for record in records if record.recording and audio]


def _transcription_of(
    record: Record, audio: AudioSettings | None, transcriptions: Mapping[str, Transcription]
) -> Transcription | None:
    if record.recording and audio:
        return transcriptions.get(Request.of(record.recording, audio).name)
    return None


def with_transcriptions(
    name: str,
    records: Sequence[Record],
    reading: Reading,
    transcriptions: Mapping[str, Transcription],
    findings: Findings,
    corrections: Corrections | None = None,
) -> list[Record]:
    """The records of the corpus of that name, with their recordings' words, and without those that are unreadable.

    `transcriptions` go by their requests' names. A recording with neither one nor a correction keeps its stand-in.
    """
    readable = []
    used: dict[str, Transcription] = {}  # by id
    unused_corrections = dict(corrections.files) if corrections else {}
    for record in records:
        transcription = _transcription_of(record, reading.audio, transcriptions)
        own = Findings()
        try:
            if corrections and record.recording and record.id in unused_corrections:
                path = unused_corrections.pop(record.id)
                own.note(Case(f"{name}: your correction was used in {{cases}}.", str(path)))
                record = finish_record(corrections.applied(record, own), reading)
            elif transcription:
                record = finish_record(with_words(record, transcription, reading, own), reading)
                used[record.id] = transcription
            if not own.errors:
                record = replace(record, warnings=[*record.warnings, *own.warnings])
                readable.append(with_times(record, transcription) if transcription else record)
        except Unreadable as error:
            own.unreadable(error, reading.skip_unreadable)
        findings.extend(own)
    if unused_corrections:
        paths = some(unused_corrections.values())
        findings.warn(f"{name}: not used, since no recording of that id is read: {paths}.")
    note_languages(name, used, findings)
    findings.merge()
    return readable
