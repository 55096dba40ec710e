"""What a method is: its settings, what it needs, and how it fits and scores.

To write one, derive from `Method`, or from `OnModel` if it uses the language model, and write `values`. A built-in
one also gets a name in `registry.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.hashing import digest
from da4icl.methods.demos import Index
from da4icl.methods.task import Arrays, Prepared, Scored, Task
from da4icl.prompt import Prompter
from da4icl.settings.defaults import Deciding
from da4icl.settings.types import ModelSettings, Name
from da4icl.target import Target
from da4icl.user_code import Definition, WrongResult, file_of, is_reference


@dataclass(frozen=True)
class Needs:
    """What must be prepared for a method. The defaults are those of one that reads the texts and nothing else."""

    seeds: bool = False  # it is scored anew for each seed
    covariates: tuple[str, ...] = ()  # the names of those that it reads
    states: bool = False  # each transcript's `states`, its mean hidden state at each layer
    embeddings: bool = False  # each transcript's `embedding`, φ
    demos: Index | None = None  # how its demos are chosen
    sub_demos: Index | None = None  # and their sub-demos
    vectors: bool = False  # μ, and the task vectors of those sub-demos
    gpu: bool = False  # it runs a network while it fits or scores
    inner_folds: bool = False  # it holds out part of any support set, as to choose a layer

    @property
    def indexes(self) -> list[Index]:
        return [index for index in (self.demos, self.sub_demos) if index]

    @property
    def query_embeddings(self) -> bool:
        return self.embeddings or (self.demos is not None and self.demos.uses_embeddings)

    @property
    def support_embeddings(self) -> bool:
        return self.embeddings or self.vectors or any(index.uses_embeddings for index in self.indexes)


class Method(Deciding):
    """The base class for a method that reads only the texts. Its fields are its settings in the config.

    Write `values`, and `fit` if it learns something. Set `estimates_numbers = True` if it can also estimate a number:
    where `task.quantity` is set, each training transcript then has a `value` instead of a `label`.

    >>> from da4icl.methods import Method
    >>> class Fillers(Method):
    ...     filler: str = "uh"
    ...
    ...     def values(self, task, prepared):
    ...         return [query.text.split().count(self.filler) - 0.5 for query in task.queries]
    """

    estimates_numbers: ClassVar[bool] = False  # besides choosing among any number of classes
    uses_embeddings: ClassVar[bool] = False  # each transcript's `embedding`, φ; that takes an `OnModel`
    own_definition: ClassVar[Definition | None] = None  # set on a class that was loaded from a user's file

    name: str
    """The method's name in the results. The default is the value of `use`."""
    use: str
    """A built-in method, or a class of your own as `my_file.py:Class`."""

    # What a method may write

    def fit(self, task: Task, folder: Path) -> None:
        """Learns from `task.support`, and saves files in the folder. `prepared.fitted(name)` gives the path of one."""

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        """Returns a row for each of `task.queries`: a number for each class, a margin for the first class, or an
        estimate."""
        raise NotImplementedError(f"{type(self).__name__} needs `values` or `score`")

    def score(self, task: Task, prepared: Prepared) -> Scored:
        """Returns the queries' scores. Write it instead of `values` if you have seeds or change a base class's
        scores."""
        if not task.queries:
            return Scored([])
        values = self.values(task, prepared)
        rows = _checked_values(values, task, self.own_definition) if self.own_definition else np.asarray(values)
        return Scored([task.score_of(query, row) for query, row in zip(task.queries, rows, strict=True)])

    @property
    def needs(self) -> Needs:
        """What must be prepared for the method. Add to it with `replace(super().needs, ...)`."""
        return Needs(embeddings=self.uses_embeddings)

    def check(self, task: Task, held_out: bool, findings: Findings) -> None:
        """Reports problems with the method's files and packages, before any model work.

        The task's queries are all that get a prediction. With `held_out`, the support set will be scored too.
        """

    def description(self, target: Target) -> str:
        """Returns a phrase for the report's methods section. The default quotes the first line of the docstring."""
        summary = (type(self).__doc__ or "").strip().partition("\n")[0].removesuffix(".")
        if not self.own_definition:
            return f"a method of the kind {self.use}"
        return f"our own method {self.use} ({summary})" if summary else f"our own method {self.use}"

    # What the workflow asks of any method

    def __hash__(self) -> int:
        """Some settings have no hash, such as lists."""
        return hash((self.name, self.use))

    @property
    def parts(self) -> tuple["Method", ...]:
        """The methods that are scored for it: itself, unless it is a blend."""
        return (self,)

    @property
    def candidates(self) -> Sequence[Self]:
        """The variants among which held-out support scores choose. It is the only one, unless it has `gamma: auto`."""
        return [self]

    @property
    def holds_out(self) -> bool:
        """Whether it needs out-of-fold scores on the support set: to be calibrated, to blend, or to choose its γ."""
        return self.calibrate or self.parts != (self,) or self.candidates != [self]

    @property
    def is_fitted(self) -> bool:
        """Whether the method has a `fit`."""
        return type(self).fit is not Method.fit

    @property
    def files(self) -> list[str]:
        """The user's files that decide its scores."""
        references = [self.use, getattr(self, "anchoring", ""), *(index.retrieval for index in self.needs.indexes)]
        return [file_of(reference) for reference in references if is_reference(reference)]

    def for_scoring(self) -> Self:
        """The method without the settings that cannot change its scores, so that changing those reruns nothing."""
        seeds = self.seeds if self.needs.seeds else 1
        # Calibration changes no score, only which γ the held-out ones favour.
        calibrate = self.calibrate and self.candidates != [self]
        changes = {"name": self.use, "seeds": seeds, "calibrate": calibrate, "min_sensitivity": None}
        return self.model_copy(update=changes)

    @property
    def key(self) -> str:
        """A name that is equal for methods that give the same scores on one model."""
        kind = self.own_definition.key if self.own_definition else self.use
        return f"{kind}-{digest(self.for_scoring().model_dump(mode='json', exclude_defaults=True))[:12]}"


