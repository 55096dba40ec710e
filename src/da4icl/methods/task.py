"""A task and its folds, what may be prepared for it, and what a method answers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.corpus.rows import measurements
from da4icl.delivery import Delivery
from da4icl.engine.cache import Cache
from da4icl.engine.engine import Engine
from da4icl.engine.lock import LockedModel
from da4icl.engine.passes import Floats
from da4icl.errors import StudyError
from da4icl.prompt import Prompter
from da4icl.retrieval import Demo, Transcript
from da4icl.settings import INNER_FOLDS, Label
from da4icl.target import Classes, Quantity, Target, target_of

ANY_SEED = -1

Arrays = dict[str, NDArray[Any]]


def read_arrays(file: Path) -> Arrays:
    """What `np.savez` wrote."""
    with np.load(file) as arrays:
        return dict(arrays)


@dataclass(frozen=True)
class FrozenModel:
    """The language model: `prompter` builds its prompts, and `engine` runs them."""

    prompter: Prompter
    engine: Engine
    half_precision: bool = False
    reads_layers: bool = False  # each question also gives its `Layers`


class Pretrained(NamedTuple):
    """The model that a trained baseline starts from, and where it may run."""

    model: LockedModel
    device: str = "auto"
    threads: int | None = None
    parameters: int = 0


@dataclass(frozen=True)
class Task:
    """A model, a labelled support set, and queries without their labels."""

    labels: tuple[str, ...]  # names; of two, the positive class first; none where a number is predicted
    support: Sequence[Transcript]
    queries: Sequence[Transcript]
    frozen: FrozenModel | None = None
    pretrained: Pretrained | None = None
    spellings: Sequence[Sequence[str]] = ()  # for each label, how a table may write it
    cache: Cache | None = None  # where trained methods keep what was costly
    quantity: str | None = None  # the name of the number that is predicted in place of a label
    repeat: int | None = None  # in repeated cross-validation, the seed that drew this task's fold and alone runs in it

    def __post_init__(self) -> None:
        object.__setattr__(self, "queries", [replace(query, label=None, value=None) for query in self.queries])
        # Other folds and methods have the same arrays, so a change to one could carry labels to them.
        for transcript in (*self.support, *self.queries):
            for array in (transcript.embedding, transcript.states):
                if array is not None:
                    array.setflags(write=False)

    @property
    def target(self) -> Target:
        return target_of(self.labels, self.quantity)

    @property
    def can_be_fitted(self) -> bool:
        """Whether the support set has a transcript, and one of each class."""
        return bool(self.support) and set(self.labels) <= {transcript.label for transcript in self.support}

    def seeds(self, count: int) -> Sequence[int]:
        """Which of a method's `count` seeds run in this task: all of them, or the one whose repeat it is."""
        return range(count) if self.repeat is None else [self.repeat]

    def truth(self, ids: Iterable[str]) -> NDArray[Any]:
        """The right answers or values of the support transcripts with these ids."""
        return self.target.truth(self.by_id[id_] for id_ in ids)

    def score_of(self, query: "Transcript | Score", values: ArrayLike, seed: int = ANY_SEED) -> "Score":
        """A query's score, from a method's values for it."""
        return Score(query.corpus, query.id, seed, **self.target.verdict(values)._asdict())

    @property
    def model(self) -> FrozenModel:
        """The language model, for a method that needs one."""
        if self.frozen is None:
            raise TypeError("This task has no language model")
        return self.frozen

    @property
    def start(self) -> Pretrained:
        """The network that a trained method starts from."""
        if self.pretrained is None:
            raise TypeError("This task has no network to train")
        return self.pretrained

    @cached_property
    def by_id(self) -> dict[str, Transcript]:
        """The support transcripts, by id."""
        return {transcript.id: transcript for transcript in self.support}

    @cached_property
    def everyone(self) -> list[Transcript]:
        """The queries and the support set. A transcript that is in both stands once."""
        return list({(t.corpus, t.id): t for t in (*self.queries, *self.support)}.values())

    def counting(self, caller: str) -> AbstractContextManager[None]:
        """Counts the tokens that the language model is asked for within as this caller's."""
        return self.frozen.engine.counting(caller) if self.frozen else nullcontext()

    def transcripts(self, demos: Sequence[Demo]) -> list[Transcript]:
        """The support transcripts that these demos name."""
        return [self.by_id[demo.id] for demo in demos]


