"""Attention over a tree of prompts that share prefixes, in one forward call of an unchanged Transformers model.

The branches' new tokens lie end to end in one sequence, which keeps the model's matrix products large. Each attention
layer stores the keys and values of the paths that will be continued, one slot a token, and paths that share a prefix
share its slots. In a call, the stored keys that it needs and its new ones form a pool, and each branch is a list of
places in that pool. So a token sees exactly its own prompt, and nothing is padded or cropped.

Three kernels compute the same causal attention. Their queries and results are (new tokens, heads, width), and their
keys and values are (pool, their heads, width).
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention
from transformers import AttentionInterface

from da4icl.engine.devices import mkl_is_slow
from da4icl.engine.layers import decoder_layers, layer_configs

NAME = "da4icl_tree"
# Options that a layer may pass on, and that change nothing here.
HARMLESS = {"dropout", "position_ids", "use_cache", "is_causal", "output_attentions", "output_hidden_states"}
ROWS = 768  # queries attended at once on a CPU: enough for fast products, with little of the masked triangle computed
MANY_SCORES = 2**16  # of one head; from there on, two products by oneDNN are faster than a fused kernel on slow MKL
MASK_ALIGNMENT = 16  # CUDA's kernels want a mask's rows aligned

Places = NDArray[np.int64]
Kernel = Callable[[Tensor, Tensor, Tensor, "Layout", "Rules"], Tensor]


class NoReuse(Exception):
    """This model's attention does something that the path cache cannot reproduce."""


class Branch(NamedTuple):
    """A prompt of `end` tokens, of which the first `start` are its parent's."""

    name: Hashable
    parent: Hashable
    start: int
    end: int


class Layout:
    """The branches of one forward call. The pool has the tokens in the slots `stored` first, and then the new ones."""

    def __init__(self, branches: Sequence[Branch], paths: Sequence[Places], capacity: int) -> None:
        """In `paths`, a number below `capacity` is a slot, and the call's new tokens count on from there."""
        self.sizes = [branch.end - branch.start for branch in branches]  # each branch's new tokens
        self.lengths = [branch.end for branch in branches]  # all of its tokens
        self.positions = np.concatenate([np.arange(branch.start, branch.end) for branch in branches])
        joined_paths = np.concatenate(paths)
        is_used = np.zeros(capacity + len(self.positions), bool)
        is_used[joined_paths] = True
        self.stored = np.flatnonzero(is_used[:capacity])
        self.places = (is_used.cumsum() - 1)[joined_paths]  # in the pool, branch after branch
        self.pool_size = int(is_used.sum())
        self._tensors: dict[Hashable, Tensor] = {}

    def once(self, name: Hashable, device: torch.device, make: Callable[[], Any]) -> Tensor:
        """A tensor that the first layer on a device makes, and the others share."""
        if (name, device) not in self._tensors:
            self._tensors[name, device] = torch.as_tensor(make(), device=device)
        return self._tensors[name, device]


