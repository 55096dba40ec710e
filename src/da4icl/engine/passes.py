"""What a method asks of the engine (token ids, edits and reads), and the order in which such passes run."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from da4icl import anchoring
from da4icl.errors import StudyError, some
from da4icl.hashing import digest, function_digest
from da4icl.user_code import Definition, Reads, WrongResult, is_reference, load_function, name_of

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.float32]
Tokens = NDArray[np.int32]
EditFunction = Callable[["Tensor", "Tensor", "Tensor", "Tensor"], "Tensor"]

MASKED_TOKENS = 2048  # in one call of masked attention, unless a prompt alone is longer

# While an edit's code has this digest, its keys hold its name instead, as those in stored caches do.
_FIRST_EDITS = {
    "project": "8933e18844f6048f053c",
    "add": "b575fee5bc0b622371c7",
    "replace": "0da04561ee085e0221b4",
    "mix": "a0ac7056c7092c12d3db",
}

_files_in_key: WeakKeyDictionary[Reads, dict[Path, str]] = WeakKeyDictionary()  # for each loaded edit


@dataclass(frozen=True)
class UserEdit:
    """A user's edit, held to what the built-in ones promise."""

    definition: Definition

    def __call__(self, h: Tensor, v: Tensor, mu: Tensor, gamma: Tensor) -> Tensor:
        """The edited hidden states. Where γ is 0 they stay as they are, whatever the function does."""
        in_key = self._files(h.shape[-1])
        edited = self._apply(h, v, mu, gamma)
        if further := self.definition.reads.inputs.keys() - in_key.keys():
            raise StudyError(
                f"{self.definition.place()}: {self.definition.name} reads {some(map(name_of, sorted(further)))} for "
                "some inputs only, so the cache could not tell when that changes. Read it at the top of the file."
            )
        return edited

    def key(self, width: int) -> str:
        """Names the edit in the cache, by the contents of its file and of all that it imports or reads."""
        definition = self.definition
        files = sorted((path.name, checksum) for path, checksum in self._files(width).items())
        key = f"{definition.name}-{definition.file.source_checksum[:20]}"
        return f"{key}-{digest(files)}" if files else key

    def _files(self, width: int) -> dict[Path, str]:
        """The checksums of what it imports and reads. Its key comes before any pass, so it is called once to tell."""
        reads = self.definition.reads
        if reads not in _files_in_key:
            with suppress(StudyError):  # a real call reports it
                self._apply(*_made_up_arguments(width))
            _files_in_key[reads] = reads.inputs
        return _files_in_key[reads]

    def _apply(self, h: Tensor, v: Tensor, mu: Tensor, gamma: Tensor) -> Tensor:
        import torch

        definition = self.definition
        with definition.running():
            # Copies, since the function may work in place, and these serve other layers too.
            edited = definition.value(h.clone(), v.clone(), mu.expand_as(gamma).clone(), gamma.clone())
        if not isinstance(edited, torch.Tensor) or edited.shape != h.shape:
            gave = f"the shape {tuple(edited.shape)}" if isinstance(edited, torch.Tensor) else type(edited).__name__
            raise WrongResult(
                f"{definition.place()}: {definition.name} gave {gave}. "
                f"Return a tensor of the shape of h, (anchors, width), which here is {tuple(h.shape)}."
            )
        return edited.to(h).where(gamma != 0, h)

    def try_out(self, width: int) -> None:
        """Raises unless the edit works on random hidden states of this width, and treats each anchor by itself."""
        import torch

        arguments = _made_up_arguments(width)
        together = self(*arguments)
        alone = torch.cat([self(*(argument[row : row + 1] for argument in arguments)) for row in range(len(together))])
        start = f"{self.definition.place()}: {self.definition.name}"
        if not together.isfinite().all():
            raise StudyError(f"{start} gave numbers that are not finite. Look for a division by 0, a root or a log.")
        if not torch.allclose(together, alone, rtol=1e-3, atol=1e-3):
            raise StudyError(
                f"{start} gives an anchor another state alone than among others, which may be of other prompts. "
                "Take sums and norms with `dim=-1, keepdim=True`, and draw nothing at random."
            )


