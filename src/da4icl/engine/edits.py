"""The function behind an edit's name: one of `anchoring.py`, or a user's own."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from da4icl import anchoring
from da4icl.errors import StudyError, some
from da4icl.hashing import digest
from da4icl.own_code.loading import Definition, WrongResult, is_reference, load_function
from da4icl.own_code.reads import Reads, name_of

if TYPE_CHECKING:
    from torch import Tensor

EditFunction = Callable[["Tensor", "Tensor", "Tensor", "Tensor"], "Tensor"]
PARAMETERS = ("h", "v", "mu", "gamma")

_files_in_key: WeakKeyDictionary[Reads, dict[Path, str]] = WeakKeyDictionary()  # for each loaded edit


@dataclass(frozen=True)
class OwnEdit:
    """A user's edit, held to what the built-in ones promise."""

    definition: Definition

    def __call__(self, h: Tensor, v: Tensor, mu: Tensor, gamma: Tensor) -> Tensor:
        """The edited states. Where γ is 0 they stay as they are, whatever the function does."""
        in_key = self._files(h.shape[-1])
        edited = self._apply(h, v, mu, gamma)
        if further := self.definition.reads.inputs.keys() - in_key.keys():
            raise StudyError(
                f"{self.definition.place()}: {self.definition.name} reads {some(map(name_of, sorted(further)))} for "
                "some states only, so the cache could not tell when that changes. Read it at the top of the file."
            )
        return edited

    def key(self, width: int) -> str:
        """Names the edit in the cache, by the contents of its file and of all that it imports or reads."""
        definition = self.definition
        files = sorted((path.name, state) for path, state in self._files(width).items())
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
            # Copies, since the function may work in place, and these serve other blocks too.
            edited = definition.value(h.clone(), v.clone(), mu.expand_as(gamma).clone(), gamma.clone())
        if not isinstance(edited, torch.Tensor) or edited.shape != h.shape:
            gave = f"the shape {tuple(edited.shape)}" if isinstance(edited, torch.Tensor) else type(edited).__name__
            raise WrongResult(
                f"{definition.place()}: {definition.name} gave {gave}. "
                f"Return a tensor of the shape of h, (anchors, width), which here is {tuple(h.shape)}."
            )
        return edited.to(h).where(gamma != 0, h)

    def try_out(self, width: int) -> None:
        """Raises unless the edit works on made-up states of this width, and treats each anchor by itself."""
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


def own_edit(reference: str) -> OwnEdit:
    """The edit that a reference such as mine.py:function names."""
    # In a module of its own, so that what the rest of its file reads stays out of its key.
    return OwnEdit(load_function(reference, PARAMETERS, copy=f"_{reference.rpartition(':')[2]}"))


def edit_named(name: str) -> EditFunction:
    """The function that a value of the setting `anchoring` stands for."""
    return own_edit(name) if is_reference(name) else anchoring.EDITS[name]
