"""What only some methods can do. A method has an ability by writing its members, with no need to derive from it.

Other code asks for an ability, as in `isinstance(method, Portable)`, and never which method it has.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import ArrayLike, NDArray

from da4icl.engine.passes import Pass
from da4icl.findings import Findings
from da4icl.methods.base import Method
from da4icl.methods.task import Prepared, Score, Task
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings import Anchoring, ModelSettings

Arrays = dict[str, NDArray[Any]]


class Part(NamedTuple):
    """The scores of one part of a method."""

    scores: Sequence[Score]  # of the queries
    held_out: Sequence[Score]  # of the support set, out of fold


class Omissions(NamedTuple):
    """One query's scores when something is left out."""

    texts: Sequence[Score]  # for each shortened text
    demos: dict[str, Score]  # by the id of the demo that was left out


@runtime_checkable
class Portable(Protocol):
    """What it learns is a few arrays that hold no transcript, so it can be exported. It also sets `is_portable`.

    Its text `discloses`, if it has one, tells on the model card what can be learned from those arrays.
    """

    def portable(self, task: Task, prepared: Prepared) -> Arrays:
        """All that the method has learned."""

    def portable_values(self, task: Task, arrays: Arrays) -> ArrayLike:
        """The method's `values`, from those arrays and a task with no support set."""


@runtime_checkable
class FillsBlanks(Portable, Protocol):
    """It reads numbers that a transcript may lack, and then puts usual ones in their place."""

    def blanks(self, query: Transcript, arrays: Arrays) -> list[str]:
        """The names of the numbers that the query lacks and most of the support set had, given what was learned."""


@runtime_checkable
class Combines(Protocol):
    """Its setting `of` holds other methods, from whose scores it makes its own."""

    def combine(self, task: Task, parts: Sequence[Part]) -> Part: ...


@runtime_checkable
class AsksModel(Protocol):
    """It asks the frozen model for a label."""

    @property
    def temperature(self) -> float:
        """The temperature at which each seed draws an answer from a score that has none."""

    @property
    def margin_is_logit(self) -> bool:
        """Whether its margin is a difference of logits, which half precision moves, and not a share of votes."""

    def with_chosen_layer(self, task: Task) -> Method:
        """The method with any layer that it leaves to the support set filled in, once for all queries."""

    def passes(self, task: Task, prepared: Prepared) -> Iterable[Pass]:
        """The passes that `score` is known to ask for. They run beforehand, in one tree with other methods'."""

    def explain(self, task: Task, prepared: Prepared, query: Transcript, score: Score) -> dict[str, Any]:
        """What `da4icl explain` shows besides the score."""

    def leave_one_out(self, task: Task, prepared: Prepared, seed: int, texts: Sequence[str]) -> Omissions:
        """The scores of the task's one query with each of these texts, and without each of its demos."""


@runtime_checkable
class AsksTwice(Protocol):
    """It makes further passes from what its `passes` read."""

    def later_passes(self, task: Task, prepared: Prepared) -> Iterable[Pass]:
        """Those passes. They too run beforehand, in a second tree with other methods'."""


@runtime_checkable
class Anchors(Protocol):
    """It edits the model's states with a strength γ."""

    @property
    def candidates(self) -> Sequence[Method]:
        """The method with each γ that it may take."""

    def strengths(self, depth: int) -> tuple[float, ...]:
        """γ(ℓ) for each block of a model of this depth."""


@runtime_checkable
class HasControls(Protocol):
    """Other methods on its model can show what its edits and its vectors do, or it can show that of theirs."""

    @property
    def controls(self) -> Mapping[str, Hashable]:
        """The `control_key` of each control that it has: `plain` with no edits, and `none` and `shuffled` vectors."""

    @property
    def control_key(self) -> Hashable:
        """What is equal for the methods that can serve as the same control. It is None for one that cannot."""


@runtime_checkable
class LearnsRetrieval(Protocol):
    """Its `fit` prepares its choice of demos."""

    def learned(self, prepared: Prepared) -> Any:
        """What `fit` kept for the retrieval."""


@runtime_checkable
class Trains(Protocol):
    """It fits a network's weights, which are too large to keep for each inner fold."""

    def inner_scores(self, task: Task) -> list[Score] | None:
        """Its scores on an inner fold, from the memo where they are there. None if the task has no memo."""


@runtime_checkable
class ChecksModel(Protocol):
    """It can tell from the model's card whether it will run."""

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        """Reports where the method does not suit the language model's depth or context."""


@runtime_checkable
class ChecksEntry(Protocol):
    """It has rules about which of its settings an entry may give together."""

    def as_entered(self, keys: Iterable[str], preset: dict[str, Any], is_renamed: bool) -> Method:
        """The method once it is read from the config. Raises ValueError at one of the entry's `keys` that is wrong."""


@runtime_checkable
class HasPaperRole(Protocol):
    """Which of the paper's methods it is depends on its settings."""

    def paper_role(self, defaults: Anchoring) -> str | None:
        """The row of the paper's tables that the method stands for, at the study's defaults."""


@runtime_checkable
class Marked(Protocol):
    """Every output that names it must say something about it."""

    @property
    def mark(self) -> str:
        """A word that stands after the method's name wherever a person reads it. It is empty if none is due."""

    @property
    def caveat(self) -> str:
        """The rest of a sentence that begins with the method's name, and explains that word."""


@runtime_checkable
class MayIgnoreQuery(Protocol):
    """With some settings, all queries get the same margin from it."""

    @property
    def why_constant(self) -> str | None:
        """Under such settings, the rest of a sentence that begins with the method's name and says so."""


# The same questions, for any method.


def is_combined(method: Method) -> bool:
    """Whether a method's final scores are made from its parts' scores and their held-out ones."""
    return method.calibrate or isinstance(method, Combines)


def candidates_of(method: Method) -> Sequence[Method]:
    """The variants of a method among which held-out support scores choose."""
    return method.candidates if isinstance(method, Anchors) else [method]


def answer_temperature(method: Method) -> float:
    """The temperature at which each seed draws the method's answer from a score that has none."""
    return method.temperature if isinstance(method, AsksModel) else 0.0


def paper_role(method: Method, defaults: Anchoring) -> str | None:
    """The row of the paper's tables that a method stands for, at the study's defaults."""
    if method.code_files:  # a user's class or edit, whatever it derives from
        return None
    return method.paper_role(defaults) if isinstance(method, HasPaperRole) else method.use


def caveats_of(*methods: Method) -> list[str]:
    """What every output that names these methods must say. What holds for several of them is said once."""
    subjects: dict[str, list[str]] = defaultdict(list)  # by the rest of their sentence
    for method in methods:
        for part in method.parts:
            name = part.name if part is method else f"{part.name}, in {method.name},"
            if isinstance(part, MayIgnoreQuery) and part.why_constant:
                subjects[part.why_constant].append(name)
            if isinstance(part, Marked) and part.mark:
                subjects[part.caveat].append(name)
    caveats = []
    for rest, names in subjects.items():
        first, *others = dict.fromkeys(names)
        likewise = f" The same holds for {', '.join(name.rstrip(',') for name in others)}." if others else ""
        caveats.append(f"{first} {rest}{likewise}")
    return caveats


def shown(value: Any) -> str:
    """A setting's value, as it stands in a method's name or in a table."""
    if isinstance(value, tuple | list):
        return "/".join(map(shown, value))
    if isinstance(value, Method):
        return value.name
    if isinstance(value, ModelSettings):
        return value.short_name
    return f"{value:g}" if isinstance(value, float) else str(value)
