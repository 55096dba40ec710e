"""Keeps transcriptions, so that no recording is transcribed twice."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from da4icl.corpus.audio.transcriptions import Transcription
from da4icl.engine.lock import LockedModel
from da4icl.files import replacing
from da4icl.hashing import digest
from da4icl.transcription.request import EDITION, Request


def _is_current(transcription: Transcription) -> bool:
    return transcription.edition == EDITION and transcription.turns is not None


class TranscriptionMemo:
    """A model's part of the memo: a file for each recording."""

    def __init__(self, memo: Path, model: LockedModel) -> None:
        self._folder = memo / "transcriptions" / digest(model.identity)

    def _path(self, request: Request) -> Path:
        return self._folder / f"{request.name}.json"

    def _stored(self, requests: Sequence[Request]) -> dict[str, Transcription]:
        """The transcriptions of any edition, by name. A damaged file counts as none."""
        stored: dict[str, Transcription] = {}
        for request in requests:
            with suppress(OSError, ValueError):
                seal, _, body = self._path(request).read_text(encoding="utf-8").partition("\n")
                if seal == digest(body):
                    stored[request.name] = Transcription.model_validate_json(body)
        return stored

    def current(self, requests: Sequence[Request]) -> dict[str, Transcription]:
        """The transcriptions that are known to hold and that have their times, by name."""
        stored = self._stored(requests)
        return {name: transcription for name, transcription in stored.items() if _is_current(transcription)}

    def find(self, requests: Sequence[Request]) -> dict[str, Transcription]:
        """The transcriptions that a run is likely to use, by name. It decodes nothing and imports no torch.

        An earlier edition's counts if it has words. One without may have missed soft speech.
        """
        stored = self._stored(requests)
        return {
            name: transcription
            for name, transcription in stored.items()
            if transcription.edition == EDITION or transcription.text(pauses=False)
        }

    def review(self, requests: Sequence[Request]) -> None:
        """Brings transcriptions up to date with the voice detector alone, which also gives those without times theirs.

        An earlier edition's is kept if Whisper would be given the same sound, and else removed.
        """
        stored = self._stored(requests)
        for name, request in {request.name: request for request in requests}.items():
            if name in stored and stored[name].edition <= EDITION and not _is_current(stored[name]):
                from da4icl.transcription.voice import find_speech

                speech = find_speech(request.recording)
                if stored[name].edition == EDITION or speech.is_plain:
                    self.add(request, stored[name].model_copy(update={"edition": EDITION, "turns": speech.turns()}))
                else:
                    self._path(request).unlink(missing_ok=True)

    def add(self, request: Request, transcription: Transcription) -> None:
        """Stores a transcription under a line with its digest, which shows any damage."""
        body = transcription.model_dump_json()
        with replacing(self._path(request)) as scratch:
            scratch.write_text(f"{digest(body)}\n{body}", encoding="utf-8")
