"""A fitted method in a form that needs no support set, as an export holds it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.methods.abilities import Part
from da4icl.methods.base import Method
from da4icl.methods.fitting.calibration import Fit, fit_calibrations
from da4icl.methods.fitting.tuning import blended, calibrated
from da4icl.methods.task import ANY_SEED, Prepared, Score, Scored, Task
from da4icl.retrieval import Transcript


class FromArrays(Method):
    """Stands in for a portable part, and scores from the arrays that the part has learned."""

    estimates_numbers = True  # its part was checked when it was fitted

    part: Any
    arrays: Any

    @property
    def key(self) -> str:
        return str(self.part.key)

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return np.asarray(self.part.portable_values(task, self.arrays))


class Mixing(NamedTuple):
    """How a method makes its final scores from those of its parts."""

    matrix: NDArray[np.float64]  # (all parts' values and a 1, values)
    calibration: Fit | None

    def scores(self, task: Task, parts: Sequence[Part]) -> Scored:
        queries = parts[0].scores
        columns = [np.array(list(map(task.target.compact, part.scores))) for part in parts]
        rows = np.hstack([*columns, np.ones((len(queries), 1))])
        fits = {ANY_SEED: self.calibration} if self.calibration else {}
        return calibrated(list(map(task.score_of, queries, rows @ self.matrix)), fits)


def mixing_of(task: Task, method: Method, held_out: Sequence[Sequence[Score]]) -> Mixing:
    """A method's own blend and calibration as a `Mixing`, given each part's held-out scores.

    A blend is an affine map, so what it makes of zero and of each unit vector says all of it.
    """
    points = np.eye(task.target.width * len(held_out) + 1)[:, :-1]  # the last is zero
    parts = []
    for rows, part_held_out in zip(np.hsplit(points, len(held_out)), held_out, strict=True):
        scores = [task.score_of(Transcript("", str(number), ""), row) for number, row in enumerate(rows)]
        parts.append(Part(scores, part_held_out))
    images, blended_held_out = blended(task, method, parts)
    matrix = np.array(list(map(task.target.compact, images)))
    matrix[:-1] -= matrix[-1]
    fits = fit_calibrations(task, blended_held_out) if method.calibrate else {}
    return Mixing(matrix, next(iter(fits.values()), None))
