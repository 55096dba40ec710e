"""Attention for several branches of the prefix tree in one forward call.

The branches' new tokens lie end to end in one sequence, which keeps the model's matrix products large. Each attention
layer keeps the keys and values of one path from the root. It takes the branches in depth-first order, and each
overwrites the path from where it forks. So a token sees exactly its own prompt, nothing is padded or cropped, and
memory is that of the longest prompt. This plugs into Transformers' attention interface; the model is untouched.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

NAME = "da4icl_tree"
ROWS = 384  # queries attended at once: enough for fast products, with little of the masked triangle computed
HARMLESS = {"dropout", "position_ids", "use_cache", "is_causal", "output_attentions", "output_hidden_states"}


class NoReuse(Exception):
    """This model's attention does something that the path cache cannot reproduce."""


def why_no_reuse(model: Any) -> str | None:
    """The reason why a prefix's keys and values cannot stand in for the prefix, if there is one."""
    config = model.config.get_text_config()
    if getattr(model, "_is_stateful", False):
        return "it has recurrent state"
    if not getattr(model, "_supports_attention_backend", False):
        return "it does not use Transformers' attention interface"
    if other := set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        return f"it has layers of type {', '.join(sorted(other))}"
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = {part.get("rope_type") for part in (rope, *rope.values()) if isinstance(part, dict)}
    if kinds & {"longrope", "dynamic"}:
        return "its position encoding depends on the length of the whole prompt"
    return None


class PathCache:
    """The keys and values along the current path, and the branches of the forward call in progress."""

    def __init__(self, capacity: int, blocks: int, declared_window: int | None) -> None:
        self.capacity, self.blocks, self.declared_window = capacity, blocks, declared_window
        self.branches: Sequence[tuple[int, int]] = ()  # (first new position, length of the whole prompt)
        self.calls = 0
        self._layers: dict[torch.nn.Module, tuple[Tensor, Tensor]] = {}
        self._spare: dict[tuple[int, int], list[Tensor]] = {}
        self._masks: dict[tuple[object, ...], Tensor] = {}

    def begin(self, branches: Sequence[tuple[int, int]]) -> None:
        self.branches, self.calls = branches, 0

    def _room_for(self, new: Tensor) -> Tensor:
        _, heads, _, width = new.shape
        if not new.is_cpu:
            return new.new_empty(1, heads, self.capacity, width)
        # All layers at once: lasting buffers among the short-lived activations would splinter the heap.
        if not self._spare.get((heads, width)):
            self._spare[heads, width] = list(new.new_empty(2 * self.blocks, 1, heads, self.capacity, width))
        return self._spare[heads, width].pop()

    def of(self, layer: torch.nn.Module, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if layer not in self._layers:
            self._layers[layer] = self._room_for(key), self._room_for(value)
        return self._layers[layer]

    def mask(self, like: Tensor, rows: int, columns: int, window: int | None, group: int) -> Tensor:
        """The additive mask for the last `rows` of `columns` positions, `group` rows each: a view of one built once."""
        name = (like.device, like.dtype, window, group)
        if name not in self._masks:
            positions = torch.arange(self.capacity + ROWS, device=like.device)
            distance = positions.repeat_interleave(group)[-max(ROWS, group) :, None] - positions
            hidden = (distance < 0) | (distance >= (window or len(positions)))
            self._masks[name] = like.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)
        return self._masks[name][-rows:, -columns:]


def _attend(
    query: Tensor, keys: Tensor, values: Tensor, path: PathCache, scale: float, window: int | None, cap: float | None
) -> list[Tensor]:
    """Causal attention of the path's last tokens, in runs of rows. Shapes are (1, heads, tokens, head width)."""
    new, length = query.shape[2], keys.shape[2]
    if query.device.type != "cpu" or cap:
        keys, values = (part.repeat_interleave(query.shape[1] // part.shape[1], 1) for part in (keys, values))
    if query.is_cuda and not cap and (window is None or window >= length):
        bias = causal_lower_right(new, length)
        return [scaled_dot_product_attention(query, keys, values, bias, scale=scale)]

    # Heads that share keys become further rows of one head, which makes the products larger and the triangle smaller.
    outputs, group = [], query.shape[1] // keys.shape[1]
    for run in query.split(max(ROWS // group, 1), dim=2):
        size = run.shape[2]
        end = length - new + size
        new -= size
        begin = max(0, end - size - window + 1) if window else 0
        rows = run.unflatten(1, (-1, group)).transpose(2, 3).flatten(2, 3)
        k, v = keys[:, :, begin:end], values[:, :, begin:end]
        mask = path.mask(rows, size * group, end - begin, window, group)
        if cap:
            scores = torch.tanh(rows @ k.mT * scale / cap) * cap + mask
            attended = scores.softmax(-1, dtype=torch.float32).to(v.dtype) @ v
        else:
            # CUDA's kernels want an aligned mask, which a view is not.
            attended = scaled_dot_product_attention(rows, k, v, mask.clone() if mask.is_cuda else mask, scale=scale)
        outputs.append(attended.unflatten(2, (size, group)).transpose(2, 3).flatten(1, 2))
    return outputs


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    path_cache: PathCache | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if path_cache is None or attention_mask is not None:
        raise NoReuse("its attention builds its own mask or drops extra arguments")
    longest = max(end for _, end in path_cache.branches)
    if "sliding_window" not in options and longest > (path_cache.declared_window or longest):
        raise NoReuse("it does not say which layers use its sliding window")
    window = options.pop("sliding_window", None)
    if unknown := [name for name, given in options.items() if name not in HARMLESS and torch.is_tensor(given)]:
        raise NoReuse(f"its attention takes {', '.join(unknown)}")

    path_cache.calls += 1
    keys, values = path_cache.of(module, key, value)
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    outputs, offset = [], 0
    for start, end in path_cache.branches:
        rows = slice(offset, offset + end - start)
        keys[:, :, start:end], values[:, :, start:end] = key[:, :, rows], value[:, :, rows]
        outputs += _attend(query[:, :, rows], keys[:, :, :end], values[:, :, :end], path_cache, scale, window, softcap)
        offset = rows.stop
    return torch.cat([output.transpose(1, 2) for output in outputs], dim=1), None


AttentionInterface.register(NAME, tree_attention)
