"""New transcripts and recordings for `predict`, read as the support corpus was."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.record import Record
from da4icl.corpus.standalone import read_new
from da4icl.corpus.tables.speaker_file import read_speakers
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.pipeline.in_process import ONE_AT_A_TIME
from da4icl.settings import AudioSettings, ModelSettings, Reading
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.study_folder import opened
from da4icl.transcription.standalone import transcribe_records

PathLike = str | os.PathLike[str]
TYPED = (
    "It was transcribed by a recogniser, and the support set came as text. If people typed that, the two may differ."
)


class NewTranscripts(NamedTuple):
    """What the caller of `predict` gives it to score."""

    paths: PathLike | Iterable[PathLike]
    texts: Mapping[str, str] | None  # by id
    segments: PathLike | None
    one_speaker: bool


def _within(home: Path, name: str | None) -> str | None:
    return str(home / Path(name).expanduser()) if name else None


def read_transcripts(
    new: NewTranscripts, reading: Reading, home: Path, recogniser: LockedModel | None, where: ModelSettings
) -> tuple[list[Record], Findings]:
    """Reads the new transcripts, and transcribes the recordings among them.

    The paths in `reading` start from `home`. Where it has no `audio`, a recording gets the defaults.
    """
    if not isinstance(new.texts, Mapping | None):
        raise StudyError('texts should give each text by its id, as in {"p1": "the boy takes a cookie"}')
    audio_is_asked = reading.audio is not None
    audio = reading.audio or AudioSettings(language=ANY_LANGUAGE)
    audio = audio.model_copy(update={"segments": str(new.segments) if new.segments else _within(home, audio.segments)})
    changes = {
        "speaker_file": _within(home, reading.speaker_file),
        "one_speaker": reading.one_speaker or new.one_speaker,
        "audio": audio,
    }
    reading = reading.model_copy(update=changes)
    findings = Findings()
    read_speakers(reading, findings)
    findings.stop_on_errors()

    names = [new.paths] if isinstance(new.paths, str | os.PathLike) else new.paths
    paths = [Path(name).expanduser() for name in names]
    records, findings = read_new(paths, new.texts or {}, reading, audio_is_asked)
    if any(record.waits for record in records):
        with ONE_AT_A_TIME, opened(home):
            records = transcribe_records(records, reading, findings, recogniser, where)
    return records, findings
