"""The settings that a method's jobs share."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pydantic import Field
from tokenizers import Tokenizer

from da4icl.engine.lock import LockedModel
from da4icl.methods.fitting.rows import study_task
from da4icl.methods.task import Pretrained, Task
from da4icl.prompt import ModelCard, Prompter
from da4icl.retrieval import Transcript
from da4icl.settings import Label, ModelSettings, PromptSettings
from da4icl.settings.types import Strict

if TYPE_CHECKING:  # only the plan has these
    from da4icl.config.study import Settings
    from da4icl.methods.base import Method


class JobSettings(Strict):
    """What is predicted, with which model and prompt. A job's params have this as `setup`."""

    labels: tuple[Label, ...]
    quantity: str | None = None  # the number that is predicted in place of the label
    model: LockedModel | None = None  # the language model, or the encoder that a method trains
    prompt: PromptSettings | None = None  # with a language model
    max_transcript_tokens: int | None = None
    # Where the model runs is in no key.
    device: str = Field("auto", exclude=True)
    threads: int | None = Field(None, exclude=True)

    @classmethod
    def without_model(cls, settings: "Settings") -> "JobSettings":
        """The settings of a job that needs no model."""
        return cls(labels=settings.labels, quantity=settings.quantity)

    @classmethod
    def on(cls, settings: "Settings", model: LockedModel, where: ModelSettings, prompted: bool = True) -> "JobSettings":
        """The settings of a job on this model, with the device and threads of `where`."""
        fields: dict[str, object] = {"model": model, "device": where.device, "threads": where.threads}
        if prompted:
            fields |= {"prompt": settings.prompt, "max_transcript_tokens": settings.max_transcript_tokens}
        return cls.without_model(settings).model_copy(update=fields)

    @classmethod
    def of(cls, settings: "Settings", part: "Method", pin: Callable[[ModelSettings], LockedModel]) -> "JobSettings":
        """The settings of the jobs for one part of a method."""
        if part.needs.language_model:
            return cls.on(settings, pin(settings.model_of(part)), settings.model_of(part))
        if part.needs.encoder:
            return cls.on(settings, pin(part.needs.encoder), settings.model, prompted=False)
        return cls.without_model(settings)

    @property
    def model_name(self) -> str:
        """The last part of the model's name, for the names of artifacts."""
        return self.model.name.rstrip("/").rpartition("/")[2] if self.model else "no-model"

    def start(self, parameters: int = 0) -> Pretrained:
        """The job's model, and where that may run."""
        if self.model is None:
            raise TypeError("This setup has no model")
        return Pretrained(self.model, self.device, self.threads, parameters)

    def prompter(self, card: ModelCard, tokenizer: Tokenizer) -> Prompter:
        """What builds the job's prompts, for the model with this card and tokenizer."""
        texts = {label.name: label.text for label in self.labels}
        return Prompter(card, tokenizer, self.prompt or PromptSettings(), texts, self.max_transcript_tokens)

    def task(self, support: Sequence[Transcript], queries: Sequence[Transcript]) -> Task:
        """A task with the job's target, and no model yet."""
        return study_task(self.labels, self.quantity, support, queries)
