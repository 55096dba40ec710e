"""Projected vector anchoring (PVA), and the edits that the paper compares it with.

h and v have shape (anchors, width); mu, gamma and strength have shape (anchors, 1). All are float32.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

EPSILON = 1e-8


def normalise(v: Tensor, mu: Tensor) -> Tensor:
    """Eq. 7: the task vector, scaled to the layer's typical norm."""
    return mu * v / v.norm(dim=-1, keepdim=True)


def projection(v_bar: Tensor, h: Tensor) -> Tensor:
    """Eq. 8: the part of the normalised task vector that lies along h."""
    return (v_bar * h).sum(-1, keepdim=True) / ((h * h).sum(-1, keepdim=True) + EPSILON) * h


def project(h: Tensor, v: Tensor, mu: Tensor, gamma: Tensor) -> Tensor:
    """Eq. 9."""
    return h + gamma * projection(normalise(v, mu), h)


def add(h: Tensor, v: Tensor, mu: Tensor, gamma: Tensor) -> Tensor:
    """Table 2, addition."""
    return h + gamma * normalise(v, mu)


def replace(h: Tensor, v: Tensor, mu: Tensor, gamma: Tensor) -> Tensor:
    """Table 2, replacement. γ has no size here; it only says which layers are edited."""
    return v.where(gamma != 0, h)


def mix(h: Tensor, v: Tensor, mu: Tensor, strength: Tensor) -> Tensor:
    """Eq. 19: the injection of the task-vector baselines."""
    return (1 - strength) * h + strength * v


EDITS = {"project": project, "add": add, "replace": replace, "mix": mix}


def spread_over_layers(gamma: float | Sequence[float], depth: int) -> tuple[float, ...]:
    """γ(ℓ) for each layer, from one number or from equal bands of depth."""
    bands = gamma if isinstance(gamma, Sequence) else [gamma]
    return tuple(float(bands[layer * len(bands) // depth]) for layer in range(depth))
