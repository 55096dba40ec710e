"""Transcribes recordings that belong to no corpus, for `da4icl text` and `da4icl predict`. Nothing of them is kept."""

from collections.abc import Sequence

from da4icl.corpus.record import Record
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.findings import Findings
from da4icl.settings import AudioSettings, ModelSettings, Reading
from da4icl.transcription.recogniser import Recogniser, check_recogniser
from da4icl.transcription.records import requests_of, with_transcriptions
from da4icl.transcription.transcribing import transcribe


def transcribe_records(
    records: Sequence[Record],
    reading: Reading,
    findings: Findings,
    model: LockedModel | None = None,
    where: ModelSettings | None = None,
) -> list[Record]:
    """The records with their recordings' words. `model` is the recogniser, if one is pinned; `where` has its device."""
    audio = reading.audio or AudioSettings()
    where = where or ModelSettings()
    model = model or ModelLock().pin(audio.recogniser(where))
    check_recogniser(model, audio)
    transcriptions = transcribe(Recogniser(model, where.device, where.threads), requests_of(records, audio))
    return with_transcriptions("The new transcripts", records, reading, transcriptions, findings)
