"""LoRA on the study's model, trained to name the label (Table 12) or to write the transcript given it (Table 13)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from da4icl.engine.loading import import_bitsandbytes, load_model
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.methods.base import OnModel
from da4icl.methods.task import Task
from da4icl.methods.trained import Learner, Trained
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings import fill
from da4icl.settings.types import Number, Positive
from da4icl.target import Target

if TYPE_CHECKING:
    from torch import Tensor


def _targets(model: Any) -> list[str] | None:
    """The layers to adapt, or None for peft's default. Where it has none, those that it takes for Llama."""
    import torch
    from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as DEFAULTS

    from da4icl.engine.layers import decoder_layers

    in_layers = set(decoder_layers(model).modules())  # and so not in an image encoder
    linear = [name for name, part in model.named_modules() if isinstance(part, torch.nn.Linear) and part in in_layers]
    usual = [name for name in linear if name.endswith((".q_proj", ".v_proj", ".qkv_proj"))]
    return None if model.config.model_type in DEFAULTS else usual or linear


@contextmanager
def _restoring(model: Any) -> Iterator[None]:
    """Undoes what peft and training do to a model, even halfway: layers are wrapped, frozen, and set to train."""
    children = [(parent, name, child) for parent in model.modules() for name, child in parent.named_children()]
    modes = [(module, module.training) for module in model.modules()]
    gradients = [(parameter, parameter.requires_grad) for parameter in model.parameters()]
    try:
        yield
    finally:
        for parent, name, child in children:
            setattr(parent, name, child)
        for module, is_training in modes:
            module.training = is_training
        for parameter, requires_grad in gradients:
            parameter.requires_grad = requires_grad
        vars(model).pop("peft_config", None)


class Adapted:
    """The language model with an adapter."""

    def __init__(self, task: Task, method: Lora, model: Any) -> None:
        """Puts a new adapter into `model`."""
        import_bitsandbytes()  # before peft does
        from peft import LoraConfig, inject_adapter_in_model

        self._method = method
        self.prompter = task.model.prompter
        self._device = model.device
        config = LoraConfig(r=method.rank, lora_alpha=method.alpha, target_modules=_targets(model))
        try:
            self.net = inject_adapter_in_model(config, model)
        except ValueError as error:
            raise StudyError(f"peft cannot put LoRA on this model: {error} Remove {method.use}.") from None
        for parameter in self.net.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()

    def reset(self) -> None:
        for module in self.net.modules():
            if hasattr(module, "reset_lora_parameters"):
                module.reset_lora_parameters("default", True)

    def logits(self, tokens: Sequence[int], last: int) -> Tensor:
        """The logits at the `last` positions of these tokens."""
        import torch

        ids = torch.tensor([list(map(int, tokens))], device=self._device)
        return self.net(input_ids=ids, use_cache=False, logits_to_keep=last).logits[0, -last:].float()

    def log_likelihoods(self, transcript: Transcript, label: str) -> Tensor:
        """The log-likelihood of each token that the method learns to write, under this label."""
        import torch

        method = self._method
        prompt, written = method.example(self.prompter, transcript, label)
        context = self.prompter.info.context
        if context and len(prompt) + len(written) > context:
            raise StudyError(f"{transcript.id} is too long for {method.use} on this model. Set max_transcript_tokens.")
        logits = self.logits([*prompt, *written[:-1]], len(written))
        return -torch.nn.functional.cross_entropy(logits, torch.tensor(written, device=logits.device), reduction="none")

    def losses(self, batch: Sequence[Transcript]) -> Iterator[Tensor]:
        for transcript in batch:
            yield -self.log_likelihoods(transcript, str(transcript.label)).mean() / len(batch)

    def values(self, query: Transcript) -> Sequence[float]:
        from da4icl.engine.layers import float32_logits

        with float32_logits(self.net, self._method.deciding_tokens(self.prompter)):
            return self._method.class_scores(self, query)


