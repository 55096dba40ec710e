"""New transcripts and recordings for `predict`, read as the support corpus was."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.loose import read_new
from da4icl.corpus.problems import Findings
from da4icl.corpus.record import Record
from da4icl.corpus.speakers import read_speakers
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError
from da4icl.pipeline.in_process import ONE_AT_A_TIME
from da4icl.settings import AudioSettings, ModelSettings, Reading
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.study_folder import opened
from da4icl.transcription.running import transcribed

PathLike = str | os.PathLike[str]
TYPED = (
    "It was transcribed by a recogniser, and the support set came as text. If people typed that, the two may differ."
)


class New(NamedTuple):
    paths: PathLike | Iterable[PathLike]
    texts: Mapping[str, str] | None
    segments: PathLike | None


def _within(home: Path, name: str | None) -> str | None:
    return name and str(home / Path(name).expanduser())


def read_as(
    new: New, reading: Reading, home: Path, recogniser: LockedModel | None, where: ModelSettings
) -> tuple[list[Record], Findings]:
    """The paths in `reading` start from `home`. Where it has no `audio`, a recording gets the defaults."""
    if not isinstance(new.texts, Mapping | None):
        raise StudyError('texts should give each text by its id, as in {"p1": "the boy takes a cookie"}')
    audio, is_asked = reading.audio or AudioSettings(language=ANY_LANGUAGE), bool(reading.audio)
    audio = audio.model_copy(update={"segments": str(new.segments) if new.segments else _within(home, audio.segments)})
    reading = reading.model_copy(update={"speaker_file": _within(home, reading.speaker_file), "audio": audio})
    read_speakers(reading, findings := Findings())
    findings.stop_on_errors()

    paths = [new.paths] if isinstance(new.paths, str | os.PathLike) else new.paths
    records, findings = read_new([Path(path).expanduser() for path in paths], new.texts or {}, reading, is_asked)
    if any(record.waits for record in records):
        with ONE_AT_A_TIME, opened(home):
            records = transcribed(records, reading, findings, recogniser, where)
    return records, findings