class PathCache:
    """Every layer's keys and values for the paths that later calls continue, in `capacity` slots, and their kernel."""

    layout: Layout  # of the call in progress

    def __init__(self, config: Any, kernel: Kernel, capacity: int) -> None:
        self.config = config.get_text_config()
        self.kernel = kernel
        self.capacity = capacity
        self.calls = 0  # of attention layers, in the forward call in progress
        self._paths: dict[Hashable, Places] = {}
        self._tokens_to_store = np.empty(0, np.int64)  # among the call's new tokens
        self._their_slots = np.empty(0, np.int64)
        self._stores: dict[tuple[torch.nn.Module, str], Tensor] = {}
        self._spare_stores: dict[tuple[int, int], list[Tensor]] = {}

    def begin(self, branches: Sequence[Branch], keep: Mapping[Hashable, Hashable]) -> None:
        """Lays out the next forward call. A parent is an earlier branch of this call, or a path that was kept.

        `keep` has the paths to remember, under their names from now on.
        """
        branch_paths = []
        next_number = self.capacity
        for name, parent, start, end in branches:
            path = np.arange(next_number, next_number + end - start)
            next_number += end - start
            if start:
                path = np.concatenate([self._paths[parent][:start], path])
            self._paths[name] = path
            branch_paths.append(path)
        self.layout = Layout(branches, branch_paths, self.capacity)
        self.calls = 0
        self._keep_only({new_name: self._paths[name] for new_name, name in keep.items()})

    def _keep_only(self, paths: Mapping[Hashable, Places]) -> None:
        """Gives the new tokens of these paths the slots that none of the paths needs."""
        count = self.capacity + len(self.layout.positions)
        is_needed = np.zeros(count, bool)
        for path in paths.values():
            is_needed[path] = True
        self._tokens_to_store = np.flatnonzero(is_needed[self.capacity :])
        self._their_slots = np.flatnonzero(~is_needed[: self.capacity])[: len(self._tokens_to_store)]
        slots = np.arange(count)
        slots[self.capacity + self._tokens_to_store] = self._their_slots
        self._paths = {name: slots[path] for name, path in paths.items()}

    def _new_store(self, like: Tensor) -> Tensor:
        _, heads, width = like.shape
        if not like.is_cpu:
            return like.new_empty(self.capacity, heads, width)
        # All layers at once: lasting buffers among the short-lived activations would splinter the heap.
        if not self._spare_stores.get((heads, width)):
            stores = like.new_empty(2 * self.config.num_hidden_layers, self.capacity, heads, width)
            self._spare_stores[heads, width] = list(stores)
        return self._spare_stores[heads, width].pop()

    def pool(self, module: torch.nn.Module, kind: str, new: Tensor) -> Tensor:
        """A layer's keys or values for this call, and it stores those that last. Shapes are (tokens, heads, width)."""
        if (module, kind) not in self._stores:
            self._stores[module, kind] = self._new_store(new)
        store = self._stores[module, kind]
        layout = self.layout
        slots_to_read = layout.once("slots to read", new.device, lambda: layout.stored)
        tokens_to_store = layout.once("tokens to store", new.device, lambda: self._tokens_to_store)
        slots_to_write = layout.once("slots to write", new.device, lambda: self._their_slots)
        # The pool comes first, since a slot that this call reads may be one that it overwrites.
        pool = torch.cat([store.index_select(0, slots_to_read), new])
        store.index_copy_(0, slots_to_write, new.index_select(0, tokens_to_store))
        return pool


class Rules(NamedTuple):
    """How a layer turns its queries and keys into weights."""

    scale: float
    window: int | None = None  # a token sees this many, itself included
    cap: float | None = None  # Gemma 2's soft cap on the scores
    sinks: Tensor | None = None  # (heads, 1, 1): gpt-oss's further score, which takes weight and has no value

    @property
    def is_plain(self) -> bool:
        """Whether a fused kernel can follow the rules, which it cannot with a cap or sinks."""
        return not self.cap and self.sinks is None


def _weights(query: Tensor, keys: Tensor, mask: Tensor, rules: Rules) -> Tensor:
    """The weight of each key for each query, in float32. Shapes are as in `_dense`."""
    scores = query @ keys.mT * rules.scale
    if rules.cap:
        scores = torch.tanh(scores / rules.cap) * rules.cap
    scores = scores + mask
    if rules.sinks is not None:
        scores = torch.cat([scores, rules.sinks.expand(*scores.shape[:-1], 1).to(scores.dtype)], -1)
    return scores.softmax(-1, dtype=torch.float32)[..., : keys.shape[1]]


def _dense(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, rules: Rules) -> Tensor:
    """Attention under an additive mask. Shapes are (heads, tokens, width), and the sinks (heads, tokens or 1, 1)."""
    if rules.is_plain:
        return scaled_dot_product_attention(query[None], keys[None], values[None], mask, scale=rules.scale)[0]
    return _weights(query, keys, mask, rules).to(values.dtype) @ values


