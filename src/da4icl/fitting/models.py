"""Which model and prompt a method runs with, and the models of this process."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any, Self
from weakref import WeakValueDictionary

from pydantic import Field
from tokenizers import Tokenizer

from da4icl.config.study import Settings
from da4icl.engine.cache import Cache
from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model
from da4icl.engine.lock import LockedModel
from da4icl.engine.model_info import describe
from da4icl.files import read_sealed, sealed, write_json
from da4icl.hashing import digest, package_checksum
from da4icl.methods.base import Method, OnModel
from da4icl.methods.task import FrozenModel, Pretrained, Task, study_task
from da4icl.prompt import ModelInfo, Prompter
from da4icl.retrieval import Transcript
from da4icl.settings import Label
from da4icl.settings.study import PromptSettings
from da4icl.settings.types import ModelSettings, Strict

# The engine puts hooks on a shared model, and training seeds torch's one generator, so threads take turns.
ONE_AT_A_TIME = RLock()

# Loaded models, held weakly so that each is freed with its last engine.
_loaded: WeakValueDictionary[Pretrained, Any] = WeakValueDictionary()


class Setup(Strict):
    """What is predicted, with which model and prompt."""

    labels: tuple[Label, ...]
    quantity: str | None = None  # the number that is predicted in place of the label
    model: LockedModel | None = None  # the language model, or the encoder that a method trains
    prompt: PromptSettings | None = None  # with a language model
    max_transcript_tokens: int | None = None
    # Where the model runs is in no key.
    device: str = Field("auto", exclude=True)
    threads: int | None = Field(None, exclude=True)

    @classmethod
    def of(cls, settings: Settings, part: Method, pin: Callable[[ModelSettings], LockedModel]) -> Self:
        """The setup of one part of a method. `pin` gives a model's commit and precision."""
        fields: dict[str, Any] = {"labels": settings.labels, "quantity": settings.quantity}
        if model := settings.model_of(part):
            fields["model"] = pin(model)
        if isinstance(part, OnModel):
            fields |= {"prompt": settings.prompt, "max_transcript_tokens": settings.max_transcript_tokens}
        return cls(**fields).placed(settings, part)

    def placed(self, settings: Settings, part: Method) -> Self:
        """The setup with the device and the threads that the settings give this part."""
        where = (part.model if isinstance(part, OnModel) else None) or settings.model
        return self.model_copy(update={"device": where.device, "threads": where.threads})

    def task(self, support: Sequence[Transcript], queries: Sequence[Transcript] = ()) -> Task:
        """A task with this target, and no model yet."""
        return study_task(self.labels, self.quantity, support, queries)


def _load(start: Pretrained) -> Any:
    if (model := _loaded.get(start)) is None:
        model = _loaded[start] = load_model(*start)
    return model


_describe = cache(describe)


@cache
def _scratch() -> TemporaryDirectory[str]:
    """A folder for a cache that lasts as long as the process."""
    return TemporaryDirectory(prefix="da4icl-")


class Models:
    """Gives tasks their model. Its weights are loaded for the first pass that the cache lacks."""

    def __init__(self, folder: Path | None = None, is_optional: bool = False) -> None:
        """`folder` is the cache's. With `is_optional` the work goes on if that cannot be written."""
        self.cache = Cache(folder or Path(_scratch().name), is_optional=is_optional)
        self.engines: dict[Pretrained, Engine] = {}
        self._prompters: dict[Setup, Prompter] = {}

    def _description(self, model: LockedModel, prompt: PromptSettings) -> tuple[ModelInfo, str]:
        """A model's shape and its tokenizer. They are cached, since importing Transformers takes seconds."""
        arguments = prompt.chat_template == "auto", prompt.answer_turn
        # Describing a model also refuses a quantisation that it cannot take.
        key = digest([model.revision, model.quantize, arguments, package_checksum()])
        file = self.cache.folder / "models" / f"{key}.json"
        if stored := read_sealed(file):
            return ModelInfo(**stored["model"]), stored["tokenizer"]
        info, tokenizer = _describe(model, *arguments)
        with suppress(OSError):
            write_json(file, sealed({"model": asdict(info), "tokenizer": tokenizer}))
        return info, tokenizer

    def prompter(self, setup: Setup) -> Prompter:
        """What builds the prompts for a setup's language model."""
        if not (setup.model and setup.prompt):
            raise TypeError("This setup has no language model")
        if setup not in self._prompters:
            info, tokenizer = self._description(setup.model, setup.prompt)
            texts = {label.name: label.text for label in setup.labels}
            limit = setup.max_transcript_tokens
            self._prompters[setup] = Prompter(info, Tokenizer.from_str(tokenizer), setup.prompt, texts, limit)
        return self._prompters[setup]

    def attach(self, task: Task, setup: Setup) -> Task:
        """The task with the setup's model, if it has one."""
        if setup.model is None:
            return task
        task = replace(task, pretrained=Pretrained(setup.model, setup.device, setup.threads), cache=self.cache)
        if setup.prompt is None:  # an encoder, which its method loads itself
            return task
        prompter = self.prompter(setup)
        start = task.start._replace(parameters=prompter.info.parameters)
        if start not in self.engines:
            self.engines[start] = Engine(partial(_load, start), setup.model.identity, self.cache)
        frozen = FrozenModel(prompter, self.engines[start], setup.model.rounds_coarsely)
        return replace(task, frozen=frozen, pretrained=start)

    def keep_only(self, setups: Iterable[Setup]) -> None:
        """Frees the memory of every model but those of these setups."""
        wanted = {setup.model for setup in setups}
        self.engines = {start: engine for start, engine in self.engines.items() if start.model in wanted}
