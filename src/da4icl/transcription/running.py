"""Transcribes what has not been transcribed before."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from da4icl.corpus.problems import Findings
from da4icl.corpus.record import Record
from da4icl.corpus.recordings import Heard
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.engine.progress import Progress
from da4icl.files import replacing
from da4icl.hashing import digest
from da4icl.methods.task import Pretrained
from da4icl.settings import AudioSettings, ModelSettings, Reading
from da4icl.transcription.records import requests_of, worded
from da4icl.transcription.request import EDITION, Request, check_recogniser


class Kept:
    """A model's part of the memo: a file for each recording."""

    def __init__(self, memo: Path, model: LockedModel) -> None:
        self._folder = memo / "transcriptions" / digest(model.identity)

    def _path(self, request: Request) -> Path:
        return self._folder / f"{request.name}.json"

    def _stored(self, requests: Sequence[Request]) -> dict[str, Heard]:
        """The transcriptions of any edition, by name. A damaged file counts as none."""
        stored: dict[str, Heard] = {}
        for request in requests:
            with suppress(OSError, ValueError):
                seal, _, body = self._path(request).read_text(encoding="utf-8").partition("\n")
                if seal == digest(body):
                    stored[request.name] = Heard.model_validate_json(body)
        return stored

    def current(self, requests: Sequence[Request]) -> dict[str, Heard]:
        """The transcriptions that are known to hold, by name."""
        return {name: heard for name, heard in self._stored(requests).items() if heard.edition == EDITION}

    def find(self, requests: Sequence[Request]) -> dict[str, Heard]:
        """The transcriptions that a run is likely to use, by name. It decodes nothing and imports no torch.

        An earlier edition's counts if it has words. One without may have missed soft speech.
        """
        stored = self._stored(requests)
        return {name: heard for name, heard in stored.items() if heard.edition == EDITION or heard.text(pauses=False)}

    def review(self, requests: Sequence[Request]) -> None:
        """Keeps an earlier edition's transcription if Whisper would be given the same sound, and else removes it."""
        stored = self._stored(requests)
        for name, request in {request.name: request for request in requests}.items():
            if name in stored and stored[name].edition < EDITION:
                from da4icl.transcription.voice import find_speech

                if find_speech(request.recording).is_plain:
                    self.add(request, stored[name].model_copy(update={"edition": EDITION}))
                else:
                    self._path(request).unlink(missing_ok=True)

    def add(self, request: Request, heard: Heard) -> None:
        with replacing(self._path(request)) as scratch:
            scratch.write_text(f"{digest(body := heard.model_dump_json())}\n{body}", encoding="utf-8")


def transcribe(start: Pretrained, requests: Sequence[Request], kept: Kept | None = None) -> dict[str, Heard]:
    """The transcriptions, by name. If all are kept and current, it imports no torch."""
    if kept:
        kept.review(requests)
    found = kept.current(requests) if kept else {}
    if missing := list({request.name: request for request in requests if request.name not in found}.values()):
        from da4icl.transcription.batches import transcriptions
        from da4icl.transcription.whisper import Whisper

        whisper, seconds = Whisper(start), {request.name: round(request.recording.seconds) or 1 for request in missing}
        progress = Progress(sum(seconds.values()), "seconds of audio")
        for request, heard in transcriptions(whisper, missing):
            found[request.name] = heard
            if kept:
                kept.add(request, heard)
            progress.advance(seconds[request.name])
    return found


def transcribed(
    records: Sequence[Record],
    reading: Reading,
    findings: Findings,
    model: LockedModel | None = None,
    where: ModelSettings | None = None,
) -> list[Record]:
    """For recordings outside a study, of which nothing is kept. `model` is the recogniser, if one is pinned."""
    audio, where = reading.audio or AudioSettings(), where or ModelSettings()
    check_recogniser(model := model or ModelLock().pin(audio.recogniser(where)), audio)
    heard = transcribe(Pretrained(model, where.device, where.threads), requests_of(records, audio))
    return worded("The new transcripts", records, reading, heard, findings)