def _by_products(query: Tensor, keys: Tensor, values: Tensor, last_columns: Tensor, scale: float) -> Tensor:
    """The same as two linear layers a head, which `fastest_products` speeds up. Only the last keys have a mask."""
    outputs = []
    heads = zip(query * scale, keys.contiguous(), values.mT.contiguous(), strict=True)
    for head_query, head_keys, head_values in heads:
        scores = linear(head_query, head_keys, None)
        scores[:, -last_columns.shape[1] :] += last_columns
        outputs.append(linear(torch.softmax(scores, -1, out=scores), head_values, None))
    return torch.stack(outputs)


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
    mask = triangle[-rows.shape[1] :, -length:]
    if rules.is_plain and mask.numel() >= MANY_SCORES and query.dtype == torch.float32 and mkl_is_slow(query.device):
        output = _by_products(rows, keys, values, mask if rules.window else mask[:, -len(query) :], rules.scale)
    else:
        output = _dense(rows, keys, values, mask, rules)
    return output.unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2)


def by_branch(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """The kernel for a CPU, where a further call costs nothing: each branch by itself, in runs of rows."""
    group = query.shape[1] // keys.shape[1]  # heads that share keys
    columns = (max(layout.lengths) // ROWS + 1) * ROWS
    triangle = _triangle(columns, rules.window, group, query.dtype)
    paths = torch.from_numpy(layout.places).split(layout.lengths)
    outputs = []
    for branch_query, path in zip(query.split(layout.sizes), paths, strict=True):
        branch_keys = keys.index_select(0, path).transpose(0, 1)
        branch_values = values.index_select(0, path).transpose(0, 1)
        position = len(path) - len(branch_query)
        for run in branch_query.split(max(ROWS // group, 1)):
            first_visible = max(0, position - rules.window + 1) if rules.window else 0
            position += len(run)
            visible = slice(first_visible, position)
            outputs.append(_attend_in_groups(run, branch_keys[:, visible], branch_values[:, visible], triangle, rules))
    return torch.cat(outputs)


def _pool_mask(layout: Layout, window: int | None, like: Tensor, rows: Places | slice = slice(None)) -> Tensor:
    """An additive mask of (new tokens, pool), or some rows of it. A token sees only its own branch, up to itself."""
    branches = np.arange(len(layout.sizes))
    columns = math.ceil(layout.pool_size / MASK_ALIGNMENT) * MASK_ALIGNMENT
    is_in_branch = np.zeros((len(branches), columns), bool)
    is_in_branch[np.repeat(branches, layout.lengths), layout.places] = True
    pool_positions = np.zeros(columns, np.int32)
    pool_positions[layout.places] = np.concatenate([np.arange(length) for length in layout.lengths])

    on_device = partial(torch.as_tensor, device=like.device)
    query_branches = on_device(np.repeat(branches, layout.sizes)[rows])
    query_positions = on_device(layout.positions[rows, None])
    key_positions = on_device(pool_positions)
    is_visible = (
        on_device(is_in_branch)[query_branches]
        & (key_positions <= query_positions)
        & (key_positions > query_positions - (window or columns))
    )
    return _additive_mask(~is_visible, like.dtype)[:, : layout.pool_size]


def _by_head(pool: Tensor, heads: int) -> Tensor:
    """Keys or values as (heads, pool, width), repeated for the heads that share them."""
    return pool.repeat_interleave(heads // pool.shape[1], 1).transpose(0, 1)


def masked(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """The kernel for any device and precision: one call over the whole pool, with a mask that hides other branches."""
    mask = layout.once(("mask", rules.window), query.device, lambda: _pool_mask(layout, rules.window, query))
    heads = query.shape[1]
    return _dense(query.transpose(0, 1), _by_head(keys, heads), _by_head(values, heads), mask, rules).transpose(0, 1)


def last_token_weights(query: Tensor, keys: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """The attention from each branch's last token to each place in the pool, as a mean over heads."""
    last_tokens = np.cumsum(layout.sizes) - 1
    query = query[layout.once("last tokens", query.device, lambda: last_tokens)].float()
    make_mask = partial(_pool_mask, layout, rules.window, query, last_tokens)
    mask = layout.once(("mask of last tokens", rules.window), query.device, make_mask)
    return _weights(query.transpose(0, 1), _by_head(keys.float(), query.shape[1]), mask, rules).mean(0)


def _flash_takes_heads(width: int, value_width: int) -> bool:
    """Whether flash attention takes heads whose queries and values have these widths."""
    return width <= 256 and width % 8 == 0 and value_width == width


def flash(query: Tensor, keys: Tensor, values: Tensor, layout: Layout, rules: Rules) -> Tensor:
    """The kernel for Ampere and later GPUs in 16 bits: one call of variable-length flash attention, with no mask."""
    if not rules.is_plain or not _flash_takes_heads(query.shape[-1], values.shape[-1]):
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


def why_no_reuse(model: Any) -> str | None:
    """The reason why a prefix's keys and values cannot stand in for the prefix, if there is one."""
    config = model.config.get_text_config()
    if getattr(model, "_is_stateful", False):
        return "it has recurrent state"
    if not getattr(model, "_supports_attention_backend", False):
        return "it does not use Transformers' attention interface"
    other_layers = set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
    if other_layers:
        return f"it has layers of type {', '.join(sorted(other_layers))}"
    rope = getattr(config, "rope_parameters", None) or {}  # one for the model, or one for each type of layer
    rope_types = {part.get("rope_type") for part in (rope, *rope.values()) if isinstance(part, dict)}
    if rope_types & {"longrope", "dynamic"}:
        return "its position encoding depends on the length of the whole prompt"
    return None


def _head_widths(model: Any) -> set[tuple[int, int]]:
    """The widths of the queries and values in each kind of head that a model has."""
    widths = set()
    for module in decoder_layers(model).modules():
        candidates = (getattr(module, name, None) for name in ("qk_head_dim", "head_dim", "head_size"))
        if width := next((candidate for candidate in candidates if isinstance(candidate, int)), 0):
            widths.add((width, getattr(module, "v_head_dim", None) or width))
    return widths


def _changes_scores(model: Any) -> bool:
    """Whether a model's attention has a soft cap or sinks, which no fused kernel takes."""
    return any(
        getattr(module, "attn_logit_softcapping", None) or getattr(module, "sinks", None) is not None
        for module in decoder_layers(model).modules()
    )


def suits_flash(model: Any) -> bool:
    """Whether no layer falls back from the flash kernel to the masked one. The model need hold no weights."""
    return not _changes_scores(model) and all(_flash_takes_heads(*widths) for widths in _head_widths(model))


def dense_heads(model: Any) -> int:
    """The heads of a layer that holds a score for each query and key, or 0 where a fused kernel spares that."""
    # With a mask, torch's fused kernel takes heads of any width that is a multiple of 8.
    is_unaligned = any(query % 8 or value % 8 for query, value in _head_widths(model))
    if not (is_unaligned or _changes_scores(model)) and getattr(model, "_supports_sdpa", False):
        return 0
    return max(getattr(config, "num_attention_heads", 0) for config in layer_configs(model.config.get_text_config()))


def _check_options(tree: PathCache, options: dict[str, Any]) -> None:
    """Refuses a layer whose further arguments say too little, or hold something that the kernels would ignore."""
    window = getattr(tree.config, "sliding_window", None)
    if "sliding_window" not in options and window and max(tree.layout.lengths) > window:
        raise NoReuse("it does not say which layers use its sliding window")
    unknown = [name for name, option in options.items() if name not in HARMLESS and torch.is_tensor(option)]
    if unknown:
        raise NoReuse(f"its attention takes {', '.join(unknown)}")


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    prefix_tree: PathCache | None = None,
    observer: Callable[[Tensor, Tensor, Layout, Rules], None] | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """One layer's attention. Transformers gives (1, heads, tokens, width), and takes (1, tokens, heads, width)."""
    if prefix_tree is None or attention_mask is not None:
        raise NoReuse("its attention builds its own mask or drops extra arguments")
    _check_options(prefix_tree, options)
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    sinks = None if s_aux is None else s_aux.view(-1, 1, 1)
    rules = Rules(scale, window=options.get("sliding_window"), cap=softcap, sinks=sinks)

    prefix_tree.calls += 1
    query, key, value = (batch[0].transpose(0, 1) for batch in (query, key, value))
    keys = prefix_tree.pool(module, "keys", key)
    values = prefix_tree.pool(module, "values", value)
    if observer:
        observer(query, keys, prefix_tree.layout, rules)
    return prefix_tree.kernel(query, keys, values, prefix_tree.layout, rules)[None], None


AttentionInterface.register(NAME, tree_attention)
