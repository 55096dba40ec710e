"""A method from a user's own file, and what stands in for it when a finished run is opened without that file."""

import inspect
import math
import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, model_serializer

from da4icl.errors import StudyError
from da4icl.files import in_study
from da4icl.methods.base import Method, Needs
from da4icl.methods.delta_knn import DeltaKnn
from da4icl.methods.task import Prepared, Score, Scored, Task, by_seed
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings
from da4icl.target import Target
from da4icl.user_code import COMPILED_FORMATS, Definition, WrongResult

# What a class may write, and is then called as `Method`'s is.
CALLED = ("fit", "values", "score", "check", "description")
# What we call with a task, where a class has it.
GIVEN_A_TASK = ("check", "fit", "score", "passes")


def _check_members(definition: Definition) -> None:
    kind = definition.value
    start = f"{definition.place()}: {definition.name}"
    for member in CALLED:
        definition.check_signature(list(inspect.signature(getattr(Method, member)).parameters), member)
    has_values = kind.values is not Method.values
    if kind.score is Method.score and not has_values:
        raise StudyError(f"{start} gives no scores. Write `def values(self, task, prepared):`.")
    if has_values and kind.score is not Method.score and kind.score.__module__.startswith("da4icl."):
        raise StudyError(
            f"{definition.place('values')}: `values` would never be called, since the base of {definition.name} has a "
            "`score` of its own. Write `score` instead, or derive from OnModel."
        )
    if issubclass(kind, DeltaKnn) and kind.fit is not DeltaKnn.fit:
        raise StudyError(f"{definition.place('fit')}: a model's methods share one Δ. Write a retrieval instead.")
    if inspect.isfunction(kind.needs):
        raise StudyError(f"{definition.place('needs')}: `needs` is not called. Put `@property` above it.")
    if kind.uses_embeddings and "model" not in kind.model_fields:
        raise StudyError(f"{start} uses embeddings, which come from the language model. Derive it from OnModel.")


def _check_fields(definition: Definition) -> None:
    start = f"{definition.place()}: the setting"
    for name, field in definition.value.model_fields.items():
        is_taken = name == "sweep" or (name == "model" and field.annotation != ModelSettings | None)
        if is_taken or hasattr(Method, name):
            raise StudyError(f"{start} `{name}` has a name that means something else for a method. Rename it.")
        if re.search(r"\b(frozen)?set\b", str(field.annotation), re.IGNORECASE):
            raise StudyError(f"{start} `{name}` is a set, whose order differs from job to job. Make it a list.")


def _blank(definition: Definition) -> Method:
    """A method of a user's class, for a pickle to fill in."""
    kind = own_class(definition)
    return kind.__new__(kind)


def _own_copy(task: Task) -> Task:
    """The task with lists, covariates and arrays of its own. Torch writes even to an array that is read-only."""

    def copied(transcript: Transcript) -> Transcript:
        arrays = {name: deepcopy(getattr(transcript, name)) for name in ("embedding", "states")}
        return replace(transcript, covariates=dict(transcript.covariates), **arrays)

    return replace(task, support=list(map(copied, task.support)), queries=list(map(copied, task.queries)))


def _own_fields(kind: type[Method]) -> set[str]:
    """The settings that a user's class declares, as against those that it takes from our bases."""
    bases = [base for base in kind.__mro__ if not base.__module__.startswith("da4icl.")]
    return {name for base in bases for name in inspect.get_annotations(base) if name in kind.model_fields}


def for_tasks(definition: Definition) -> Definition:
    """The copy of a user's class that is given tasks. Its module is loaded anew for each support set."""
    return replace(definition, copy="_tasks")


def _fresh_instance(method: Method, definition: Definition) -> Method:
    """The method as an instance of the class that `definition` has now."""
    written = definition.value
    members = {"__module__": written.__module__, "__doc__": written.__doc__, "own_definition": definition}
    kind: Any = type(definition.name, (written,), members)
    fresh: Method = kind.__new__(kind)
    fresh.__setstate__(deepcopy(method.__getstate__()))
    # A setting may be of a type from the user's file, such as an enumeration, which was loaded anew too.
    for name, value in method.model_dump(mode="json", include=_own_fields(written)).items():
        vars(fresh)[name] = TypeAdapter(kind.model_fields[name].annotation).validate_python(value)
        if isinstance(value, str) and value.endswith(COMPILED_FORMATS):
            definition.reads.note(in_study(value))
    return fresh


def _state_of(method: Method) -> str:
    """A method's attributes in a form that can be compared, whatever they hold."""
    return repr(method.__getstate__())