class Slot(NamedTuple):
    """For whom a set of demos was chosen."""

    corpus: str
    id: str
    seed: int = ANY_SEED
    member: int = 0
    excluded: tuple[str, ...] = ()  # the query's main demos, where sub-demos must avoid them


Chosen = dict[Slot, tuple[Demo, ...]]


def demos_for(
    chosen: Chosen, whom: Transcript, seed: int, member: int = 0, excluded: tuple[str, ...] = ()
) -> tuple[Demo, ...]:
    """The demos that were chosen for a transcript: for this seed, or else for all seeds."""
    slot = Slot(whom.corpus, whom.id, seed, member, excluded)
    return chosen[slot] if slot in chosen else chosen[slot._replace(seed=ANY_SEED)]


class VectorSource(NamedTuple):
    """What decides a task vector: a demo and its ordered sub-demos, by id."""

    id: str
    sub_demos: tuple[str, ...]


@dataclass(frozen=True)
class Vectors:
    """The task vectors of a support set, and μ."""

    mu: Floats  # (layers,)
    rows: dict[VectorSource, Floats]  # each (layers, width)


@dataclass(frozen=True)
class Prepared:
    """What earlier stages derived from the task's support set."""

    demos: Chosen = field(default_factory=dict)
    sub_demos: Chosen = field(default_factory=dict)
    vectors: Vectors | None = None
    weights: Path | None = None  # the folder that the method's `fit` wrote

    def fitted(self, name: str) -> Path:
        """The file of this name that the method's `fit` wrote."""
        if self.weights is None:
            raise TypeError("This method has not been fitted")
        return self.weights / name


class Layers(NamedTuple):
    """What one prompt showed at each layer. Values are a margin, or with more than two classes a number for each."""

    lens: NDArray[np.float64]  # (layers, values), by the label logits
    effects: NDArray[np.float64] | None = None  # (layers, 2): `EditEffects`, as means over the prompt's edits
    readout: NDArray[np.float64] | None = None  # (layers, values), by each layer's regression
    attention: NDArray[np.float64] | None = None  # (layers,): the last token's share that goes to the anchors


class Score(NamedTuple):
    """What one method made of one query, for one seed. The task's target reads it, and knows which fields it has."""

    corpus: str
    id: str
    seed: int  # ANY_SEED where no seed could change it
    margin: float  # of the positive class, or among more than two of the best one; see also `estimate`
    answer: int | None = None  # set by a method that answers for itself; otherwise each seed draws one
    label_mass: float = np.nan  # the probability that the model gave the labels' deciding tokens
    prompt: str = ""  # a hash of the prompt and its edits
    probability: float = np.nan  # where it is calibrated, that of the class whose margin this is
    threshold: float = np.nan  # then, the margin above which it answers positive
    values: Sequence[float] = ()  # one for each class, where there are more than two
    layers: Layers | None = None  # where the model `reads_layers`
    generated: str | None = None  # what the model wrote, under `decode: generate`

    @property
    def estimate(self) -> float:
        """The estimate of a number. It is stored in the margin's place."""
        return self.margin

    @property
    def query(self) -> tuple[str, str]:
        """The corpus and id of the transcript that was scored."""
        return self.corpus, self.id

    def is_for(self, seed: int) -> bool:
        """Whether the score holds for this seed."""
        return self.seed in (seed, ANY_SEED)


class Scored(NamedTuple):
    """What a method's `score` returns. `scores` lists a score for each query, or for each query and seed.

    A score is a named tuple, which `task.score_of(query, values, seed)` makes. `corpus` and `id` name its query, and
    `seed` is -1 if it holds for all seeds. With two classes it has a `margin`, and with more it has `values`. `answer`
    is what the model wrote under `decode: generate`; set it to None to let the margin decide.

    >>> from da4icl.methods import Method, Scored
    >>> class Brevity(Method):
    ...     def score(self, task, prepared):
    ...         return Scored([task.score_of(query, 50.0 - len(query.text.split())) for query in task.queries])
    """

    scores: list[Score]
    facts: dict[str, Any] | None = None  # for the report, such as the layer that it chose


