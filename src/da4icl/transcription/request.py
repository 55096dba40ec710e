"""One recording with all that decides its words, and whether a model can serve that."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import ByteLevelBPETokenizer, Tokenizer

from da4icl.corpus.record import Recording
from da4icl.engine.loading import model_folder
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, suggest
from da4icl.hashing import digest
from da4icl.settings import AudioSettings
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.transcription.prompts import PROMPTS

VERSION = 1  # Raise it when a change to the code moves the words. Nothing else in the code makes them stale.
# A transcription of an earlier edition was made without repairs and without the second look for soft speech. It holds
# for a recording that needs neither.
EDITION = 2
ANY = "*"  # among the prompts' languages


@dataclass(frozen=True)
class Request:
    recording: Recording
    language: str
    prompts: dict[str, str]  # by language

    @classmethod
    def of(cls, recording: Recording, audio: AudioSettings) -> "Request":
        return cls(recording, audio.language, prompts_of(audio))

    def prompt_for(self, language: str) -> str | None:
        return self.prompts.get(language, self.prompts.get(ANY))

    @cached_property
    def name(self) -> str:
        """Equal for copies of a recording under any name."""
        own = self.recording
        return digest([VERSION, own.checksum, own.channel, own.spans, own.others, self.language, self.prompts])


def prompts_of(audio: AudioSettings) -> dict[str, str]:
    """Only those that can be used, so that editing another transcribes nothing."""
    given = {ANY: audio.prompt} if isinstance(audio.prompt, str) else PROMPTS | (audio.prompt or {})
    return {code: text for code, text in given.items() if audio.language in (code, ANY_LANGUAGE) or code == ANY}


def _json_or_empty(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def _tokenizer(folder: Path, name: str) -> Any:
    """From either of the forms in which Transformers saves it."""
    if (folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    if (folder / "vocab.json").exists() and (folder / "merges.txt").exists():
        return ByteLevelBPETokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
    raise StudyError(
        f"audio.model: {name} has no tokenizer: neither tokenizer.json, nor vocab.json and merges.txt. Copy the "
        "tokenizer's files from the Whisper model that it was trained from."
    )


def check_recogniser(model: LockedModel, audio: AudioSettings) -> None:
    """From its small files alone."""
    folder = model_folder(model, weights=False)
    shape = _json_or_empty(folder / "config.json")
    if shape.get("model_type") != "whisper":
        raise StudyError(
            f"audio.model: {model.name} is not a Whisper model in Transformers' format. Take one such as "
            f"{AudioSettings().model}."
        )
    if not (rules := _json_or_empty(folder / "generation_config.json")):
        raise StudyError(
            f"audio.model: {model.name} has no readable generation_config.json, which names its languages. Copy that "
            "file from the Whisper model that it was trained from."
        )
    known = [code.strip("<|>") for code in rules.get("lang_to_id", ()) if rules.get("is_multilingual", True)] or ["en"]
    if audio.language not in (*known, ANY_LANGUAGE):
        raise StudyError(f"audio.language: {model.name} lacks '{audio.language}'. {suggest(audio.language, known)}")
    tokenizer = _tokenizer(folder, model.name)
    room = shape.get("max_target_positions", 448) // 2
    if (size := max((len(tokenizer.encode(text).ids) for text in prompts_of(audio).values()), default=0)) > room:
        raise StudyError(f"audio.prompt: it has {size} tokens, and {model.name} has room for {room}. Shorten it.")
