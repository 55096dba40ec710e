"""How recordings are transcribed."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from da4icl.settings.model import ModelSettings
from da4icl.settings.types import Count, Name, Strict

ANY_LANGUAGE = "auto"


def _side(given: Any) -> Any:
    return {"left": 0, "right": 1}.get(given, given) if isinstance(given, str) else given


class AudioSettings(Strict):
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
    channel: Annotated[Count, BeforeValidator(_side)] | None = None
    """The participant's channel: 0 or `left`, 1 or `right`, and so on."""
    segments: Name | None = None
    """Who speaks when: a folder with a CSV, RTTM, TextGrid or Audacity file for each recording, or one RTTM file."""

    @field_validator("language")
    @classmethod
    def _code(cls, language: str) -> str:
        if not (found := re.fullmatch(rf"({ANY_LANGUAGE}|[a-z]{{2,3}})(?:[-_]\w+)?", language.lower())):
            raise ValueError(f"'{language}' is not a language's code. Give one such as en, es, pt or zh, or auto.")
        return found[1]

    def recogniser(self, where: ModelSettings) -> ModelSettings:
        """It runs where the study's model does."""
        own = {"name": self.model, "revision": self.revision, "dtype": self.dtype}
        return ModelSettings.model_validate(own | {"device": where.device, "threads": where.threads})
