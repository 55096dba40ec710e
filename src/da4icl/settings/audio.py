"""How recordings are transcribed."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from da4icl.settings.model import ModelSettings
from da4icl.settings.types import Count, Name, Strict

ANY_LANGUAGE = "auto"


def _channel_number(channel: Any) -> Any:
    return {"left": 0, "right": 1}.get(channel, channel) if isinstance(channel, str) else channel


class AudioSettings(Strict):
    """The config's `audio`: the recogniser, and which speech in a recording is the participant's."""

    model: Name = "openai/whisper-small"
    """A Whisper model: a name on the Hugging Face Hub, or a folder."""
    revision: Name = "main"
    """`model.lock` pins its commit on first use."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The recogniser's precision."""
    language: Name = "en"
    """Its code, such as `en`, `es`, `pt` or `zh`. `auto` tells it for each recording."""
    prompt: str | dict[str, str] | None = None
    """A text with fillers that sets the style, or one for each language. By default ours; empty is none."""
    channel: Annotated[Count, BeforeValidator(_channel_number)] | None = None
    """The participant's channel: 0 or `left`, 1 or `right`, and so on."""
    segments: Name | None = None
    """Who speaks when: a folder with a CSV, RTTM, TextGrid or Audacity file for each recording, or one RTTM file."""

    @field_validator("language")
    @classmethod
    def _code(cls, language: str) -> str:
        """The language without its region: pt-BR is pt."""
        match = re.fullmatch(rf"({ANY_LANGUAGE}|[a-z]{{2,3}})(?:[-_]\w+)?", language.lower())
        if not match:
            raise ValueError(f"'{language}' is not a language's code. Give one such as en, es, pt or zh, or auto.")
        return match[1]

    def recogniser(self, where: ModelSettings) -> ModelSettings:
        """The Whisper model's settings. It runs on the device of `where`, which is the study's model."""
        return ModelSettings(
            name=self.model, revision=self.revision, dtype=self.dtype, device=where.device, threads=where.threads
        )
