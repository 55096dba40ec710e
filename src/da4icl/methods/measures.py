"""A linear model on the named measures, such as length, variety of words, pauses and the user's word lists."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.errors import some
from da4icl.findings import Findings, Severity
from da4icl.measures.speech import Conventions, Measure, measured
from da4icl.measures.word_lists import Vocabulary, measures_of
from da4icl.methods.base import Portable
from da4icl.methods.linear import linear_values, linear_weights
from da4icl.methods.task import Arrays, Prepared, Task
from da4icl.retrieval import Transcript
from da4icl.target import Target

USUALLY = 0.9  # the share of the support set that must have a measure for a transcript without it to be warned of


class _Scaling(NamedTuple):
    """What the support set says of the measures that vary in it. The arrays have a number for each of those."""

    measures: list[Measure]
    conventions: Conventions
    medians: NDArray[np.float64]
    means: NDArray[np.float64]
    sds: NDArray[np.float64]
    shares_known: NDArray[np.float64]

    @classmethod
    def of(cls, measures: Sequence[Measure], support: Sequence[Transcript]) -> "_Scaling":
        conventions = Conventions.of(support)
        values = measured(support, measures, conventions)
        varying = [place for place, column in enumerate(values.T) if len(np.unique(column[~np.isnan(column)])) > 1]
        values = values[:, varying]
        medians = np.array([np.nanmedian(column) for column in values.T])
        filled = np.where(np.isnan(values), medians, values)
        kept = [measures[place] for place in varying]
        return cls(kept, conventions, medians, filled.mean(0), filled.std(0), 1 - np.isnan(values).mean(0))

    def as_arrays(self) -> Arrays:
        """The form in which an export holds it: by name, so that it still holds when a release has more measures."""
        by_measure = zip(self.measures, self.medians, self.means, self.sds, self.shares_known, strict=True)
        arrays: Arrays = {f"scaling/{measure.name}": np.array(numbers) for measure, *numbers in by_measure}
        return arrays | {"conventions": np.array(self.conventions)}

    @classmethod
    def from_arrays(cls, measures: Sequence[Measure], arrays: Arrays) -> "_Scaling":
        """The inverse of `as_arrays`."""
        kept = [measure for measure in measures if f"scaling/{measure.name}" in arrays]
        numbers = np.reshape([arrays[f"scaling/{measure.name}"] for measure in kept], (len(kept), 4))
        return cls(kept, Conventions(*arrays["conventions"].tolist()), *numbers.T)

    def blanks(self, transcripts: Sequence[Transcript], conventions: Conventions) -> list[str]:
        """The names of the measures that the support set usually has, and none of these transcripts."""
        is_lacking = np.isnan(measured(transcripts, self.measures, conventions)).all(0) & (self.shares_known >= USUALLY)
        return [measure.name for measure, lacks in zip(self.measures, is_lacking, strict=True) if lacks]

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


class Measures(Portable, Vocabulary):
    """A linear model on the speech measures. A missing value takes the training set's median."""

    discloses = (
        "For each measure they hold its weight, and its median, mean and standard deviation in the training set, and "
        "the share that has it. A median can be one person's value. The word lists and content units of the config "
        "stand in export.json. No word is taken from a transcript."
    )

    @property
    def _measures(self) -> list[Measure]:
        """In the order of their names, so that the order of the lists in a config changes no digit."""
        return [measure for _, measure in sorted(measures_of(self).items())]

    def description(self, target: Target) -> str:
        return f"{target.linear_model} on standardised measures of the speech, such as its length, variety and pauses"

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return linear_values(task, partial(standardised_measures, self._measures))

    def learned(self, task: Task, prepared: Prepared) -> Arrays:
        scaling = _Scaling.of(self._measures, task.support)
        features = partial(standardised_measures, self._measures)
        weights, intercept = linear_weights(task, features, scaling.rows(task.support))
        by_measure = {f"weights/{measure.name}": weights[place] for place, measure in enumerate(scaling.measures)}
        return scaling.as_arrays() | by_measure | {"intercept": intercept}

    def values_from(self, task: Task, learned: Arrays) -> ArrayLike:
        scaling = _Scaling.from_arrays(self._measures, learned)
        if not scaling.measures:
            return np.tile(learned["intercept"], (len(task.queries), 1))
        weights = np.array([learned[f"weights/{measure.name}"] for measure in scaling.measures])
        return np.asarray(scaling.rows(task.queries) @ weights + learned["intercept"])

    def blanks(self, query: Transcript, arrays: Arrays) -> list[str]:
        """The measures that the query lacks and most of the support set had, given what was `learned`."""
        scaling = _Scaling.from_arrays(self._measures, arrays)
        return scaling.blanks([query], scaling.conventions)

    def check(self, task: Task, held_out: bool, findings: Findings) -> None:
        if not task.support or any(transcript.delivery.awaits_times for transcript in task.everyone):
            return
        for corpus in sorted({query.corpus for query in task.queries} - {task.support[0].corpus}):
            queries = [query for query in task.queries if query.corpus == corpus]
            if names := _Scaling.of(self._measures, task.support).blanks(queries, Conventions.of(queries)):
                message = (
                    f"{corpus}: no transcript gives {some(names, 8)}, which {self.name} learned from the training set. "
                    "Its scores there may be too high or too low. Record and transcribe both corpora in one way."
                )
                findings.warn(message, severity=Severity.BIASED, public=message)
