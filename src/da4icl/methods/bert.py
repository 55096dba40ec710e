"""A fine-tuned encoder, read at its CLS state or through a masked max-pool; and SPZ, which is built on that.

SPZ (Li, Huang, Su and Yin, ACL 2024) is reconstructed from its abstract and its architecture figure. A generator
perturbs BERT's token states, and a mediator decides for each token how much of that the classifier gets.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import Field

from da4icl.engine.loading import from_folder, quiet_transformers
from da4icl.engine.lock import model_folder
from da4icl.methods.base import Needs
from da4icl.methods.task import Prepared, Scored, Task, inner_tasks
from da4icl.methods.trained import Learner, Trained, weights_file
from da4icl.retrieval import Transcript
from da4icl.settings.types import Name, Number, Positive
from da4icl.target import Target, in_label_order

if TYPE_CHECKING:
    from torch import Tensor

MOST_TOKENS = 512


def _files(task: Task, weights: bool) -> Path:
    quiet_transformers()
    return model_folder(task.start.model, weights)


def _tokenizer(task: Task) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(_files(task, weights=False))


class _ClassHead:
    """What the last layer's outputs mean: a logit for each answer."""

    def __init__(self, target: Target, support: Sequence[Transcript]) -> None:
        self._target = target
        self.outputs = len(target.labels) or 1

    def loss(self, outputs: Tensor, batch: Sequence[Transcript]) -> Tensor:
        import torch

        truth = torch.tensor(self._target.truth(batch), device=outputs.device)
        return torch.nn.functional.cross_entropy(outputs, truth)

    def values(self, outputs: list[float]) -> Sequence[float]:
        return list(in_label_order(outputs))


class _NumberHead(_ClassHead):
    """One output, the number in standard units, which suit the layer's initial weights."""

    def __init__(self, target: Target, support: Sequence[Transcript]) -> None:
        super().__init__(target, support)
        truth = target.truth(support)
        self._mean = float(truth.mean())
        self._sd = float(truth.std()) or 1.0

    def loss(self, outputs: Tensor, batch: Sequence[Transcript]) -> Tensor:
        import torch

        standardised = (self._target.truth(batch) - self._mean) / self._sd
        truth = torch.tensor(standardised, dtype=outputs.dtype, device=outputs.device)
        return torch.nn.functional.mse_loss(outputs[:, 0], truth)

    def values(self, outputs: list[float]) -> Sequence[float]:
        return [self._mean + self._sd * outputs[0]]


def _head_for(target: Target, support: Sequence[Transcript]) -> _ClassHead:
    return (_ClassHead if target.labels else _NumberHead)(target, support)


class Classifier:
    """An encoder with one linear layer on top."""

    def __init__(self, task: Task, method: Bert) -> None:
        from da4icl.engine import devices

        self._folder = _files(task, weights=True)
        self._tokenizer = _tokenizer(task)
        self._method = method
        self._head = _head_for(task.target, task.support)
        devices.use_cpus(task.start.threads)
        self._device = devices.pick_device(task.start.device)
        self.reset()

    def reset(self) -> None:
        import torch
        from transformers import AutoModel

        encoder = from_folder(AutoModel, self._folder, dtype=torch.float32)
        head = torch.nn.Sequential(
            torch.nn.Dropout(self._method.dropout), torch.nn.Linear(encoder.config.hidden_size, self._head.outputs)
        )
        self.net: Any = torch.nn.ModuleDict({"encoder": encoder, "head": head}).to(self._device)

    def states(self, batch: Sequence[Transcript]) -> tuple[Tensor, Tensor]:
        """The encoder's states (batch, tokens, width), and which tokens are no padding (batch, tokens, 1)."""
        inputs = self._tokenizer(
            [transcript.text for transcript in batch],
            padding=True,
            truncation=True,
            max_length=MOST_TOKENS,
            split_special_tokens=True,
            return_tensors="pt",
        ).to(self._device)
        return self.net["encoder"](**inputs).last_hidden_state, inputs["attention_mask"][..., None] == 1

    def logits(self, batch: Sequence[Transcript]) -> Tensor:
        states, is_token = self.states(batch)
        if self._method.use == "bert-cls":
            return self.net["head"](states[:, 0])
        return self.net["head"](states.masked_fill(~is_token, float("-inf")).amax(1))

    def losses(self, batch: Sequence[Transcript]) -> Iterator[Tensor]:
        yield self._head.loss(self.logits(batch), batch)

    def values(self, query: Transcript) -> Sequence[float]:
        return self._head.values(self.logits([query])[0].tolist())


