"""LoRA on the study's model, trained to name the label (Table 12) or to write the transcript given it (Table 13)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from da4icl.engine.loading import load_model
from da4icl.errors import StudyError
from da4icl.method_settings import Lora, LoraGenerative
from da4icl.methods.task import Prepared, Scored, Task
from da4icl.methods.training import fit, score_seeds, untrained_seeds
from da4icl.retrieval import Transcript
from da4icl.settings import fill


class Adapted:
    def __init__(self, task: Task, method: Lora) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        if task.pretrained is None:
            raise TypeError("This task has no model to adapt")
        self._method, self._prompter, self._labels = method, task.model.prompter, task.labels
        model = load_model(*task.pretrained)
        self._device = model.device
        try:
            self.net = inject_adapter_in_model(LoraConfig(r=method.rank, lora_alpha=method.alpha), model)
        except ValueError as error:
            raise StudyError(f"peft has no default LoRA for this model: {error} Remove {method.use}.") from None
        for parameter in self.net.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()

    def reset(self) -> None:
        for module in self.net.modules():
            if hasattr(module, "reset_lora_parameters"):
                module.reset_lora_parameters("default", True)

    def _logits(self, tokens: Sequence[int], last: int) -> Tensor:
        ids = torch.tensor([list(map(int, tokens))], device=self._device)
        return self.net(input_ids=ids, use_cache=False, logits_to_keep=last).logits[0, -last:].float()

    def _log_likelihoods(self, transcript: Transcript, label: str) -> Tensor:
        """One for each token that the method learns to write."""
        prompter, method = self._prompter, self._method
        if isinstance(method, LoraGenerative):
            instruction = prompter.card.user_indent + fill(method.instruction, label=prompter.labels[label])
            given = [*prompter.head_for(method.system), *prompter.encode(instruction)]
            written = prompter.encode(" " + prompter.cut(transcript.text))
        else:
            given, written = prompter.build([], transcript).tokens.tolist(), prompter.label_tokens[label]
        if len(given) + len(written) > (prompter.card.context or len(given) + len(written)):
            raise StudyError(f"{transcript.id} is too long for {method.use} on this model. Set max_transcript_tokens.")
        logits = self._logits([*given, *written[:-1]], len(written))
        return -torch.nn.functional.cross_entropy(logits, torch.tensor(written, device=logits.device), reduction="none")

    def losses(self, batch: Sequence[Transcript]) -> Iterator[Tensor]:
        for transcript in batch:
            yield -self._log_likelihoods(transcript, str(transcript.label)).mean() / len(batch)

    def margin(self, query: Transcript) -> float:
        if isinstance(self._method, LoraGenerative):
            positive, negative = (self._log_likelihoods(query, label).sum() for label in self._labels)
        else:
            tokens = [*self._prompter.build([], query).tokens, *self._prompter.shared]
            positive, negative = self._logits(tokens, 1)[0, list(self._prompter.deciding)]
        return float(positive - negative)


def train(task: Task, method: Lora, folder: Path) -> None:
    learner = Adapted(task, method)
    for seed in untrained_seeds(method, folder):
        try:
            fit(learner, method, seed, folder, task.support)
        except torch.OutOfMemoryError:
            raise StudyError(
                f"Out of memory in {method.use}. Lower max_transcript_tokens, or use a larger GPU."
            ) from None


def score(task: Task, method: Lora, prepared: Prepared) -> Scored:
    return Scored(score_seeds(task, method, prepared, lambda: Adapted(task, method)))
