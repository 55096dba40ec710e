"""One call of a stock Transformers model, with hooks that edit and read its hidden states."""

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
from da4icl.engine import attention, passes
from da4icl.engine.attention import Layout, PathCache, Rules
from da4icl.engine.devices import attention_for_any_length, fastest_products, overflow_advice
from da4icl.engine.layers import decoder_layers, exact_logits, final_norm, float32_logits, hidden_states_of, no_lens
from da4icl.engine.passes import Edit, EditFunction, Floats, Pass, Read, Step
from da4icl.errors import StudyError

# By position, the effects, (layers, 2), of the edits in the step that ran last. The next one may share its prefix.
Trail = dict[int, Floats]
LENS_TOLERANCE = 0.05  # between the last layer's lens and the logits themselves; it leaves room for half precision


class _Edits(NamedTuple):
    """Edits of one kind, stacked so that each layer applies them at once."""

    function: EditFunction
    mu_span: int
    rows: Tensor  # (edits,)
    gamma: Tensor  # (layers, edits, 1)
    mu: Tensor  # (layers, edits, 1)
    vectors: Tensor | None  # (layers, edits, width)

    @classmethod
    def stack(cls, edits: Sequence[Edit], layers: int, device: torch.device) -> "_Edits":
        """Stacks edits whose positions count in the packed sequence."""

        def by_layer(arrays: Sequence[Any]) -> Tensor:
            columns = [np.asarray(array, np.float32).reshape(len(array), -1) for array in arrays]
            return torch.from_numpy(np.stack(columns, axis=1)).to(device).expand(layers, -1, -1)

        first = edits[0]
        changes = [edit.change for edit in edits]
        return cls(
            function=first.change.function,
            mu_span=first.mu_span,
            rows=torch.tensor([edit.position for edit in edits], device=device),
            gamma=by_layer([change.gamma for change in changes]),
            mu=by_layer([np.ones(layers) if change.mu is None else change.mu for change in changes]),
            vectors=None if first.change.vector is None else by_layer([change.vector for change in changes]),
        )

    def apply(self, states: Tensor, layer: int) -> None:
        """Edits a layer's hidden states, (tokens, width), in place."""
        device = states.device
        rows = self.rows.to(device)
        h = states[rows].float()
        v = h if self.vectors is None else self.vectors[layer].to(device)
        mu = states[: self.mu_span].float().norm(dim=-1).mean() if self.mu_span else self.mu[layer].to(device)
        states[rows] = self.function(h, v, mu, self.gamma[layer].to(device)).to(states.dtype)

    def apply_and_measure(self, states: Tensor, layer: int) -> Tensor:
        """Edits as `apply` does. Gives (edits, 2): the cosine of v and h, and the factor by which ‖h‖ changed."""
        rows = self.rows.to(states.device)
        h = states[rows].float()
        v = h if self.vectors is None else self.vectors[layer].to(states.device)
        cosine = torch.cosine_similarity(v, h, dim=-1)
        self.apply(states, layer)
        rescale = states[rows].float().norm(dim=-1) / h.norm(dim=-1).clamp(min=anchoring.EPSILON)
        return torch.stack([cosine, rescale], dim=-1)


def _places(items: Iterable[Hashable]) -> dict[Any, int]:
    """Numbers the distinct items, in the order in which they first come."""
    return {item: place for place, item in enumerate(dict.fromkeys(items))}


