"""The function behind an edit's name: one of `anchoring.py`, or a user's own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from da4icl import anchoring
from da4icl.errors import StudyError
from da4icl.own_code.loading import Definition, WrongResult, is_reference, load_function

if TYPE_CHECKING:
    from torch import Tensor

EditFunction = Callable[["Tensor", "Tensor", "Tensor", "Tensor"], "Tensor"]
PARAMETERS = ("h", "v", "mu", "gamma")


@dataclass(frozen=True)
class OwnEdit:
    """A user's edit, held to what the built-in ones promise."""

    definition: Definition

    def __call__(self, h: Tensor, v: Tensor, mu: Tensor, gamma: Tensor) -> Tensor:
        """The edited states. Where γ is 0 they stay as they are, whatever the function does."""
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

        h, v = torch.randn(2, 3, width, generator=torch.Generator().manual_seed(0))
        arguments = h, v, h.norm(dim=-1, keepdim=True), torch.tensor([[1.0], [0.2], [0.5]])
        together = self(*arguments)
        alone = torch.cat([self(*(argument[row : row + 1] for argument in arguments)) for row in range(len(h))])
        start = f"{self.definition.place()}: {self.definition.name}"
        if not together.isfinite().all():
            raise StudyError(f"{start} gave numbers that are not finite. Look for a division by 0, a root or a log.")
        if not torch.allclose(together, alone, rtol=1e-3, atol=1e-3):
            raise StudyError(
                f"{start} gives an anchor another state alone than among others, which may be of other prompts. "
                "Take sums and norms with `dim=-1, keepdim=True`, and draw nothing at random."
            )


def own_edit(reference: str) -> OwnEdit:
    """The edit that a reference such as mine.py:function names."""
    return OwnEdit(load_function(reference, PARAMETERS))


def edit_named(name: str) -> EditFunction:
    """The function that a value of the setting `anchoring` stands for."""
    return own_edit(name) if is_reference(name) else anchoring.EDITS[name]