class Lora(OnModel, Trained):
    """A LoRA adapter on the language model, trained to name the label after the zero-shot prompt."""

    packages = ("peft",)
    half_margins_version = 2
    weights_bytes = 15e6
    to_save_memory = "Lower max_transcript_tokens, set model.quantize"

    epochs: Positive = 3
    learning_rate: Annotated[Number, Field(gt=0)] = 2e-4
    batch_size: Positive = 2
    rank: Annotated[Positive, Field(le=4096)] = 8
    """The adapter's rank."""
    alpha: Positive = 8
    """The adapter's scale."""

    def example(self, prompter: Prompter, transcript: Transcript, label: str) -> tuple[Sequence[int], Sequence[int]]:
        """The tokens that it is given, and those that it learns to write."""
        return prompter.build([], transcript).tokens.tolist(), prompter.label_tokens[label]

    def class_scores(self, adapted: Adapted, query: Transcript) -> Sequence[float]:
        """A query's score for each class."""
        prompter = adapted.prompter
        prompt = prompter.build([], query).tokens
        logits = [adapted.logits([*prompt, *fed], 1)[0, list(tokens)].tolist() for fed, tokens, _ in prompter.partings]
        return prompter.class_scores(logits)

    def deciding_tokens(self, prompter: Prompter) -> Sequence[int] | None:
        """The tokens whose logits make the margin; None is all."""
        return [token for parting in prompter.partings for token in parting.tokens]

    def inputs(self, task: Task, transcript: Transcript) -> object:
        prompter = task.model.prompter
        return [prompter.shared, prompter.deciding, *(self.example(prompter, transcript, name) for name in task.labels)]

    def description(self, target: Target) -> str:
        return (
            f"LoRA of rank {self.rank}, trained for {self.epochs} epochs at a learning rate of {self.learning_rate:g}"
        )

    def learner(self, task: Task) -> Learner:
        """A learner with a copy of the model to itself."""
        return Adapted(task, self, load_model(*task.start))

    @contextmanager
    def learning(self, task: Task) -> Iterator[Learner]:
        """It borrows the frozen model, so that all folds and methods share one copy, which goes with the engine."""
        engine = task.model.engine
        if engine.identity != task.start.model.identity:  # the weights are stored as those of `task.start`
            yield self.learner(task)
            return
        with engine.lending() as model, _restoring(model):
            adapted = Adapted(task, self, model)
            try:
                yield adapted
            finally:
                del adapted.net

    def longest_prompt(self, task: Task, prompter: Prompter) -> int:
        """The tokens of its longest example, with what it learns to write."""
        examples = (self.example(prompter, transcript, label) for transcript in task.everyone for label in task.labels)
        return max((len(prompt) + len(answer) for prompt, answer in examples), default=0)

    def train_seed(self, learner: Learner, task: Task, seed: int, folder: Path) -> None:
        from da4icl.methods.training_loop import train_weights

        train_weights(learner, self, seed, folder, task.support)

    def check(self, task: Task, held_out: bool, findings: Findings) -> None:
        if not find_spec("peft"):
            findings.error(f"{self.name} needs peft, the extra `lora`. Install it with `pip install peft`.")


class LoraGenerative(Lora):
    """A LoRA adapter that is trained to write the transcript given the label. Its margin is the log-likelihood
    ratio."""

    system: str = (
        "You take part in a study of speech, and are shown a drawing of a kitchen. A boy on a tipping stool reaches "
        "into a cookie jar, a girl holds up her hand, and a woman dries dishes while the sink runs over."
    )
    """The system text under which it writes."""
    instruction: str = "Describe the picture as a person with this condition would: {label}. Description:"
    """Asks for a transcript, and holds `{label}`."""

    @model_validator(mode="after")
    def _names_the_label(self) -> Self:
        if "{label}" not in self.instruction:
            raise ValueError("instruction must hold {label}.")
        return self

    def example(self, prompter: Prompter, transcript: Transcript, label: str) -> tuple[Sequence[int], Sequence[int]]:
        instruction = prompter.info.user_indent + fill(self.instruction, label=prompter.labels[label])
        prompt = [*prompter.head_for(self.system), *prompter.encode(instruction)]
        return prompt, prompter.encode(" " + prompter.cut(transcript.text))

    def deciding_tokens(self, prompter: Prompter) -> None:
        return None

    def class_scores(self, adapted: Adapted, query: Transcript) -> Sequence[float]:
        return [float(adapted.log_likelihoods(query, label).sum()) for label in adapted.prompter.labels]