class Forward:
    """Runs a pack of steps through the model. With no tree it is a plain, cache-free pass of one whole prompt.

    Reads of one kind fill one table, so the operations on the device do not grow with the steps, reads or edits.
    """

    def __init__(self, model: Any, steps: Sequence[Step], tree: PathCache | None, trail: Trail | None = None) -> None:
        """With a `trail` it measures every edit, and leaves there the effects in its last step."""
        self._steps = steps
        self._measures_edits = trail is not None
        self._edit_columns: dict[int, int] = {}  # by an edit's place in the packed sequence
        self._device = model.device
        self._layers = decoder_layers(model)
        self._ends = list(accumulate(step.size for step in steps))  # where each step ends in the packed sequence
        self._last_tokens = torch.tensor(self._ends, device=self._device) - 1
        self._edits = self._stack_edits()
        self._plan_reads()
        self._layers_called: list[int] = []
        self._rows: dict[str, list[Tensor]] = defaultdict(list)  # for each table, what each layer gave

        logits = self._call(model, tree)  # (steps, vocabulary)
        self._tables = _to_host(self._make_tables(logits), model)
        if self._lens_columns:
            self._check_lens(model)
        self._effects = [] if trail is None else [self._follow(trail, index) for index in range(len(steps))]

    def read(self, index: int, read: Read) -> Floats:
        """A read of the step at this index, flat. That of a generation is the best tokens' logits, and then those."""
        tables = self._tables
        match read:
            case passes.LabelLogits() | passes.TokenLogits():
                columns = [self._label_columns[token] for token in read.tokens]
                return np.append(tables["logits"][index, columns], tables["probabilities"][index, columns].sum())
            case passes.LensLogits():
                columns = [self._lens_columns[token] for token in read.tokens]
                return tables["lens"][index][:, columns].flatten()
            case passes.EditEffects():
                return self._effects[index]
            case passes.AttentionShare() if "attention" not in tables:
                return np.empty(0, np.float32)
            case passes.AttentionShare():
                columns = [self._attention_columns[index, position] for position in read.positions]
                return tables["attention"][:, columns].sum(-1)
            case passes.FinalState():
                return tables["final"][0, index].copy()
            case passes.BlockStates():
                rows = [self._layer_rows[layer] for layer in read.blocks]
                return tables["states"][rows, index].flatten()
            case passes.NormSums():
                first, end = self._span(index, read.start)
                return tables["norms"][:, first:end].sum(-1)
            case passes.MeanStates():
                column = self._span_columns[self._span(index, read.start)]
                return tables["means"][:, column].flatten()
            case passes.Generation():
                return np.concatenate([tables[name][index, : read.top_k] for name in ("best logits", "best tokens")])

    def _follow(self, trail: Trail, index: int) -> Floats:
        """The effects of a step's edits, flat. Those in its shared prefix were measured by an earlier step."""
        step = self._steps[index]
        for edit in step.run.edits:
            if edit.position >= step.start:
                row, _ = self._span(index, edit.position)
                trail[edit.position] = self._tables["effects"][:, self._edit_columns[row]]
        return np.array([trail[edit.position] for edit in step.run.edits], np.float32).flatten()

    def _check_lens(self, model: Any) -> None:
        """At the last layer the lens must give the model's own logits."""
        logits = self._tables["logits"][:, [self._label_columns[token] for token in self._lens_columns]]
        if not np.allclose(self._tables["lens"][:, -1], logits, rtol=LENS_TOLERANCE, atol=LENS_TOLERANCE):
            raise no_lens(model)

    def _span(self, index: int, start: int) -> tuple[int, int]:
        """Where a step's tokens from `start` on lie in the packed sequence."""
        end = self._ends[index]
        return end - len(self._steps[index].run.tokens) + start, end

    def _stack_edits(self) -> list[_Edits]:
        edits_by_kind = defaultdict(list)
        for index, step in enumerate(self._steps):
            for position, change, mu_span in step.run.edits:
                if position >= step.start:  # an earlier one is already in the cached keys and values
                    row, _ = self._span(index, position)
                    shape = None if change.vector is None else np.shape(change.vector)
                    edits_by_kind[change.function, mu_span, shape].append(Edit(row, change, mu_span))
        rows = [edit.position for edits in edits_by_kind.values() for edit in edits]
        self._edit_columns = {row: column for column, row in enumerate(rows)}
        return [_Edits.stack(edits, len(self._layers), self._device) for edits in edits_by_kind.values()]

    def _plan_reads(self) -> None:
        """Works out which tables the steps' reads need, and where in them each read will lie."""
        reads: dict[type, list[Any]] = defaultdict(list)
        spans = []
        watched = []
        for index, step in enumerate(self._steps):
            for read in step.run.reads:
                reads[type(read)].append(read)
                if isinstance(read, passes.MeanStates):
                    spans.append(self._span(index, read.start))
                if isinstance(read, passes.AttentionShare):
                    watched += [(index, position) for position in read.positions]
        logit_reads = reads[passes.LabelLogits] + reads[passes.TokenLogits] + reads[passes.LensLogits]
        self._lens_columns = _places(token for read in reads[passes.LensLogits] for token in read.tokens)
        self._label_columns = _places(token for read in logit_reads for token in read.tokens)
        self._layer_rows = _places(sorted(layer for read in reads[passes.BlockStates] for layer in read.blocks))
        self._span_columns = _places(spans)
        self._attention_columns = _places(watched)
        self._averaging = self._averaging_matrix()
        self._reads_norms = bool(reads[passes.NormSums])
        self._reads_final_states = bool(reads[passes.FinalState])
        self._top_k: int | None = max((read.top_k for read in reads[passes.Generation]), default=None)

    def _averaging_matrix(self) -> Tensor:
        """The (spans, tokens) weights whose product with a layer's states is the mean of each span."""
        weights = np.zeros((len(self._span_columns), self._ends[-1]), np.float32)
        for (first, end), row in self._span_columns.items():
            weights[row, first:end] = 1 / (end - first)
        return torch.from_numpy(weights).to(self._device)

    def _call(self, model: Any, tree: PathCache | None) -> Tensor:
        """Runs the model under the hooks, and gives the logits at each step's last token."""
        tokens = np.concatenate([step.run.tokens[step.start :] for step in self._steps])
        arguments: dict[str, Any] = {"input_ids": torch.tensor(tokens, dtype=torch.long, device=self._device)[None]}
        with ExitStack() as stack:
            for number, layer in enumerate(self._layers):
                stack.enter_context(layer.register_forward_hook(partial(self._after_layer, number)))
            stack.enter_context(model.get_output_embeddings().register_forward_pre_hook(self._before_head))
            # Sampling may draw any token, and must not depend on which label logits the same call happens to read.
            stack.enter_context(float32_logits(model, None if self._top_k else list(self._label_columns)))
            if self._lens_columns:
                add_lens = partial(self._after_head, final_norm(model))
                stack.enter_context(model.get_output_embeddings().register_forward_hook(add_lens))
            stack.enter_context(attention_for_any_length())
            stack.enter_context(fastest_products(self._device))
            if tree is not None:
                arguments["position_ids"] = torch.as_tensor(tree.layout.positions, device=self._device)[None]
                arguments["prefix_tree"] = tree
                arguments["observer"] = self._at_attention if self._attention_columns else None
                config = model.config.get_text_config()
                stack.callback(setattr, config, "_attn_implementation", config._attn_implementation)
                config._attn_implementation = attention.NAME
            logits = model(**arguments, use_cache=False).logits[0]

        if self._layers_called != list(range(len(self._layers))) or len(logits) != len(self._steps):
            raise StudyError(
                f"{type(model).__name__} does not call each of its layers once, so edits would be lost. "
                "Choose another model."
            )
        if tree is not None and tree.calls != len(self._layers):
            raise attention.NoReuse("its layers do not each attend once")
        return logits.float()

    def _at_attention(self, query: Tensor, keys: Tensor, layout: Layout, rules: Rules) -> None:
        """Takes from a layer's attention the weights that are read. Each step is one of the layout's branches."""

        def cells() -> np.ndarray:
            steps, positions = np.array(list(self._attention_columns)).T
            return np.stack([steps, layout.places[np.cumsum([0, *layout.lengths])[steps] + positions]])

        steps, places = layout.once("weights to read", query.device, cells)
        self._rows["attention"].append(attention.last_token_weights(query, keys, layout, rules)[steps, places])

    def _after_layer(self, layer: int, module: torch.nn.Module, inputs: Any, output: Any) -> None:
        """Edits a layer's hidden states, and then takes from them what is read."""
        batch = hidden_states_of(output)
        if batch.shape[:-1] != (1, self._ends[-1]):
            raise StudyError(f"{type(module).__name__} does not give one hidden state a token. Choose another model.")
        states = batch[0]  # (tokens, width)
        # In place, so that it holds whether the layer returns a tensor or a tuple.
        if self._measures_edits and self._edits:
            self._rows["effects"].append(torch.cat([edits.apply_and_measure(states, layer) for edits in self._edits]))
        else:
            for edits in self._edits:
                edits.apply(states, layer)
        self._layers_called.append(layer)
        if self._lens_columns:
            self._rows["lens"].append(states[self._last_tokens.to(states.device)])
        if layer in self._layer_rows:
            self._rows["states"].append(states[self._last_tokens.to(states.device)].float())
        if self._reads_norms or self._span_columns:
            states = states.float()
        if self._reads_norms:
            self._rows["norms"].append(states.norm(dim=-1))
        if self._span_columns:
            self._rows["means"].append(self._averaging.to(states.device) @ states)

    def _before_head(self, head: torch.nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
        """Lets only each step's last token through to the output layer."""
        batch = inputs[0]
        final_states = batch[:, self._last_tokens.to(batch.device)]
        self._rows["final"].append(final_states[0].float())
        return (final_states,)

    def _after_head(self, norm: torch.nn.Module, head: torch.nn.Module, inputs: Any, logits: Tensor) -> Tensor:
        """Puts every layer's lens after the vocabulary, so that the model applies its own cap or scale to that too."""
        device = inputs[0].device
        states = torch.stack([row.to(device) for row in self._rows.pop("lens")], dim=1)  # (steps, layers, width)
        lens = exact_logits(head, norm(states), torch.tensor(list(self._lens_columns)))
        return torch.cat([logits, lens.flatten(1)[None].to(logits.device)], dim=-1)

    def _make_tables(self, logits: Tensor) -> dict[str, Tensor]:
        tables = {name: torch.stack([row.to(self._device) for row in rows]) for name, rows in self._rows.items()}
        if not self._reads_final_states:
            del tables["final"]
        if self._lens_columns:
            size = len(self._layers) * len(self._lens_columns)
            tables["lens"] = logits[:, -size:].reshape(len(logits), len(self._layers), -1)
            logits = logits[:, :-size]
        if self._label_columns:
            label_tokens = torch.tensor(list(self._label_columns), device=logits.device)
            tables["logits"] = logits[:, label_tokens]
            tables["probabilities"] = logits.softmax(-1)[:, label_tokens]
        if self._top_k is not None:
            best = logits.topk(min(self._top_k, logits.shape[1]))
            tables["best logits"] = best.values
            tables["best tokens"] = best.indices.float()
        return tables


def _to_host(tables: dict[str, Tensor], model: Any) -> dict[str, Floats]:
    """The tables as arrays, in one copy, which is the only time in a call that the host waits for the device."""
    if not tables:
        return {}
    flat = torch.cat([table.flatten().to(model.device) for table in tables.values()]).cpu().numpy()
    if not np.isfinite(flat).all():
        dtype = str(model.dtype).removeprefix("torch.")
        advice = overflow_advice(model, "Lower gamma if this method anchors.")
        raise StudyError(f"The model's hidden states overflowed in {dtype}. {advice}")
    arrays = {}
    start = 0
    for name, table in tables.items():
        arrays[name] = flat[start : start + table.numel()].reshape(table.shape)
        start += table.numel()
    return arrays


@torch.inference_mode()
def plain_margin(model: Any, run: Pass, labels: passes.LabelLogits) -> float:
    """The positive label's logit less the negative's, without `Forward` or our attention, to check them against.

    Each of the pass's edits must have a vector and a μ.
    """

    def apply_edits(layer: int, module: Any, inputs: Any, output: Any) -> None:
        states = hidden_states_of(output)[0]
        for position, change, _ in run.edits:
            assert change.vector is not None and change.mu is not None
            numbers = change.vector[layer], change.mu[layer], change.gamma[layer]
            v, mu, gamma = (torch.tensor(number, device=states.device) for number in numbers)
            states[position] = change.function(states[position].float(), v, mu, gamma).to(states.dtype)

    with ExitStack() as hooks, attention_for_any_length(), float32_logits(model, labels):
        for layer, module in enumerate(decoder_layers(model)):
            hooks.enter_context(module.register_forward_hook(partial(apply_edits, layer)))
        head = model.get_output_embeddings()
        hooks.enter_context(head.register_forward_pre_hook(lambda _, inputs: inputs[0][:, -1:]))
        ids = torch.tensor(run.tokens, dtype=torch.long, device=model.device)[None]
        positive, negative = model(input_ids=ids, use_cache=False).logits[0, -1, list(labels)]
    return float(positive - negative)