def _fault_in(scored: object, task: Task) -> str | None:
    """What is wrong with the result of a user's `score`, if anything is."""
    if not isinstance(scored, Scored):
        return f"gave {type(scored).__name__}"
    if not isinstance(scored.scores, list | tuple):
        return f"gave {type(scored.scores).__name__} in place of a list of scores"
    for score in scored.scores:
        if not isinstance(score, Score):
            return f"gave {type(score).__name__} in place of a score"
        if not (isinstance(score.margin, Real) and math.isfinite(score.margin)):
            return f"gave a margin that is not one finite number, for {score.corpus}/{score.id}"
        if len(task.labels) > 2 and len(score.values) != len(task.labels):
            return f"gave {len(score.values)} values for {len(task.labels)} classes"
    queries = sorted((query.corpus, query.id) for query in task.queries)
    for scores in by_seed(scored.scores).values() or [[]]:
        if sorted(score.query for score in scores) != queries:
            return "did not give a score for each query, once for each seed"
    return None


class _OnFreshInstance:
    """A member that runs on a new instance each time, so that nothing that it keeps reaches another fold."""

    def __init__(self, definition: Definition, written: type[Method], member: str) -> None:
        self._definition = for_tasks(definition)
        self._member = member
        self._function = getattr(written, member)

    def __get__(self, method: Method | None, owner: type) -> Callable[..., Any]:
        """The class shows the function as it was written, which tells whether the user wrote one."""
        return self._function if method is None else partial(self._call, method)

    def _call(self, method: Method, task: Task, *arguments: Any, **options: Any) -> Any:
        definition = self._definition
        definition.dedicate_to([(t.corpus, t.id, t.text, t.label, t.value) for t in task.support])
        given = arguments[0] if arguments else None  # the folder of `fit`, or what was prepared
        if isinstance(folder := given.weights if isinstance(given, Prepared) else given, Path):
            definition.reads.ignore(folder)  # what `fit` saves is no input of the user's
        fresh = _fresh_instance(method, definition)
        before = _state_of(fresh)
        result = getattr(fresh, self._member)(_own_copy(task), *arguments, **options)
        if isinstance(given, Path) and not any(given.iterdir()) and _state_of(fresh) != before:
            raise WrongResult(
                f"{definition.place('fit')}: `fit` keeps what it learns only on `self`, where `values` will not find "
                "it. Save it in a file in `folder`, and read that from `prepared.fitted(name)`."
            )
        if self._member == "score" and (fault := _fault_in(result, task)):
            raise WrongResult(
                f"{definition.place('score')}: `score` {fault}. Return "
                "`Scored([task.score_of(query, values) for ...])`, with `Scored` from da4icl.methods."
            )
        return result


def own_class(definition: Definition) -> type[Method]:
    """A user's class, once it is seen to be a method. Its methods know their file, and take it into their pickles."""
    return _derived(definition, definition.value)


@cache
def _derived(definition: Definition, written: Any) -> type[Method]:
    if not (inspect.isclass(written) and issubclass(written, Method)):
        raise StudyError(
            f"{definition.place()}: {definition.name} is not a class of method. Derive it from Method, OnModel, "
            "InContext or Anchored, which `da4icl.methods` has."
        )
    _check_members(definition)
    _check_fields(definition)

    def reduce(method: Method) -> tuple[Any, ...]:
        return _blank, (definition,), method.__getstate__()

    def description(method: Method, target: Target) -> str:
        return f"{Method.description(method, target)}, which extends {written.description(method, target)}"

    members: dict[str, Any] = {"__module__": written.__module__, "__doc__": written.__doc__, "__reduce__": reduce}
    # The description of a built-in method would pass the user's off as that one.
    if written.description is not Method.description and written.description.__module__.startswith("da4icl."):
        members["description"] = description
    kind = type(definition.name, (written,), members | {"own_definition": definition})
    for member in GIVEN_A_TASK:
        if hasattr(written, member):
            setattr(kind, member, _OnFreshInstance(definition, written, member))
    return kind


def own_defaults(kind: type[Method]) -> dict[str, Any]:
    """The defaults that a user's class declares, as against those that it takes from our bases."""
    declared = _own_fields(kind)
    return {
        name: field.get_default(call_default_factory=True)
        for name, field in kind.model_fields.items()
        if name in declared and not field.is_required() and field.default is not None
    }


class Recorded(Method):
    """A user's method as a finished run recorded it. It can be listed, compared and found, and cannot score."""

    estimates_numbers = True  # whatever the run predicted, it did

    record: dict[str, Any]  # from `record_of`

    @model_serializer
    def _settings(self) -> dict[str, Any]:
        return dict(self.record["settings"])

    @property
    def needs(self) -> Needs:
        return TypeAdapter(Needs).validate_python(self.record["needs"])

    @property
    def key(self) -> str:
        return str(self.record["key"])

    def for_scoring(self) -> Self:
        return self


def record_of(method: Method) -> dict[str, Any]:
    """What run.json keeps of a method from a user's file: all that it takes to find and describe its results."""
    needs = TypeAdapter(Needs).dump_python(method.needs, mode="json", warnings=False)
    return {"settings": method.model_dump(mode="json"), "key": method.key, "needs": needs}


def stand_in(record: dict[str, Any]) -> Method:
    """What takes the place of the recorded method."""
    shared = {name: record["settings"][name] for name in Method.model_fields if name in record["settings"]}
    return Recorded(**shared, record=record)
