"""One call of a stock Transformers model, with hooks that edit and read its states."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from da4icl import anchoring
from da4icl.engine import attention
from da4icl.engine.devices import attention_for_any_length, overflow_advice
from da4icl.engine.head import float32_logits
from da4icl.engine.passes import (
    BlockStates,
    Edit,
    FinalState,
    Floats,
    Generation,
    LabelLogits,
    MeanStates,
    NormSums,
    Read,
    TokenLogits,
)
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


def _places(items: Iterable[Hashable]) -> dict[Any, int]:
    return {item: place for place, item in enumerate(dict.fromkeys(items))}


class Forward:
    """Runs a pack of steps through the model. With no tree it is a plain, cache-free pass of one whole prompt.

    Reads of one kind fill one table, so the operations on the device do not grow with the steps, reads or edits.
    """

    def __init__(self, model: Any, steps: Sequence[Step], tree: attention.Tree | None) -> None:
        self._steps, self._device, self._blocks = steps, model.device, decoder_blocks(model)
        self._ends = list(accumulate(step.size for step in steps))  # where each step ends in the packed sequence
        self._last = torch.tensor(self._ends, device=self._device) - 1
        self._edits = self._stack_edits()
        asked: dict[type, list[tuple[int, Any]]] = defaultdict(list)
        for index, step in enumerate(steps):
            for read in step.run.reads:
                asked[type(read)].append((index, read))
        self._labels = _places(token for _, read in (*asked[LabelLogits], *asked[TokenLogits]) for token in read.tokens)
        self._read_blocks = _places(sorted(block for _, read in asked[BlockStates] for block in read.blocks))
        self._spans = _places(self._span(index, read.start) for index, read in asked[MeanStates])
        self._averaging = self._averaging_matrix()
        self._reads_norms = bool(asked[NormSums])
        self._seen: list[int] = []
        self._rows: dict[str, list[Tensor]] = defaultdict(list)  # for each table, what each block gave

        logits = self._call(model, tree)  # (steps, vocabulary)
        tables = {name: torch.stack([row.to(self._device) for row in rows]) for name, rows in self._rows.items()}
        if not asked[FinalState]:
            del tables["final"]
        if self._labels:
            labels = torch.tensor(list(self._labels), device=logits.device)
            tables |= {"logits": logits[:, labels], "probabilities": logits.softmax(-1)[:, labels]}
        if asked[Generation]:
            best = logits.topk(min(max(read.top_k for _, read in asked[Generation]), logits.shape[1]))
            tables |= {"best logits": best.values, "best tokens": best.indices.float()}
        self._tables = _to_host(tables, model)

    def _span(self, index: int, start: int) -> tuple[int, int]:
        """Where a step's tokens from `start` on lie in the packed sequence."""
        return self._ends[index] - len(self._steps[index].run.tokens) + start, self._ends[index]

    def _averaging_matrix(self) -> Tensor:
        weights = np.zeros((len(self._spans), self._ends[-1]), np.float32)
        for (first, end), row in self._spans.items():
            weights[row, first:end] = 1 / (end - first)
        return torch.from_numpy(weights).to(self._device)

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
        if block in self._read_blocks:
            self._rows["states"].append(hidden[0, self._last.to(hidden.device)].float())
        states = hidden[0].float() if self._reads_norms or self._spans else hidden[0]
        if self._reads_norms:
            self._rows["norms"].append(states.norm(dim=-1))
        if self._spans:
            self._rows["means"].append(self._averaging.to(states.device) @ states)

    def _before_head(self, head: torch.nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
        last = inputs[0][:, self._last.to(inputs[0].device)]
        self._rows["final"].append(last[0].float())
        return (last,)

    def _call(self, model: Any, tree: attention.Tree | None) -> Tensor:
        tokens = np.concatenate([step.run.tokens[step.start :] for step in self._steps])
        arguments: dict[str, Any] = {"input_ids": torch.tensor(tokens, dtype=torch.long, device=self._device)[None]}
        with ExitStack() as stack:
            for number, block in enumerate(self._blocks):
                stack.enter_context(block.register_forward_hook(partial(self._after_block, number)))
            stack.enter_context(model.get_output_embeddings().register_forward_pre_hook(self._before_head))
            stack.enter_context(float32_logits(model, list(self._labels)))
            stack.enter_context(attention_for_any_length())
            if tree is not None:
                positions = torch.as_tensor(tree.layout.positions, device=self._device)
                arguments |= {"position_ids": positions[None], "prefix_tree": tree}
                config = model.config.get_text_config()
                stack.callback(setattr, config, "_attn_implementation", config._attn_implementation)
                config._attn_implementation = attention.NAME
            logits = model(**arguments, use_cache=False).logits[0]

        if self._seen != list(range(len(self._blocks))) or len(logits) != len(self._steps):
            raise StudyError(
                f"{type(model).__name__} does not call each block and its output layer once, so edits would be lost. "
                "Choose another model."
            )
        if tree is not None and tree.calls != len(self._blocks):
            raise attention.NoReuse("its blocks do not each attend once")
        return logits.float()

    def read(self, index: int, read: Read) -> Floats:
        """A read of the step at this index, flat. That of a generation is the best tokens' logits, and then those."""
        tables = self._tables
        match read:
            case LabelLogits() | TokenLogits():
                own = [self._labels[token] for token in read.tokens]
                return np.append(tables["logits"][index, own], tables["probabilities"][index, own].sum())
            case FinalState():
                return tables["final"][0, index].copy()
            case BlockStates():
                return tables["states"][[self._read_blocks[block] for block in read.blocks], index].flatten()
            case NormSums():
                return tables["norms"][:, slice(*self._span(index, read.start))].sum(-1)
            case MeanStates():
                return tables["means"][:, self._spans[self._span(index, read.start)]].flatten()
            case Generation():
                return np.concatenate([tables[name][index, : read.top_k] for name in ("best logits", "best tokens")])


def _to_host(tables: dict[str, Tensor], model: Any) -> dict[str, Floats]:
    """In one copy, which is the only time in a call that the host waits for the device."""
    flat = torch.cat([table.flatten().to(model.device) for table in tables.values()]).cpu().numpy()
    if not np.isfinite(flat).all():
        dtype = str(model.dtype).removeprefix("torch.")
        advice = overflow_advice(model, "Lower gamma if this method anchors.")
        raise StudyError(f"The model's states overflowed in {dtype}. {advice}")
    parts = np.split(flat, np.cumsum([table.numel() for table in tables.values()])[:-1])
    return {name: part.reshape(table.shape) for (name, table), part in zip(tables.items(), parts, strict=True)}
