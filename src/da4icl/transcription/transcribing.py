"""Transcribes what the cache lacks. PyTorch is imported only if there is something to do."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from da4icl.corpus.record import Record
from da4icl.engine.engine import Progress
from da4icl.engine.lock import LockedModel, ModelLock, model_folder
from da4icl.errors import StudyError, suggest
from da4icl.files import replacing
from da4icl.findings import Findings
from da4icl.hashing import digest
from da4icl.settings import AudioSettings, ModelSettings, Reading
from da4icl.settings.types import ANY_LANGUAGE
from da4icl.transcription.records import EDITION, Request, Transcription, prompts_of, requests_of, with_transcriptions


class Recogniser(NamedTuple):
    """A locked Whisper model, and where it may run."""

    model: LockedModel
    device: str = "auto"
    threads: int | None = None


def _json_or_empty(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def _tokenizer(folder: Path, name: str) -> Any:
    """The model's tokenizer, from either of the forms in which Transformers saves it."""
    from tokenizers import ByteLevelBPETokenizer, Tokenizer

    if (folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    if (folder / "vocab.json").exists() and (folder / "merges.txt").exists():
        return ByteLevelBPETokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
    raise StudyError(
        f"audio.model: {name} has no tokenizer: neither tokenizer.json, nor vocab.json and merges.txt. Copy the "
        "tokenizer's files from the Whisper model that it was trained from."
    )


def check_recogniser(model: LockedModel, audio: AudioSettings) -> None:
    """Refuses a model that is no Whisper, or lacks the language or the room for the prompt. It reads no weights."""
    folder = model_folder(model, weights=False)
    config = _json_or_empty(folder / "config.json")
    if config.get("model_type") != "whisper":
        raise StudyError(
            f"audio.model: {model.name} is not a Whisper model in Transformers' format. Take one such as "
            f"{AudioSettings().model}."
        )
    generation = _json_or_empty(folder / "generation_config.json")
    if not generation:
        raise StudyError(
            f"audio.model: {model.name} has no readable generation_config.json, which names its languages. Copy that "
            "file from the Whisper model that it was trained from."
        )
    tokens = generation.get("lang_to_id", ()) if generation.get("is_multilingual", True) else ()
    known = [token.strip("<|>") for token in tokens] or ["en"]
    if audio.language not in (*known, ANY_LANGUAGE):
        raise StudyError(f"audio.language: {model.name} lacks '{audio.language}'. {suggest(audio.language, known)}")
    tokenizer = _tokenizer(folder, model.name)
    room = config.get("max_target_positions", 448) // 2
    size = max((len(tokenizer.encode(text).ids) for text in prompts_of(audio).values()), default=0)
    if size > room:
        raise StudyError(f"audio.prompt: it has {size} tokens, and {model.name} has room for {room}. Shorten it.")


def _is_current(transcription: Transcription) -> bool:
    return transcription.edition == EDITION and transcription.turns is not None


class TranscriptionCache:
    """One model's transcriptions, a file for each request, so that no recording is transcribed twice."""

    def __init__(self, root: Path, model: LockedModel) -> None:
        self._folder = root / "transcriptions" / digest(model.identity)

    def _path(self, request: Request) -> Path:
        return self._folder / f"{request.name}.json"

    def _stored(self, requests: Sequence[Request]) -> dict[str, Transcription]:
        """The transcriptions of any edition, by name. A damaged file counts as none."""
        stored: dict[str, Transcription] = {}
        for request in requests:
            with suppress(OSError, ValueError):
                stated_digest, _, body = self._path(request).read_text(encoding="utf-8").partition("\n")
                if stated_digest == digest(body):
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


def transcribe(
    recogniser: Recogniser, requests: Sequence[Request], cache: TranscriptionCache | None = None
) -> dict[str, Transcription]:
    """The transcriptions, by their requests' names."""
    by_name: dict[str, Transcription] = {}
    if cache:
        cache.review(requests)
        by_name = cache.current(requests)
    missing = {request.name: request for request in requests if request.name not in by_name}
    if not missing:
        return by_name

    from da4icl.transcription.whisper import Whisper, transcriptions

    whisper = Whisper(*recogniser)
    seconds = {name: round(request.recording.seconds) or 1 for name, request in missing.items()}
    progress = Progress(sum(seconds.values()), "seconds of audio")
    for request, transcription in transcriptions(whisper, missing.values()):
        by_name[request.name] = transcription
        if cache:
            cache.add(request, transcription)
        progress.advance(seconds[request.name])
    return by_name


def transcribe_records(
    records: Sequence[Record],
    reading: Reading,
    findings: Findings,
    model: LockedModel | None = None,
    where: ModelSettings | None = None,
) -> list[Record]:
    """The records with their recordings' words, for `da4icl text` and `predict`. Nothing of them is stored.

    `model` is the recogniser, if one is pinned, and `where` has its device.
    """
    audio = reading.audio or AudioSettings()
    where = where or ModelSettings()
    model = model or ModelLock().pin(audio.recogniser(where))
    check_recogniser(model, audio)
    transcriptions = transcribe(Recogniser(model, where.device, where.threads), requests_of(records, audio))
    return with_transcriptions("The new transcripts", records, reading, transcriptions, findings)
