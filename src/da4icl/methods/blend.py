"""The mean of other methods' scores, each standardised on its held-out ones; or a regression on their estimates."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import SerializeAsAny, field_validator, model_validator

from da4icl.methods.base import Method, OnModel
from da4icl.methods.linear import linear_weights
from da4icl.methods.task import Task
from da4icl.settings import ModelSettings
from da4icl.target import Target

Reals = NDArray[np.float64]

CONSTANT = 1e-9  # scores with a smaller SD tell no two transcripts apart


def _standardised_mean(held_out: Sequence[Reals]) -> Reals:
    """For classes, the mean of the parts' standardised values. A part whose held-out ones are all equal counts as 0."""
    width = held_out[0].shape[1]
    # Several values, one for each class, lose their mean, which says nothing.
    centring = np.eye(width) - (1 / width if width > 1 else 0)
    weights = []
    offset = np.zeros(width)
    for values in held_out:
        centred = values @ centring
        sd = np.sqrt(centred.var(0).mean())
        scale = 1 / sd / len(held_out) if sd >= CONSTANT else 0
        weights.append(centring * scale)
        offset -= centred.mean(0) * scale
    return np.vstack([*weights, offset])


def _regression(task: Task, held_out: Sequence[Reals]) -> Reals:
    """For a number, a ridge regression from the parts' held-out estimates to the truth."""
    unit = task.target.truth(task.support).std() or 1
    rows = np.hstack(held_out) / unit
    row_of = dict(zip(task.by_id, rows, strict=True))

    def estimates(inner: Task) -> tuple[Reals, Reals]:
        return np.array([row_of[t.id] for t in inner.support]), np.array([row_of[t.id] for t in inner.queries])

    weights, intercept = linear_weights(task, estimates, rows)
    return np.vstack([weights / unit, intercept])


def blending_matrix(task: Task, held_out: Sequence[Reals]) -> Reals:
    """The affine map from the parts' values to the blend's: (all parts' values and a 1, values).

    `held_out` has each part's out-of-fold values for the support set, (transcripts, values).
    """
    return _standardised_mean(held_out) if task.labels else _regression(task, held_out)


class Blend(Method):
    """The mean of several methods' scores, each standardised on its held-out training scores. It is always calibrated.

    For a number, it is a ridge regression on their estimates instead. `recipe` is the blend of `probe` and `tfidf` with
    `min_people: 5`.
    """

    estimates_numbers = True
    read_part: ClassVar[Callable[[dict[str, Any]], Method]]  # from the registry, which knows every kind of method

    model: ModelSettings | None = None
    """A language model for the parts that name none."""
    of: tuple[SerializeAsAny[Method], ...]
    """Two or more methods: the study's own, built-in names, or entries. A part with `gamma: auto` is judged by its
    margin's sign, unless it has `calibrate` itself."""

    @field_validator("of", mode="before")
    @classmethod
    def _two_or_more(cls, parts: Any) -> Any:
        if len(parts) < 2:
            raise ValueError("give two methods or more, such as [probe, tfidf].")
        return [cls.read_part(part) if isinstance(part, dict) else part for part in parts]

    @model_validator(mode="after")
    def _model_reaches_a_part(self) -> Self:
        if self.model and not any(isinstance(part, OnModel) and not part.model for part in self.of):
            raise ValueError("its model would reach no part: each has its own, or needs none. Remove one of the two.")
        return self

    @property
    def parts(self) -> tuple[Method, ...]:
        def on_its_model(part: Method) -> Method:
            return part.model_copy(update={"model": part.model or self.model}) if isinstance(part, OnModel) else part

        return tuple(map(on_its_model, self.of))

    def description(self, target: Target) -> str:
        parts = "; ".join(f"{part.name} is {part.description(target)}" for part in self.parts)
        how = "the mean of the standardised scores" if target.labels else "a ridge regression on the estimates"
        return f"{how} of {len(self.parts)} methods: {parts}"