class Bert(Trained):
    """A fine-tuned BERT encoder, read at its first token (`bert-cls`) or by the maximum over tokens (`bert-pool`).

    It keeps the epoch with the lowest loss on a held-out fifth of the training set, and reads at most 512 tokens.
    """

    estimates_numbers = True
    weights_bytes = 440e6  # of BERT-base

    encoder: Name = "google-bert/bert-base-uncased"
    """A name on the Hugging Face Hub, or a folder."""
    epochs: Positive = 20
    learning_rate: Annotated[Number, Field(gt=0)] = 2e-5
    batch_size: Positive = 8
    patience: Positive = 5
    """Epochs without a gain after which training stops."""
    dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.1
    """The dropout before the last layer."""

    def description(self, target: Target) -> str:
        return (
            f"{self.encoder}, fine-tuned for at most {self.epochs} epochs at a learning rate of {self.learning_rate:g}"
        )

    def learner(self, task: Task) -> Learner:
        return Classifier(task, self)

    def train_seed(self, learner: Learner, task: Task, seed: int, folder: Path) -> None:
        from da4icl.methods.training_loop import train_weights

        split = inner_tasks(task, seed)[0]
        held_out = [task.by_id[query.id] for query in split.queries]
        train_weights(learner, self, seed, folder, split.support, held_out, self.patience)

    def score(self, task: Task, prepared: Prepared) -> Scored:
        tokenizer = _tokenizer(task)

        def cut(transcripts: Sequence[Transcript]) -> int:
            sizes = (len(tokenizer(t.text, split_special_tokens=True)["input_ids"]) for t in transcripts)
            return sum(size > MOST_TOKENS for size in sizes)

        facts = {"support_cut": cut(task.support), "queries_cut": cut(task.queries)}
        return Scored(super().score(task, prepared).scores, facts)

    @property
    def needs(self) -> Needs:
        return replace(super().needs, inner_folds=True)  # to choose its epoch


MEAN_GATE = "mean_gate"  # its name among the weights, and among the facts


class Perturbing(Classifier):
    """The classifier, with a generator of noise and a mediator between its encoder and its last layer."""

    def __init__(self, task: Task, method: Spz) -> None:
        super().__init__(task, method)
        self._gate = method.gate
        self._penalty = method.gate_penalty

    def reset(self) -> None:
        import torch

        super().reset()
        width = self.net["encoder"].config.hidden_size
        self.net["generator"] = torch.nn.Linear(width, width, bias=False, device=self._device)
        self.net["mediator"] = torch.nn.Linear(width, 1, device=self._device)

    def logits(self, batch: Sequence[Transcript]) -> Tensor:
        import torch

        e, is_token = self.states(batch)
        p = self.net["mediator"](e).sigmoid()
        self.mean_gate = p[is_token].mean()
        if self.net.training:
            perturbed = e + torch.nn.functional.softplus(self.net["generator"](e)) * torch.randn_like(e)
            e = p * perturbed + (1 - p) * e
        return self.net["head"]((e * is_token).sum(1) / is_token.sum(1))

    def losses(self, batch: Sequence[Transcript]) -> Iterator[Tensor]:
        for loss in super().losses(batch):
            # Noise only hurts, so without the penalty P would fall to 0. Held-out losses have none.
            yield loss + self._penalty * (self.mean_gate - self._gate) ** 2 if self.net.training else loss


class Spz(Bert):
    """Our reconstruction of SPZ (Li, Huang, Su and Yin, ACL 2024), from its abstract and one figure.

    BERT's token states e are perturbed as ẽ = e + softplus(W·e)·ε, with standard normal ε, during training only. The
    classifier reads the mean over tokens of P·ẽ + (1−P)·e, where P = sigmoid(w·e + b). A penalty keeps the mean of P
    near `gate`. It may differ from its authors' system.
    """

    gate: Annotated[Number, Field(gt=0, lt=1)] = 0.5
    """The mean share of noise, P, that training aims at."""
    gate_penalty: Annotated[Number, Field(ge=0)] = 10
    """The weight of the squared distance between the mean of P and `gate`."""

    def description(self, target: Target) -> str:
        return f"{super().description(target)}, with learned noise on its token states, as we read SPZ"

    def learner(self, task: Task) -> Learner:
        return Perturbing(task, self)

    def train_seed(self, learner: Learner, task: Task, seed: int, folder: Path) -> None:
        """Trains one seed, and keeps the mean of P with its weights, so that reporting that loads no network."""
        import torch
        from safetensors.torch import load_file

        from da4icl.methods.training_loop import save_weights

        super().train_seed(learner, task, seed, folder)
        perturbing = cast(Perturbing, learner)
        weights = load_file(weights_file(folder, seed))
        gates = []
        learner.net.eval().load_state_dict(weights, strict=False)
        with torch.no_grad():
            for transcript in task.support:
                perturbing.logits([transcript])
                gates.append(float(perturbing.mean_gate))
        save_weights(weights | {MEAN_GATE: torch.tensor([fmean(gates)])}, weights_file(folder, seed))

    def score(self, task: Task, prepared: Prepared) -> Scored:
        from safetensors import safe_open

        scores, facts = super().score(task, prepared)
        files = (safe_open(weights_file(prepared.fitted(""), seed), "numpy") for seed in task.seeds(self.seeds))
        mean_gate = fmean(float(file.get_tensor(MEAN_GATE)[0]) for file in files)
        return Scored(scores, (facts or {}) | {MEAN_GATE: mean_gate})
