"""What a method asks of the engine: token ids, edits and a read."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.engine.edits import EditFunction, OwnEdit, edit_named
from da4icl.hashing import function_digest

Floats = NDArray[np.float32]
Tokens = NDArray[np.int32]

# While an edit's code has this digest, its keys hold its name instead, as those in stored memos do.
_FIRST_EDITS = {
    "project": "8933e18844f6048f053c",
    "add": "b575fee5bc0b622371c7",
    "replace": "0da04561ee085e0221b4",
    "mix": "a0ac7056c7092c12d3db",
}


def _hash(*parts: bytes) -> bytes:
    """16 bytes. Each part goes in with its length, so that no two ways to split the same bytes agree."""
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        hasher.update(len(part).to_bytes(8))
        hasher.update(part)
    return hasher.digest()


@dataclass(frozen=True, eq=False)
class Change:
    """How one token's state is edited at each block."""

    how: str  # a key of anchoring.EDITS, or a user's my_file.py:function
    strength: tuple[float, ...]  # one a block; 0 leaves the block alone
    vector: Floats | None  # (blocks, width), or (1, width) for all blocks; None stands for h itself, a cosine of 1
    mu: Floats | None = None  # (blocks,)

    @cached_property
    def function(self) -> EditFunction:
        """What makes the change. A user's file is read this once, so the key and the states are of one version."""
        return edit_named(self.how)

    @cached_property
    def key(self) -> bytes:
        """A hash of the change's numbers and of its function's code; for a user's function, of its files."""
        arrays = (b"" if array is None else array.astype(np.float32).tobytes() for array in (self.vector, self.mu))
        if isinstance(self.function, OwnEdit):
            code = self.function.key(1 if self.vector is None else self.vector.shape[-1])
        else:
            code = function_digest(self.function)
        function = self.how if _FIRST_EDITS.get(self.how) == code else code
        return _hash(repr((function, self.strength)).encode(), *arrays)


class Edit(NamedTuple):
    """A change to the state of the token at one position."""

    position: int
    change: Change
    mu_span: int = 0  # if set, μ is the mean norm of this many leading tokens of the pass itself


class LabelLogits(NamedTuple):
    """Gives the two tokens' logits at the last position, and their summed probability."""

    positive: int
    negative: int

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(self)


class TokenLogits(NamedTuple):
    """Gives any number of tokens' logits at the last position, and their summed probability."""

    tokens: tuple[int, ...]


class LensLogits(NamedTuple):
    """Gives, block after block, the tokens' logits that the final norm and the head would read at the last position."""

    tokens: tuple[int, ...]


class EditEffects(NamedTuple):
    """Gives, for each edit and block, the cosine of v and the unedited h, and the factor by which ‖h‖ changed."""


class FinalState(NamedTuple):
    """Gives the last token's state after the final norm: φ."""


class BlockStates(NamedTuple):
    """Gives h(ℓ) at the last token for these blocks, one after the other."""

    blocks: tuple[int, ...]


class NormSums(NamedTuple):
    """Gives, for each block, the sum of ‖h(ℓ)‖ over the tokens from `start` on."""

    start: int


class MeanStates(NamedTuple):
    """Gives, block after block, the mean of h(ℓ) over the tokens from `start` on."""

    start: int


class Generation(NamedTuple):
    """Gives sampled token ids: one for each draw, or fewer after an end token or an expected answer."""

    draws: tuple[float, ...]  # uniform in [0, 1), so that the caller owns the randomness
    temperature: float
    top_k: int
    end_tokens: tuple[int, ...]
    answers: tuple[tuple[int, ...], ...]


# A read's `repr` is part of its memo key, so the names of these classes and of their fields are fixed.
Read = (
    LabelLogits | TokenLogits | LensLogits | EditEffects | FinalState | BlockStates | NormSums | MeanStates | Generation
)


@dataclass(frozen=True, eq=False)
class Pass:
    """One prompt with its edits, and all that is read from it. Each read gives a flat float32 array."""

    tokens: Tokens
    reads: tuple[Read, ...]
    edits: tuple[Edit, ...] = ()
    alone: bool = False  # run unsplit and unpacked, as a plain forward pass

    @property
    def shares_prefix(self) -> bool:
        """Whether the pass may take its leading tokens from another, and lend its own."""
        # A μ taken from the whole prompt makes early states depend on later tokens.
        return not self.alone and not any(edit.mu_span for edit in self.edits)

    @cached_property
    def key(self) -> bytes:
        """A hash that is equal for passes that put the model in the same state, whatever they read."""
        edits = (f"{edit.position},{edit.mu_span}".encode() + edit.change.key for edit in self.edits)
        return _hash(self.tokens.astype(np.int32).tobytes(), bytes([self.alone]), *edits)

    def read_key(self, read: Read) -> bytes:
        """The 16 bytes under which the memo keeps a read of this pass."""
        return _hash(self.key, repr(read).encode())
