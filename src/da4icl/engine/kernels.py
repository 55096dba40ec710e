"""Three ways to compute one causal attention over the branches of a call.

Queries and results are (new tokens, heads, width), and keys and values are (pool, their heads, width).
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from da4icl.engine.branches import Layout

ROWS = 384  # queries attended at once on a CPU: enough for fast products, with little of the masked triangle computed


class Rules(NamedTuple):
    scale: float
    window: int | None = None  # a token sees this many, itself included
    cap: float | None = None  # Gemma 2's soft cap on the scores
    sinks: Tensor | None = None  # gpt-oss's further score for each head, which takes weight and has no value

    @property
    def is_plain(self) -> bool:
        return not self.cap and self.sinks is None


Kernel = Callable[[Tensor, Tensor, Tensor, Layout, Rules], Tensor]


def _dense(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, rules: Rules) -> Tensor:
    """Here the shapes are (heads, tokens, width), and the sinks (heads, tokens or 1, 1)."""
    if rules.is_plain:
        return scaled_dot_product_attention(query[None], keys[None], values[None], mask, scale=rules.scale)[0]
    scores = query @ keys.mT * rules.scale
    scores = (torch.tanh(scores / rules.cap) * rules.cap if rules.cap else scores) + mask
    if rules.sinks is not None:
        scores = torch.cat([scores, rules.sinks.expand(*scores.shape[:-1], 1).to(scores.dtype)], -1)
    return scores.softmax(-1, dtype=torch.float32)[..., : keys.shape[1]].to(values.dtype) @ values


def _additive(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(hidden, dtype=dtype).masked_fill(hidden, -torch.inf)


@lru_cache(maxsize=4)
def _triangle(columns: int, window: int | None, group: int, dtype: torch.dtype) -> Tensor:
    """The mask of a long prompt's last positions, `group` rows each. Its lower right corners are all other masks."""
    positions = torch.arange(columns)
    distance = positions.repeat_interleave(group)[-max(ROWS, group) :, None] - positions
    return _additive((distance < 0) | (distance >= (window or columns)), dtype)


def by_branch(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """For a CPU, where a further call costs nothing: each branch by itself, in runs of rows."""
    group, window, outputs = query.shape[1] // keys.shape[1], rules.window, []
    triangle = _triangle((max(layout.lengths) // ROWS + 1) * ROWS, window, group, query.dtype)
    places = torch.from_numpy(layout.places).split(layout.lengths)
    for new, own in zip(query.split(layout.sizes), places, strict=True):
        k, v = (part.transpose(0, 1).index_select(1, own) for part in (keys, values))
        end = len(own) - len(new)
        for run in new.split(max(ROWS // group, 1)):
            begin, end = max(0, end - window + 1) if window else 0, end + len(run)
            # Heads that share keys become further rows of one head: larger products, and a smaller triangle.
            rows = run.unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2)
            sinks = None if rules.sinks is None else rules.sinks.view(-1, group, 1).repeat(1, len(run), 1)
            mask = triangle[-rows.shape[1] :, begin - end :]
            attended = _dense(rows, k[:, begin:end], v[:, begin:end], mask, rules._replace(sinks=sinks))
            outputs.append(attended.unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2))
    return torch.cat(outputs)


def _pool_mask(layout: Layout, window: int | None, like: Tensor) -> Tensor:
    count, width = len(layout.sizes), -(-layout.pool_size // 16) * 16  # CUDA's kernels want aligned rows
    owned, positions = np.zeros((count, width), bool), np.zeros(width, np.int32)
    owned[np.repeat(np.arange(count), layout.lengths), layout.places] = True
    positions[layout.places] = np.concatenate([np.arange(length) for length in layout.lengths])
    given = owned, np.repeat(np.arange(count), layout.sizes), layout.positions[:, None], positions
    is_own, branch, asking, asked = (torch.as_tensor(array, device=like.device) for array in given)
    seen = is_own[branch] & (asked <= asking) & (asked > asking - (window or width))
    return _additive(~seen, like.dtype)[:, : layout.pool_size]


def masked(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """For any device and precision: one call over the whole pool, with a mask that hides the other branches."""
    mask = layout.once(("mask", rules.window), query.device, lambda: _pool_mask(layout, rules.window, query))
    k, v = (part.repeat_interleave(query.shape[1] // part.shape[1], 1).transpose(0, 1) for part in (keys, values))
    sinks = None if rules.sinks is None else rules.sinks.view(-1, 1, 1)
    return _dense(query.transpose(0, 1), k, v, mask, rules._replace(sinks=sinks)).transpose(0, 1)


def flash_takes_heads(width: int, value_width: int) -> bool:
    return width <= 256 and width % 8 == 0 and value_width == width


def flash(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """For Ampere and later cards in 16 bits: one call of variable-length flash attention, which masks nothing."""
    width, device = query.shape[-1], query.device
    if not rules.is_plain or not flash_takes_heads(width, values.shape[-1]):
        return masked(query, keys, values, layout, rules)
    places = layout.once("places", device, lambda: layout.places)
    # `varlen_attn` wraps this operator, under arguments that differ between versions of torch.
    return torch.ops.aten._flash_attention_forward(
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
    )[0]


def kernels_for(device: torch.device, dtype: torch.dtype) -> list[Kernel]:
    """Those worth trying, the fastest first."""
    if device.type == "cpu":
        return [by_branch]
    has_flash = device.type == "cuda" and dtype != torch.float32 and torch.cuda.get_device_capability(device)[0] >= 8
    return [flash, masked] if has_flash else [masked]
