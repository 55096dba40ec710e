"""Three ways to compute one causal attention over the branches of a call.

Queries and results are (new tokens, heads, width), and keys and values are (pool, their heads, width).
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from da4icl.engine.attention.branches import Layout

ROWS = 384  # queries attended at once on a CPU: enough for fast products, with little of the masked triangle computed
MASK_ALIGNMENT = 16  # CUDA's kernels want a mask's rows aligned


class Rules(NamedTuple):
    """How a layer turns its queries and keys into weights."""

    scale: float
    window: int | None = None  # a token sees this many, itself included
    cap: float | None = None  # Gemma 2's soft cap on the scores
    sinks: Tensor | None = None  # gpt-oss's further score for each head, which takes weight and has no value

    @property
    def is_plain(self) -> bool:
        """Whether a fused kernel can follow the rules, which it cannot with a cap or sinks."""
        return not self.cap and self.sinks is None


Kernel = Callable[[Tensor, Tensor, Tensor, Layout, Rules], Tensor]


def _dense(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, rules: Rules) -> Tensor:
    """Attention under an additive mask. Shapes are (heads, tokens, width), and the sinks (heads, tokens or 1, 1)."""
    if rules.is_plain:
        return scaled_dot_product_attention(query[None], keys[None], values[None], mask, scale=rules.scale)[0]
    scores = query @ keys.mT * rules.scale
    if rules.cap:
        scores = torch.tanh(scores / rules.cap) * rules.cap
    scores = scores + mask
    if rules.sinks is not None:
        scores = torch.cat([scores, rules.sinks.expand(*scores.shape[:-1], 1).to(scores.dtype)], -1)
    return scores.softmax(-1, dtype=torch.float32)[..., : keys.shape[1]].to(values.dtype) @ values


def _additive_mask(is_hidden: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(is_hidden, dtype=dtype).masked_fill(is_hidden, -torch.inf)


@lru_cache(maxsize=4)
def _triangle(columns: int, window: int | None, group: int, dtype: torch.dtype) -> Tensor:
    """The mask of a long prompt's last positions, `group` rows each. Its lower right corners are all other masks."""
    positions = torch.arange(columns)
    distance = positions.repeat_interleave(group)[-max(ROWS, group) :, None] - positions
    return _additive_mask((distance < 0) | (distance >= (window or columns)), dtype)


def _attend_in_groups(query: Tensor, keys: Tensor, values: Tensor, triangle: Tensor, rules: Rules) -> Tensor:
    """Attention for the last positions of some keys and values, which here are (their heads, tokens, width).

    Heads that share keys become further rows of one head: larger products, and a smaller triangle.
    """
    key_heads, length, _ = keys.shape
    group = query.shape[1] // key_heads
    rows = query.unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2)  # (key heads, tokens × group, width)
    if rules.sinks is not None:
        rules = rules._replace(sinks=rules.sinks.view(-1, group, 1).repeat(1, len(query), 1))
    output = _dense(rows, keys, values, triangle[-rows.shape[1] :, -length:], rules)
    return output.unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2)


def by_branch(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """The kernel for a CPU, where a further call costs nothing: each branch by itself, in runs of rows."""
    group = query.shape[1] // keys.shape[1]  # heads that share keys
    columns = (max(layout.lengths) // ROWS + 1) * ROWS
    triangle = _triangle(columns, rules.window, group, query.dtype)
    paths = torch.from_numpy(layout.places).split(layout.lengths)
    outputs = []
    for branch_query, path in zip(query.split(layout.sizes), paths, strict=True):
        branch_keys = keys.transpose(0, 1).index_select(1, path)
        branch_values = values.transpose(0, 1).index_select(1, path)
        position = len(path) - len(branch_query)
        for run in branch_query.split(max(ROWS // group, 1)):
            first_visible = max(0, position - rules.window + 1) if rules.window else 0
            position += len(run)
            visible = slice(first_visible, position)
            outputs.append(_attend_in_groups(run, branch_keys[:, visible], branch_values[:, visible], triangle, rules))
    return torch.cat(outputs)


def _pool_mask(layout: Layout, window: int | None, like: Tensor) -> Tensor:
    """An additive mask of (new tokens, pool), under which a token sees only its own branch, up to itself."""
    branches = np.arange(len(layout.sizes))
    columns = math.ceil(layout.pool_size / MASK_ALIGNMENT) * MASK_ALIGNMENT
    is_in_branch = np.zeros((len(branches), columns), bool)
    is_in_branch[np.repeat(branches, layout.lengths), layout.places] = True
    pool_positions = np.zeros(columns, np.int32)
    pool_positions[layout.places] = np.concatenate([np.arange(length) for length in layout.lengths])

    on_device = partial(torch.as_tensor, device=like.device)
    query_branches = on_device(np.repeat(branches, layout.sizes))
    query_positions = on_device(layout.positions[:, None])
    key_positions = on_device(pool_positions)
    is_visible = (
        on_device(is_in_branch)[query_branches]
        & (key_positions <= query_positions)
        & (key_positions > query_positions - (window or columns))
    )
    return _additive_mask(~is_visible, like.dtype)[:, : layout.pool_size]


def masked(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """The kernel for any device and precision: one call over the whole pool, with a mask that hides other branches."""
    mask = layout.once(("mask", rules.window), query.device, lambda: _pool_mask(layout, rules.window, query))
    heads = query.shape[1]
    keys = keys.repeat_interleave(heads // keys.shape[1], 1).transpose(0, 1)
    values = values.repeat_interleave(heads // values.shape[1], 1).transpose(0, 1)
    if rules.sinks is not None:
        rules = rules._replace(sinks=rules.sinks.view(-1, 1, 1))
    return _dense(query.transpose(0, 1), keys, values, mask, rules).transpose(0, 1)


def flash_takes_heads(width: int, value_width: int) -> bool:
    """Whether flash attention takes heads whose queries and values have these widths."""
    return width <= 256 and width % 8 == 0 and value_width == width


def flash(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """The kernel for Ampere and later cards in 16 bits: one call of variable-length flash attention, with no mask."""
    if not rules.is_plain or not flash_takes_heads(query.shape[-1], values.shape[-1]):
        return masked(query, keys, values, layout, rules)
    device = query.device
    places = layout.once("places", device, lambda: layout.places)
    # `varlen_attn` wraps this operator, under arguments that differ between versions of torch.
    output, *_ = torch.ops.aten._flash_attention_forward(
        query.contiguous(),
        keys.index_select(0, places),
        values.index_select(0, places),
        layout.once("query ends", device, lambda: np.cumsum([0, *layout.sizes], dtype=np.int32)),
        layout.once("key ends", device, lambda: np.cumsum([0, *layout.lengths], dtype=np.int32)),
        max(2, *layout.sizes),  # only a bound; 1 would select a special case for decoding
        max(layout.lengths),
        dropout_p=0.0,
        is_causal=True,  # aligned at the last key, so the new tokens see all of their prefix
        return_debug_mask=False,
        scale=rules.scale,
        window_size_left=rules.window - 1 if rules.window else None,
        window_size_right=0 if rules.window else None,
    )
    return output


def kernels_for(device: torch.device, dtype: torch.dtype) -> list[Kernel]:
    """The kernels that are worth trying on a device, the fastest first."""
    if device.type == "cpu":
        return [by_branch]
    has_flash = device.type == "cuda" and dtype != torch.float32 and torch.cuda.get_device_capability(device)[0] >= 8
    return [flash, masked] if has_flash else [masked]
