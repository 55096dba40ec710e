"""The strict base of all settings, the wording of what they refuse, and the settings of a model and a recogniser."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from da4icl.errors import suggest

MOST = 1000  # of folds, seeds, pairs, members and methods
ANY_LANGUAGE = "auto"
# Names in the results that no label or method may take.
UNREADABLE = "unreadable"  # an answer that gives no label
MAJORITY = "majority-class"  # the baseline for classes
MEAN = "mean"  # the baseline for a number


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number")
    return value


Number = Annotated[float, BeforeValidator(_not_a_switch)]
Count = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=0)]
Positive = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]
# YAML reads off, no and null as values of their own, and --config passes them on as text.
OrNone = BeforeValidator(lambda value: "none" if value in (False, None, "false", "False", "null", "None") else value)
NULLS = ("null", "none", "None")
NullFromText = BeforeValidator(lambda value: None if value in NULLS else value)


def nulls_from_text(given: dict[str, Any], optional: set[str]) -> dict[str, Any]:
    """Makes None of each optional value that says so in words: Snakemake's --config turns a nested null into text."""
    nulls = {key: None for key, value in given.items() if key in optional and value in NULLS}
    return given | nulls


class Strict(BaseModel):
    """Settings that cannot be changed, and that refuse an unknown key with the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if unknown := [key for key in values if key not in cls.model_fields]:
            raise ValueError(" ".join(f"unknown key '{key}'. {suggest(key, cls.model_fields)}" for key in unknown))
        optional = {name for name, field in cls.model_fields.items() if field.default is None}
        return nulls_from_text(values, optional)


def complaints(error: ValidationError, place: str = "") -> Iterator[str]:
    """A line for each bad value, with its place in the config."""
    for item in error.errors():
        where = place + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in item["loc"])
        value = item["input"]
        if item["type"] == "value_error":
            message = str(item["ctx"]["error"])
        elif item["type"] == "literal_error":
            message = f"{value!r} is not valid. " + suggest(value, re.findall(r"'(.*?)'", item["ctx"]["expected"]))
        elif item["type"] == "missing":
            message = "is missing."
        elif item["type"] == "string_type" and isinstance(value, bool):
            message = "YAML reads this word as true or false. Put it in quotes."
        elif item["type"] == "model_type":
            message = f"should be a mapping such as {{name: ...}}, not {value!r}."
        else:
            message = f"{item['msg'].replace('valid tuple', 'list').removeprefix('Input ')}, not {value!r}."
        yield f"{where.lstrip('.')}: {message}" if where else message


class ModelSettings(Strict):
    """The config's `model`, or a method's."""

    name: Name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A causal language model with a fast tokenizer: a name on the Hugging Face Hub, or a folder. Code that comes with
    it is never run."""
    revision: Name = "main"
    """A branch or commit. `model.lock` records the commit on first use."""
    device: str = "auto"
    """`auto`, `cpu`, `mps`, `cuda`, or one GPU such as `cuda:1`. A model that would fill over 80% of the first GPU is
    spread over all of them, unless you name one."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The precision. `auto` gives float32 on a CPU, bfloat16 on a cluster or on a GPU that has it, and float16 on other
    GPUs."""
    quantize: Annotated[Literal["none", "8bit", "4bit"], OrNone] = "none"
    """Makes the weights smaller, and moves the margins. It needs the extra `quantize`."""
    threads: Positive | None = None
    """The most CPU threads for a model job. By default it uses all cores, up to your `OMP_NUM_THREADS`."""

    @field_validator("device")
    @classmethod
    def _device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise ValueError(f"'{device}' is not valid. {suggest(device, ('auto', 'cpu', 'cuda', 'cuda:0', 'mps'))}")
        return device

    @property
    def key(self) -> str:
        """A text that is equal for settings that the lock pins alike."""
        key = f"{self.name}@{self.revision} {self.dtype} {self.device}"
        return key if self.quantize == "none" else f"{key} {self.quantize}"

    @property
    def short_name(self) -> str:
        """The model as a table shows it: without its owner or its parent folders."""
        name = self.name.rstrip("/").rpartition("/")[2]
        if self.revision != "main":
            name += f"@{self.revision}"
        if self.quantize != "none":
            name += f"-{self.quantize}"
        return name

    def under(self, override: Any) -> Any:
        """These settings beneath a method's `model`, a name or a mapping. Anything else is left for validation."""
        if override in (None, *NULLS):
            return None
        changes = {"name": override} if isinstance(override, str) else override
        if not isinstance(changes, dict):
            return changes
        inherited = self.model_dump()
        if changes.get("name", self.name) != self.name:
            del inherited["revision"]  # which belongs to its model alone
        return inherited | changes


def _channel_number(channel: Any) -> Any:
    return {"left": 0, "right": 1}.get(channel, channel) if isinstance(channel, str) else channel


class AudioSettings(Strict):
    """The config's `audio`: the recogniser, and which speech in a recording is the participant's."""

    model: Name = "openai/whisper-small"
    """A Whisper model: a name on the Hugging Face Hub, or a folder."""
    revision: Name = "main"
    """A branch or commit. `model.lock` records the commit on first use."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The recogniser's precision."""
    language: Name = "en"
    """The language's code, such as `en`, `es`, `pt` or `zh`. `auto` detects it for each recording."""
    prompt: str | dict[str, str] | None = None
    """A text with fillers for Whisper to imitate, or one for each language. Model-written ones are built in for `en`,
    `es`, `pt` and `zh`. An empty text turns them off."""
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