def _made_up_arguments(width: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    import torch

    h, v = torch.randn(2, 3, width, generator=torch.Generator().manual_seed(0))
    return h, v, h.norm(dim=-1, keepdim=True), torch.tensor([[1.0], [0.2], [0.5]])


def user_edit(reference: str) -> UserEdit:
    """The edit that a reference such as mine.py:function names."""
    # In a module of its own, so that what the rest of its file reads stays out of its key.
    return UserEdit(load_function(reference, ("h", "v", "mu", "gamma"), copy=f"_{reference.rpartition(':')[2]}"))


def _hash(*parts: bytes) -> bytes:
    """16 bytes. Each part goes in with its length, so that no two ways to split the same bytes agree."""
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        hasher.update(len(part).to_bytes(8))
        hasher.update(part)
    return hasher.digest()


@dataclass(frozen=True, eq=False)
class Change:
    """How one token's hidden state is edited at each layer."""

    how: str  # a key of anchoring.EDITS, or a user's my_file.py:function
    gamma: tuple[float, ...]  # one a layer; 0 leaves the layer alone
    vector: Floats | None  # (layers, width), or (1, width) for all layers; None stands for h itself, a cosine of 1
    mu: Floats | None = None  # (layers,)

    @cached_property
    def function(self) -> EditFunction:
        """What makes the change. A user's file is read this once, so the key and the result are of one version."""
        return user_edit(self.how) if is_reference(self.how) else anchoring.EDITS[self.how]

    @cached_property
    def key(self) -> bytes:
        """A hash of the change's numbers and of its function's code; for a user's function, of its files."""
        arrays = (b"" if array is None else array.astype(np.float32).tobytes() for array in (self.vector, self.mu))
        if isinstance(self.function, UserEdit):
            code = self.function.key(1 if self.vector is None else self.vector.shape[-1])
        else:
            code = function_digest(self.function)
        function = self.how if _FIRST_EDITS.get(self.how) == code else code
        return _hash(repr((function, self.gamma)).encode(), *arrays)


class Edit(NamedTuple):
    """A change to the hidden state of the token at one position."""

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
    """Gives, layer after layer, the tokens' logits that the final norm and the head would read at the last position."""

    tokens: tuple[int, ...]


class EditEffects(NamedTuple):
    """Gives, for each edit and layer, the cosine of v and the unedited h, and the factor by which ‖h‖ changed."""


class AttentionShare(NamedTuple):
    """Gives, for each layer, the share of the last token's attention that these positions get, as a mean over heads.

    It gives nothing for a model whose attention the engine cannot take over.
    """

    positions: tuple[int, ...]


class FinalState(NamedTuple):
    """Gives the last token's hidden state after the final norm: φ."""


class BlockStates(NamedTuple):
    """Gives h(ℓ) at the last token for these layers, one after the other."""

    blocks: tuple[int, ...]


class NormSums(NamedTuple):
    """Gives, for each layer, the sum of ‖h(ℓ)‖ over the tokens from `start` on."""

    start: int


class MeanStates(NamedTuple):
    """Gives, layer after layer, the mean of h(ℓ) over the tokens from `start` on."""

    start: int


class Generation(NamedTuple):
    """Gives sampled token ids: one for each draw, or fewer after an end token or an expected answer."""

    draws: tuple[float, ...]  # uniform in [0, 1), so that the caller owns the randomness
    temperature: float
    top_k: int
    end_tokens: tuple[int, ...]
    answers: tuple[tuple[int, ...], ...]


# A read's `repr` is part of its cache key, so the names of these classes and of their fields are fixed.
Read = (
    LabelLogits
    | TokenLogits
    | LensLogits
    | EditEffects
    | AttentionShare
    | FinalState
    | BlockStates
    | NormSums
    | MeanStates
    | Generation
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
        # A μ taken from the whole prompt makes early hidden states depend on later tokens.
        return not self.alone and not any(edit.mu_span for edit in self.edits)

    @cached_property
    def key(self) -> bytes:
        """A hash that is equal for passes that put the model in the same state, whatever they read."""
        edits = (f"{edit.position},{edit.mu_span}".encode() + edit.change.key for edit in self.edits)
        return _hash(self.tokens.astype(np.int32).tobytes(), bytes([self.alone]), *edits)

    def read_key(self, read: Read) -> bytes:
        """The 16 bytes under which the cache keeps a read of this pass."""
        return _hash(self.key, repr(read).encode())


class Step(NamedTuple):
    """A pass whose first `start` tokens are those of the step before it, edits included."""

    run: Pass
    start: int

    @property
    def size(self) -> int:
        """The number of tokens that go through the model."""
        return len(self.run.tokens) - self.start

    @property
    def generations(self) -> list[Generation]:
        """The pass's reads that sample an answer."""
        return [read for read in self.run.reads if isinstance(read, Generation)]


def size_of(steps: Iterable[Step]) -> int:
    """The number of tokens that these steps send through the model."""
    return sum(step.size for step in steps)


def _symbols(run: Pass, edit_numbers: dict[bytes, int]) -> Tokens:
    """A pass's tokens, with a negative number for each edited one, so that different edits part ways there."""
    symbols = run.tokens.astype(np.int32)
    for position, change, _ in run.edits:
        edited_token = symbols[position].tobytes() + change.key
        symbols[position] = -edit_numbers.setdefault(edited_token, len(edit_numbers) + 1)
    return symbols


def _reusable_length(run: Pass, symbols: Tokens, previous_symbols: Tokens) -> int:
    """How many of a pass's leading tokens can be taken from the pass before it."""
    # A read needs the hidden states of its own tokens, and only their keys and values are kept.
    read_starts = [read.start for read in run.reads if isinstance(read, NormSums | MeanStates)]
    most = min(len(previous_symbols), len(symbols) - 1, *read_starts)
    differences = np.flatnonzero(symbols[:most] != previous_symbols[:most])
    return int(differences[0]) if len(differences) else most


def walk(passes: Iterable[Pass], reuse: bool = True) -> list[Step]:
    """Distinct passes, depth first through their prefix tree. Those that share no prefix come first."""
    steps = []
    sharing: list[Pass] = []
    for run in passes:
        if reuse and run.shares_prefix:
            sharing.append(run)
        else:
            steps.append(Step(run, 0))

    edit_numbers: dict[bytes, int] = {}
    paths = {run: _symbols(run, edit_numbers).tobytes() for run in sharing}
    previous_symbols = np.empty(0, np.int32)
    for run in sorted(sharing, key=paths.__getitem__):
        symbols = np.frombuffer(paths[run], np.int32)
        steps.append(Step(run, _reusable_length(run, symbols, previous_symbols)))
        previous_symbols = symbols
    return steps
