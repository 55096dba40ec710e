"""Where the keys and values of the prefix tree's branches lie.

The branches' new tokens lie end to end in one sequence, which keeps the model's matrix products large. Each attention
layer stores the keys and values of the paths that will be continued, one slot a token, and paths that share a prefix
share its slots. In a call, the stored keys that it needs and its new ones form a pool, and each branch is a list of
places in that pool. So a token sees exactly its own prompt, and nothing is padded or cropped.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Places = NDArray[np.int64]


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
    """Every layer's keys and values for the paths that later calls continue, in `capacity` slots."""

    layout: Layout  # of the call in progress

    def __init__(self, capacity: int, blocks: int) -> None:
        self.capacity = capacity
        self.blocks = blocks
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
            self._spare_stores[heads, width] = list(like.new_empty(2 * self.blocks, self.capacity, heads, width))
        return self._spare_stores[heads, width].pop()

    def pool(self, layer: torch.nn.Module, kind: str, new: Tensor) -> Tensor:
        """A layer's keys or values for this call, and it stores those that last. Shapes are (tokens, heads, width)."""
        if (layer, kind) not in self._stores:
            self._stores[layer, kind] = self._new_store(new)
        store = self._stores[layer, kind]
        layout = self.layout
        slots_to_read = layout.once("slots to read", new.device, lambda: layout.stored)
        tokens_to_store = layout.once("tokens to store", new.device, lambda: self._tokens_to_store)
        slots_to_write = layout.once("slots to write", new.device, lambda: self._their_slots)
        # The pool comes first, since a slot that this call reads may be one that it overwrites.
        pool = torch.cat([store.index_select(0, slots_to_read), new])
        store.index_copy_(0, slots_to_write, new.index_select(0, tokens_to_store))
        return pool
