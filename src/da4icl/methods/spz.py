"""SPZ (Li, Huang, Su and Yin, ACL 2024), reconstructed from its abstract and its architecture figure.

A generator perturbs BERT's token states, and a mediator decides for each token how much of that the classifier gets.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field

from da4icl.methods.bert import Bert, Classifier
from da4icl.methods.task import Prepared, Scored, Task
from da4icl.methods.trained import Learner, weights_file
from da4icl.retrieval import Transcript
from da4icl.settings.types import Number
from da4icl.target import Target

if TYPE_CHECKING:
    from torch import Tensor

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
    """BERT that trains with learned noise on its token states."""

    gate: Annotated[Number, Field(gt=0, lt=1)] = 0.5
    """The mean share of noise, P, that training aims at."""
    gate_penalty: Annotated[Number, Field(ge=0)] = 10
    """The weight of the squared distance from that."""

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