class OnModel(Method):
    """The base class for a method that uses the language model, or something that was read from it.

    With `uses_embeddings = True`, each transcript has an `embedding`. For more, override the property `needs` and
    return `dataclasses.replace(super().needs, states=True)`. `states` gives each transcript its mean hidden state at
    each layer, `covariates` names the columns that it gets, and `seeds` scores the method anew in each repeat.

    >>> from da4icl.methods import OnModel
    >>> class Centroid(OnModel):
    ...     uses_embeddings = True
    ...
    ...     def values(self, task, prepared):
    ...         members = [[t.embedding for t in task.support if t.label == label] for label in task.labels]
    ...         centres = [sum(embeddings) / len(embeddings) for embeddings in members]
    ...         return [[query.embedding @ centre for centre in centres] for query in task.queries]
    """

    model: ModelSettings | None = None
    """A language model for this method alone: a name, or settings that override the study's."""

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        """Reports where the method does not suit the model's depth or context."""

    def for_scoring(self) -> Self:
        # A job names its model as the lock pinned it.
        return super().for_scoring().model_copy(update={"model": None})


class Portable(Method):
    """A method that can be saved without its support set, since all that it learns is a few arrays."""

    estimates_numbers = True
    discloses: ClassVar[str]  # for an export's model card: what can be learned from those arrays

    def learned(self, task: Task, prepared: Prepared) -> Arrays:
        """All that the method has learned from the task's support set."""
        raise NotImplementedError

    def values_from(self, task: Task, learned: Arrays) -> ArrayLike:
        """The method's `values`, from those arrays and a task with no support set."""
        raise NotImplementedError


class External(Method):
    """A method that was fitted elsewhere, and learns nothing from this study's labels."""

    estimates_numbers = True

    path: Name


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


def layer_number(layer: int | str, depth: int) -> int:
    """The number of the layer that the setting `layer` names, in a model of this depth."""
    return depth - 1 if layer == "last" else int(layer)


def check_layer(method: str, layer: int | str, depth: int, findings: Findings) -> None:
    """Reports a `layer` that a model of this depth does not have."""
    if isinstance(layer, int) and layer >= depth:
        findings.error(f"{method}: layer {layer} is too deep. The last layer is {depth - 1}.")


def shown(value: Any) -> str:
    """A setting's value, as it stands in a method's name or in a table."""
    if isinstance(value, tuple | list):
        return "/".join(map(shown, value))
    if isinstance(value, Method):
        return value.name
    if isinstance(value, ModelSettings):
        return value.short_name
    return f"{value:g}" if isinstance(value, float) else str(value)
