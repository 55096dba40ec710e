"""The model that transcribes, and whether its files can serve the settings."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from da4icl.engine.loading import model_folder
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, suggest
from da4icl.settings import AudioSettings
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.transcription.request import prompts_of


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
