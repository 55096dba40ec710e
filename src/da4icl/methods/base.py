"""What a method is: its settings, what it needs, and how it fits and scores.

To write one, derive from `Method`, or from `OnModel` if it uses the language model, and write `values`. All else has a
default. What only a few methods can do, such as being exported or explained, is in `abilities.py`.
"""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.hashing import digest
from da4icl.methods.needs import Needs
from da4icl.methods.task import Prepared, Scored, Task
from da4icl.own_code.loading import Definition, WrongResult, file_of, is_reference
from da4icl.settings import ModelSettings
from da4icl.settings.defaults import Deciding
from da4icl.target import Target


def _checked_values(values: ArrayLike, task: Task, definition: Definition) -> NDArray[np.float64]:
    """What a user's `values` gave, once it is seen to be a row of numbers for each query."""
    count = len(task.queries)
    classes = len(task.labels)
    shapes: list[tuple[int, ...]] = [(count, classes)] if classes else []
    if classes <= 2:
        shapes += [(count,), (count, 1)]
    try:
        rows = np.asarray(values, float)
        gave = f"the shape {rows.shape}" if rows.ndim else type(values).__name__
    except (TypeError, ValueError):
        rows = np.array(np.nan)
        gave = "something other than equal rows of numbers"
    if rows.shape not in shapes:
        row = f"a number for each of the {classes} classes" if classes else "one number"
        raise WrongResult(
            f"{definition.place('values')}: `values` of {definition.name} gave {gave} for {count} queries. "
            f"Return a row for each query, with {row}."
        )
    for query, numbers in zip(task.queries, rows, strict=True):
        if not np.isfinite(numbers).all():
            raise StudyError(
                f"{definition.place('values')}: `values` of {definition.name} gave {numbers} for "
                f"{query.corpus}/{query.id}. Return finite numbers."
            )
    return rows


class Method(Deciding):
    """A way to score queries, given a labelled support set. Its fields are its settings in the config."""

    estimates_numbers: ClassVar[bool] = False  # besides choosing among any number of classes
    uses_embeddings: ClassVar[bool] = False  # each transcript's `embedding`, φ; that takes an `OnModel`
    is_portable: ClassVar[bool] = False  # it can be exported, and is `abilities.Portable`
    own_definition: ClassVar[Definition | None] = None  # set on a class that was loaded from a user's file

    name: str
    """As the results show it. By default the same as `use`."""
    use: str
    """The kind of method."""

    # What a method may write

    def fit(self, task: Task, folder: Path) -> None:
        """Learns from the task's support set, into files in the folder. `prepared.fitted(name)` finds them again."""

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        """A row for each query: a number for each class, the first class's lead over the second, or an estimate."""
        raise NotImplementedError(f"{type(self).__name__} needs `values` or `score`")

    def score(self, task: Task, prepared: Prepared) -> Scored:
        """The queries' scores. A method that has seeds, or more to tell than its values, writes this in their place."""
        if not task.queries:
            return Scored([])
        values = self.values(task, prepared)
        rows = _checked_values(values, task, self.own_definition) if self.own_definition else np.asarray(values)
        return Scored([task.score_of(query, row) for query, row in zip(task.queries, rows, strict=True)])

    @property
    def needs(self) -> Needs:
        """What must be prepared for the method. Add to it with `replace(super().needs, ...)`."""
        return Needs()

    def check(self, task: Task, held_out: bool, findings: Findings) -> None:
        """Reports problems with the method's files and packages, before any model work.

        The task's queries are all that get a prediction. With `held_out`, the support set will be scored too.
        """

    def description(self, target: Target) -> str:
        """What the method is, for a paper's methods section."""
        summary = (type(self).__doc__ or "").strip().partition("\n")[0].removesuffix(".")
        return f"{self.use} ({summary})" if self.own_definition and summary else f"a method of the kind {self.use}"

    # What follows from those

    def __hash__(self) -> int:
        """Methods are keys of mappings. This leaves out the settings that may have no hash, such as lists."""
        return hash(tuple(value for value in vars(self).values() if isinstance(value, str | int | float)))

    @property
    def code_files(self) -> list[str]:
        """The user's files that hold its class or its edit."""
        return [file_of(name) for name in (self.use, getattr(self, "anchoring", "")) if is_reference(name)]

    @property
    def input_files(self) -> list[str]:
        """All the user's files that decide its scores."""
        return [*self.needs.files, *self.code_files]

    @property
    def kind_key(self) -> str:
        """Its kind, as keys have it: `use`, or for a user's class its name and its file's checksum."""
        return self.own_definition.key if self.own_definition else self.use

    @property
    def parts(self) -> tuple["Method", ...]:
        """The methods that are scored for it: itself, unless it is a blend."""
        return (self,)

    @property
    def is_fitted(self) -> bool:
        """Whether the method has a `fit`."""
        return type(self).fit is not Method.fit

    @property
    def holds_out(self) -> bool:
        """Whether it needs out-of-fold scores on the support set: to be calibrated, to blend, or to choose its γ."""
        return self.calibrate or self.parts != (self,) or self.needs.chooses_gamma

    @property
    def has_inner_folds(self) -> bool:
        """Whether it, or a part of it, splits the support set to choose or calibrate anything."""
        return self.holds_out or any(part.needs.splits_support for part in self.parts)

    def for_scoring(self) -> Self:
        """The method without the settings that cannot change its scores, so that changing those reruns nothing."""
        needs = self.needs
        seeds = self.seeds if needs.seeds else 1
        # Calibration changes no score, only which γ the held-out ones favour.
        calibrate = self.calibrate and needs.chooses_gamma
        return self.model_copy(update={"name": self.use, "seeds": seeds, "calibrate": calibrate})

    @property
    def key(self) -> str:
        """A name that is equal for methods that give the same scores on one model."""
        return f"{self.kind_key}-{digest(self.for_scoring().model_dump(mode='json', exclude_defaults=True))[:12]}"


class OnModel(Method):
    """A method that uses the language model, as `task.model`, or something read from it."""

    model: ModelSettings | None = None
    """A language model of its own: a name, or settings that go over the study's."""

    @property
    def needs(self) -> Needs:
        phi = self.uses_embeddings
        return replace(super().needs, language_model=True, own_model=self.model, support_phi=phi, query_phi=phi)

    def for_scoring(self) -> Self:
        # A job names its model as the lock pinned it.
        return super().for_scoring().model_copy(update={"model": None})
