"""One call of a stock Transformers model, with hooks that edit and read its states."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from da4icl import anchoring
from da4icl.engine import attention
from da4icl.engine.passes import BlockStates, Edit, FinalState, LabelLogits, MeanStates, NormSums, Read
from da4icl.engine.tree import Step
from da4icl.errors import StudyError


def decoder_blocks(model: Any) -> torch.nn.ModuleList:
    count = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == count:
            return module
    raise StudyError(f"Found no list of {count} decoder blocks in {type(model).__name__}. Choose another model.")


class _Edits(NamedTuple):
    """Edits of one kind, stacked so that each block applies them at once."""

    how: str
    mu_span: int
    rows: Tensor  # (edits,)
    strength: Tensor  # (blocks, edits, 1)
    mu: Tensor  # (blocks, edits, 1)
    vectors: Tensor | None  # (blocks, edits, width)

    @classmethod
    def stack(cls, edits: Sequence[tuple[int, Edit]], blocks: int, device: torch.device) -> "_Edits":
        def stacked(arrays: Sequence[Any]) -> Tensor:
            joined = np.stack([np.asarray(array, np.float32).reshape(len(array), -1) for array in arrays], axis=1)
            return torch.from_numpy(joined).to(device).expand(blocks, -1, -1)

        changes = [edit.change for _, edit in edits]
        return cls(
            changes[0].how,
            edits[0][1].mu_span,
            torch.tensor([row for row, _ in edits], device=device),
            stacked([change.strength for change in changes]),
            stacked([np.ones(blocks) if change.mu is None else change.mu for change in changes]),
            None if changes[0].vector is None else stacked([change.vector for change in changes]),
        )

    def apply(self, states: Tensor, block: int) -> None:
        device = states.device
        rows = self.rows.to(device)
        h = states[rows].float()
        v = h if self.vectors is None else self.vectors[block].to(device)
        mu = states[: self.mu_span].float().norm(dim=-1).mean() if self.mu_span else self.mu[block].to(device)
        states[rows] = anchoring.EDITS[self.how](h, v, mu, self.strength[block].to(device)).to(states.dtype)


class Forward:
    """Runs a pack of steps through the model. With no path cache it is a plain, cache-free pass of one whole prompt."""

    def __init__(self, model: Any, steps: Sequence[Step], path: attention.PathCache | None) -> None:
        self._steps, self._device = steps, model.device
        self._blocks = decoder_blocks(model)
        self._ends = list(accumulate(step.size for step in steps))  # where each step ends in the packed sequence
        self._last = torch.tensor(self._ends, device=self._device) - 1
        self._reads = [read for step in steps for read in step.run.reads]
        self._edits = self._stack_edits()
        self._seen: list[int] = []
        width = model.config.get_text_config().hidden_size
        self._states = self._room_for(BlockStates, len(steps), width)
        self._norms = self._room_for(NormSums, self._ends[-1])
        self._means = {
            self._span(index, read.start): self._room_for(MeanStates, width)
            for index, step in enumerate(steps)
            for read in step.run.reads
            if isinstance(read, MeanStates)
        }
        self._final = torch.empty(0)  # (steps, width)
        self.logits = self._call(model, path)  # (steps, vocabulary)

    def _room_for(self, kind: type, *shape: int) -> Tensor:
        """A row for each block, or no rows if no read of this kind needs them."""
        rows = len(self._blocks) * any(isinstance(read, kind) for read in self._reads)
        return torch.empty(rows, *shape, dtype=torch.float32, device=self._device)

    def _span(self, index: int, start: int) -> tuple[int, int]:
        """Where a step's tokens from `start` on lie in the packed sequence."""
        return self._ends[index] - len(self._steps[index].run.tokens) + start, self._ends[index]

    def _stack_edits(self) -> list[_Edits]:
        kinds = defaultdict(list)
        for step, end in zip(self._steps, self._ends, strict=True):
            for edit in step.run.edits:
                if edit.position >= step.start:  # an earlier one is already in the cached keys and values
                    kind = edit.change.how, edit.mu_span, np.shape(edit.change.vector)  # type: ignore[arg-type]
                    kinds[kind].append((end - len(step.run.tokens) + edit.position, edit))
        return [_Edits.stack(edits, len(self._blocks), self._device) for edits in kinds.values()]

    def _after_block(self, block: int, module: torch.nn.Module, inputs: Any, output: Any) -> None:
        hidden = output if torch.is_tensor(output) else output[0]
        if hidden.shape[:-1] != (1, self._ends[-1]):
            raise StudyError(f"{type(module).__name__} does not give one state a token. Choose another model.")
        # In place, so that it holds whether the block returns a tensor or a tuple.
        for edits in self._edits:
            edits.apply(hidden[0], block)
        self._seen.append(block)
        if len(self._states):
            self._states[block] = hidden[0, self._last.to(hidden.device)]
        if len(self._norms):
            self._norms[block] = hidden[0].float().norm(dim=-1)
        for (first, end), means in self._means.items():
            means[block] = hidden[0, first:end].float().mean(0)

    def _before_head(self, head: torch.nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
        last = inputs[0][:, self._last.to(inputs[0].device)]
        self._final = last[0].float()
        return (last,)

    def _after_head(self, head: Any, inputs: Any, output: Tensor) -> Tensor:
        """Redoes the label logits in float32. The model then applies its own soft cap or scale to them."""
        logits = output.float()
        if labels := sorted({token for read in self._reads if isinstance(read, LabelLogits) for token in read}):
            bias = None if head.bias is None else head.bias[labels].float()
            exact = torch.nn.functional.linear(self._final.to(head.weight.device), head.weight[labels].float(), bias)
            logits[0, :, labels] = exact.to(logits.device)
        return logits

    def _call(self, model: Any, path: attention.PathCache | None) -> Tensor:
        tokens = np.concatenate([step.run.tokens[step.start :] for step in self._steps])
        arguments: dict[str, Any] = {"input_ids": torch.tensor(tokens, dtype=torch.long, device=self._device)[None]}
        with ExitStack() as stack:
            for number, block in enumerate(self._blocks):
                stack.enter_context(block.register_forward_hook(partial(self._after_block, number)))
            head = model.get_output_embeddings()
            stack.enter_context(head.register_forward_pre_hook(self._before_head))
            stack.enter_context(head.register_forward_hook(self._after_head))
            if path is not None:
                path.begin([(step.start, len(step.run.tokens)) for step in self._steps])
                positions = torch.cat([torch.arange(*branch) for branch in path.branches])
                arguments |= {"position_ids": positions.to(self._device)[None], "path_cache": path}
                config = model.config.get_text_config()
                stack.callback(setattr, config, "_attn_implementation", config._attn_implementation)
                config._attn_implementation = attention.NAME
            logits = model(**arguments, use_cache=False).logits[0]

        if self._seen != list(range(len(self._blocks))) or len(logits) != len(self._steps):
            raise StudyError(
                f"{type(model).__name__} does not call each block and its output layer once, so edits would be lost. "
                "Choose another model."
            )
        if path is not None and path.calls != len(self._blocks):
            raise attention.NoReuse("its blocks do not each attend once")
        return logits.float()

    def read(self, index: int, read: Read) -> Tensor:
        """A read of the step at this index, flat and still on the device."""
        match read:
            case LabelLogits():
                logits = self.logits[index]
                return torch.cat([logits[list(read)], logits.softmax(-1)[list(read)].sum()[None]])
            case FinalState():
                return self._final[index]
            case BlockStates():
                return self._states[list(read.blocks), index].flatten()
            case NormSums():
                return self._norms[:, slice(*self._span(index, read.start))].sum(-1)
            case MeanStates():
                return self._means[self._span(index, read.start)].flatten()
        raise TypeError(f"One forward call cannot answer {read}")
