"""The mean of other methods' scores, each standardised on its held-out ones; or a regression on their estimates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import SerializeAsAny, field_validator, model_validator

from da4icl.methods.abilities import Part
from da4icl.methods.base import Method
from da4icl.methods.fitting.calibration import CONSTANT
from da4icl.methods.fitting.linear import linear_values
from da4icl.methods.task import ANY_SEED, Score, Task
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings
from da4icl.target import Quantity, Target

Rows = dict[tuple[str, str], NDArray[np.float64]]  # by corpus and id


def _rows(target: Target, scores: Sequence[Score], seed: int) -> Rows:
    """Each query's numbers for a seed. Several, one for each class, lose their mean, which says nothing."""
    rows = {score.query: np.array(target.compact(score)) for score in scores if score.is_for(seed)}
    return {query: row - row.mean() if len(row) > 1 else row for query, row in rows.items()}


@singledispatch
def _blend(target: Target, task: Task, held_out: Sequence[Rows], new: Sequence[Rows]) -> list[NDArray[np.float64]]:
    """For classes, the mean of the parts' standardised rows. A part whose held-out scores are all equal counts as 0."""
    total = np.zeros(1)
    for part_held_out, part_new in zip(held_out, new, strict=True):
        known = np.array(list(part_held_out.values()))
        rows = np.array([part_new[query] for query in new[0]])
        sd = np.sqrt(known.var(0).mean())
        total = total + ((rows - known.mean(0)) / sd if sd >= CONSTANT else 0 * rows)
    return list(total / len(new))


@_blend.register
def _stack(target: Quantity, task: Task, held_out: Sequence[Rows], new: Sequence[Rows]) -> list[NDArray[np.float64]]:
    """For a number, a ridge regression from the parts' held-out estimates to the truth."""
    unit = target.truth(task.support).std() or 1

    def with_estimates(transcripts: Iterable[Transcript], parts: Sequence[Rows]) -> list[Transcript]:
        return [
            replace(t, embedding=np.concatenate([rows[t.corpus, t.id] for rows in parts]) / unit) for t in transcripts
        ]

    def estimates(inner: Task) -> tuple[Any, Any]:
        return np.array([t.embedding for t in inner.support]), np.array([t.embedding for t in inner.queries])

    support = with_estimates(task.support, held_out)
    queries = with_estimates((Transcript(*query, text="") for query in new[0]), new)
    return list(linear_values(replace(task, support=support, queries=queries), estimates))


def _shared_seeds(parts: Sequence[Part]) -> list[int]:
    """The seeds that all parts have."""
    seeds = [{score.seed for score in part.held_out} for part in parts]
    drawn = [of_part for of_part in seeds if ANY_SEED not in of_part]
    return sorted(set.intersection(*drawn)) if drawn else [ANY_SEED]


def _blended(task: Task, parts: Sequence[Part], to_blend: Sequence[Sequence[Score]]) -> list[Score]:
    """The blend of some scores of each part, by those parts' held-out ones."""
    target = task.target
    scores = []
    for seed in _shared_seeds(parts):
        new = [_rows(target, part_scores, seed) for part_scores in to_blend]
        if not new[0]:
            continue
        held_out = [_rows(target, part.held_out, seed) for part in parts]
        for query, values in zip(new[0], _blend(target, task, held_out, new), strict=True):
            scores.append(task.score_of(Transcript(*query, text=""), values, seed))
    return scores


class Blend(Method):
    """Makes one score from those of several methods. In a study of classes it is always calibrated."""

    estimates_numbers = True
    read_part: ClassVar[Callable[[dict[str, Any]], Method]]  # from the registry, which knows every kind of method

    model: ModelSettings | None = None
    """A language model for the parts that name none."""
    of: tuple[SerializeAsAny[Method], ...]
    """Two or more methods: the study's own, built-in names, or entries."""

    @field_validator("of", mode="before")
    @classmethod
    def _two_or_more(cls, parts: Any) -> Any:
        if len(parts) < 2:
            raise ValueError("give two methods or more, such as [probe, tfidf].")
        return [cls.read_part(part) if isinstance(part, dict) else part for part in parts]

    @model_validator(mode="after")
    def _model_reaches_a_part(self) -> Self:
        if self.model and not any(part.needs.language_model and not part.needs.own_model for part in self.of):
            raise ValueError("its model would reach no part: each has its own, or needs none. Remove one of the two.")
        return self

    @property
    def parts(self) -> tuple[Method, ...]:
        def on_its_model(part: Method) -> Method:
            needs = part.needs
            return part.model_copy(update={"model": needs.own_model or self.model}) if needs.language_model else part

        return tuple(map(on_its_model, self.of))

    def combine(self, task: Task, parts: Sequence[Part]) -> Part:
        scores = _blended(task, parts, [part.scores for part in parts])
        return Part(scores, held_out=_blended(task, parts, [part.held_out for part in parts]))

    def description(self, target: Target) -> str:
        parts = " and ".join(f"{part.name} [{part.description(target)}]" for part in self.parts)
        how = "the mean of the standardised scores" if target.labels else "a ridge regression on the estimates"
        return f"{how} of {parts}"

    def as_entered(self, keys: Iterable[str], preset: dict[str, Any], is_renamed: bool) -> Self:
        """The blend with no more seeds than each of its parts has."""
        seeds = [part.seeds for part in self.parts if part.needs.seeds]
        return self.model_copy(update={"seeds": min([self.seeds, *seeds])})