def by_seed(scores: Iterable[Score]) -> dict[int, list[Score]]:
    """The scores of each seed."""
    grouped = defaultdict(list)
    for score in scores:
        grouped[score.seed].append(score)
    return dict(grouped)


def as_transcript(row: Mapping[str, Any], quantity: str | None, labelled: bool = True) -> Transcript:
    """A row as a method sees it. Unless `labelled` it lacks what is predicted; where that is a number, its label."""
    covariates = measurements(row)
    value = covariates.pop(quantity, None) if quantity else None
    delivery = Delivery.from_json(row.get("delivery"))
    transcript = Transcript(row["corpus"], row["id"], row["text"], covariates=covariates, delivery=delivery)
    if not labelled:
        return transcript
    if quantity:
        return replace(transcript, group=row["group"], value=value if isinstance(value, float) else None)
    return replace(transcript, group=row["group"], label=row["label"])


def study_task(
    labels: Sequence[Label], quantity: str | None, support: Sequence[Transcript], queries: Sequence[Transcript]
) -> Task:
    """A task with a study's target, and no model yet."""
    if quantity:
        return Task((), support, queries, spellings=[], quantity=quantity)
    names = tuple(label.name for label in labels)
    return Task(names, support, queries, spellings=[sorted(label.spellings) for label in labels])


def favoured_answers(target: Classes, scores: Sequence[Score]) -> list[int]:
    """The answers with the best scores, or those of the calibrated threshold. Nothing is drawn."""
    return [target.favoured(score.margin - np.nan_to_num(score.threshold), score.values) for score in scores]


def _person(transcript: Transcript) -> str:
    return transcript.group or transcript.id


def _people_by_class(transcripts: Sequence[Transcript], labels: Sequence[str]) -> dict[str, int]:
    """How many people each class has. With no labels, all are in one class without a name."""
    if not labels:
        return {"": len(set(map(_person, transcripts)))}
    return {label: len({_person(t) for t in transcripts if t.label == label}) for label in labels}


@lru_cache(maxsize=256)  # every method of a job asks for the same inner folds
def _stratified_folds(strata: tuple[object, ...], people: tuple[str, ...], folds: int, seed: int) -> tuple[int, ...]:
    from sklearn.model_selection import StratifiedGroupKFold

    numbers = np.empty(len(people), int)
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
    for number, (_, held_out) in enumerate(splitter.split(numbers, np.array(strata), np.array(people))):
        numbers[held_out] = number
    return tuple(numbers.tolist())


def fold_numbers(transcripts: Sequence[Transcript], labels: Sequence[str], folds: int, seed: int = 0) -> list[int]:
    """The fold of each of these labelled transcripts. With no labels, they are stratified by their values."""
    for label, count in _people_by_class(transcripts, labels).items():
        if count < folds and label:
            raise StudyError(
                f"{folds} folds need {folds} different people labelled {label}, and there are only {count}; "
                "near-copies count as one person."
            )
        if count < folds:
            raise StudyError(f"{folds} folds need {folds} different people with a value, and there are only {count}.")
    strata = (Classes(labels) if labels else Quantity("value")).strata(transcripts, folds)
    return list(_stratified_folds(tuple(strata.tolist()), tuple(map(_person, transcripts)), folds, seed))


def holding_out(task: Task, numbers: Sequence[int], fold: int) -> Task:
    """The task whose queries are one fold of the support set, and whose support set is the rest."""
    placed = list(zip(task.support, numbers, strict=True))
    support = [transcript for transcript, number in placed if number != fold]
    queries = [transcript for transcript, number in placed if number == fold]
    return replace(task, support=support, queries=queries)


def inner_tasks(task: Task, seed: int = 0, folds: int = INNER_FOLDS) -> list[Task]:
    """The tasks for whatever is chosen or calibrated on the support set."""
    numbers = fold_numbers(task.support, task.labels, folds, seed)
    return [holding_out(task, numbers, fold) for fold in range(folds)]


def affordable_inner_tasks(task: Task) -> list[Task]:
    """The inner tasks: fewer where there are too few people for five, and none where there are too few for two."""
    folds = min(INNER_FOLDS, *_people_by_class(task.support, task.labels).values())
    if folds < 2:
        return []
    return [inner for inner in inner_tasks(task, folds=folds) if inner.queries]
