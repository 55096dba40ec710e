"""A linear model on the named measures, such as length, variety of words, pauses and the user's word lists."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.measures.measure import Measure
from da4icl.measures.table import Conventions, measured, measures_of
from da4icl.measures.vocabulary import Vocabulary
from da4icl.methods.abilities import Arrays
from da4icl.methods.base import Method
from da4icl.methods.fitting.linear import linear_values, linear_weights
from da4icl.methods.task import Prepared, Task
from da4icl.retrieval import Transcript
from da4icl.target import Target


class _Scaling(NamedTuple):
    """What the support set says of the measures that vary in it. The arrays have a number for each of those."""

    measures: list[Measure]
    conventions: Conventions
    medians: NDArray[np.float64]
    means: NDArray[np.float64]
    sds: NDArray[np.float64]

    @classmethod
    def of(cls, measures: Sequence[Measure], support: Sequence[Transcript]) -> "_Scaling":
        conventions = Conventions.of(support)
        values = measured(support, measures, conventions)
        varying = [place for place, column in enumerate(values.T) if len(np.unique(column[~np.isnan(column)])) > 1]
        values = values[:, varying]
        medians = np.array([np.nanmedian(column) for column in values.T])
        filled = np.where(np.isnan(values), medians, values)
        return cls([measures[place] for place in varying], conventions, medians, filled.mean(0), filled.std(0))

    def rows(self, transcripts: Sequence[Transcript]) -> NDArray[np.float64]:
        """The transcripts' measures in standard units. With no measure that varies, one column of zeros."""
        if not self.measures:
            return np.zeros((len(transcripts), 1))
        values = measured(transcripts, self.measures, self.conventions)
        return (np.where(np.isnan(values), self.medians, values) - self.means) / self.sds


def standardised_measures(measures: Sequence[Measure], task: Task) -> tuple[Any, Any]:
    """The rows of the support set and of the queries. A blank takes the support set's median."""
    scaling = _Scaling.of(measures, task.support)
    return scaling.rows(task.support), scaling.rows(task.queries)


class Measures(Method, Vocabulary):
    """A linear model on all the measures that the support set has."""

    estimates_numbers = True
    is_portable = True
    discloses: ClassVar[str] = (
        "For each measure they hold its weight, and its median, mean and standard deviation in the support set. A "
        "median can be one person's value. The word lists and content units of the config stand in export.json as "
        "they were written. No word is taken from a transcript."
    )

    def __hash__(self) -> int:
        """Methods are keys of mappings, and the lists, which are mappings themselves, have no hash."""
        return hash((self.name, self.use))

    @property
    def _measures(self) -> list[Measure]:
        """In the order of their names, so that the order of the lists in a config changes no digit."""
        return [measure for _, measure in sorted(measures_of(self).items())]

    def description(self, target: Target) -> str:
        return f"{target.linear_model} on standardised measures of the speech, such as its length, variety and pauses"

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return linear_values(task, partial(standardised_measures, self._measures))

    def portable(self, task: Task, prepared: Prepared) -> Arrays:
        scaling = _Scaling.of(self._measures, task.support)
        features = partial(standardised_measures, self._measures)
        weights, intercept = linear_weights(task, features, scaling.rows(task.support))
        arrays: Arrays = {"intercept": intercept, "conventions": np.array(scaling.conventions)}
        # By name, so that an export still holds when a later release has more measures.
        for place, measure in enumerate(scaling.measures):
            arrays[f"weights/{measure.name}"] = weights[place]
            arrays[f"scaling/{measure.name}"] = np.array(
                [scaling.medians[place], scaling.means[place], scaling.sds[place]]
            )
        return arrays

    def portable_values(self, task: Task, arrays: Arrays) -> ArrayLike:
        measures = [measure for measure in self._measures if f"weights/{measure.name}" in arrays]
        if not measures:
            return np.tile(arrays["intercept"], (len(task.queries), 1))
        medians, means, sds = np.transpose([arrays[f"scaling/{measure.name}"] for measure in measures])
        scaling = _Scaling(measures, Conventions(*arrays["conventions"].tolist()), medians, means, sds)
        weights = np.array([arrays[f"weights/{measure.name}"] for measure in measures])
        return np.asarray(scaling.rows(task.queries) @ weights + arrays["intercept"])
