"""Chooses the main demos of every query and the sub-demos of every support transcript, by any retrieval."""

import re
import runpy
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator

from da4icl import retrieval
from da4icl.errors import StudyError, suggest
from da4icl.hashing import uniform
from da4icl.methods import deltas
from da4icl.methods.task import ANY_SEED, Chosen, Slot, Task
from da4icl.retrieval import Demo, Pair, Transcript
from da4icl.settings.defaults import Order
from da4icl.settings.types import Count, Positive, Strict
from da4icl.study_folder import in_study

PSEUDO_QUERY = "pseudo_query"
DCR_PAIRS = 4

OwnRetrieval = Callable[[Transcript, Sequence[Transcript], int, int], Sequence[str]]


class Request(NamedTuple):
    """One choice of demos."""

    centre: Transcript
    support: list[Transcript]
    labels: Sequence[str]
    settings: "Index"
    slot: Slot
    learned: Any  # what the retrieval learned from the support set


class Retriever(NamedTuple):
    choose: Callable[[Request], list[Pair]]
    uses_embeddings: bool = True
    is_drawn: bool = False  # anew for each seed
    pairs: int | None = None  # where it always gives as many
    learn: Callable[[Task], Any] | None = None  # an array, which its method keeps when it is fitted


def _random(r: Request) -> list[Pair]:
    purpose = f"demos {r.settings.role} {r.slot.member}"
    return retrieval.random(r.centre, r.support, r.labels, r.settings.pairs, r.slot.seed, purpose)


def _delta(r: Request) -> list[Pair]:
    gains = deltas.gains(r.learned, r.centre, r.support, r.settings.neighbours)
    return retrieval.by_gain(r.support, gains, r.labels, r.settings.pairs)


RETRIEVALS = {
    "dcr": Retriever(lambda r: retrieval.dcr(r.centre, r.support, r.labels), pairs=DCR_PAIRS),
    "random": Retriever(_random, uses_embeddings=False, is_drawn=True),
    "semantic": Retriever(lambda r: retrieval.semantic(r.centre, r.support, r.labels, r.settings.pairs)),
    "delta": Retriever(_delta, learn=deltas.deltas),
}
BUILT_IN_RETRIEVAL = tuple(name for name, entry in RETRIEVALS.items() if not entry.learn)  # those open to any method


def _known(names: Sequence[str], given: str) -> str:
    if given not in names and not re.fullmatch(r".+\.py:\w+", given):
        raise ValueError(f"'{given}' is not valid. {suggest(given, (*names, 'my_file.py:function'))}")
    return given


Retrieval = Annotated[str, AfterValidator(partial(_known, BUILT_IN_RETRIEVAL))]


def retriever(name: str) -> Retriever:
    """A name that is not in the registry is that of a user's function, which is loaded when it is first asked."""
    if _known(list(RETRIEVALS), name) in RETRIEVALS:
        return RETRIEVALS[name]
    return Retriever(partial(_ask_own, cache(partial(load_own, name))), is_drawn=True)


class Index(Strict):
    """All that decides a choice of demos."""

    role: Literal["main", "sub"]
    retrieval: Annotated[str, AfterValidator(partial(_known, list(RETRIEVALS)))]
    pairs: Count
    order: Order
    seeds: Positive | None = None  # None: one choice serves every seed
    members: Positive = 1
    pseudo_query: bool = False
    exclude_main: bool = False
    neighbours: Count = 0

    @property
    def uses_embeddings(self) -> bool:
        return retriever(self.retrieval).uses_embeddings

    @property
    def is_fitted(self) -> bool:
        return retriever(self.retrieval).learn is not None

    @property
    def own_file(self) -> str | None:
        return None if self.retrieval in RETRIEVALS else self.retrieval.rpartition(":")[0]


def load_own(name: str) -> OwnRetrieval:
    file, _, function = name.rpartition(":")
    try:
        names = runpy.run_path(str(in_study(file)))
    except Exception as error:
        raise StudyError(f"{file} cannot be loaded. Mend it:\n{traceback.format_exc(limit=-1)}") from error
    if not callable(found := names.get(function)):
        raise StudyError(f"{file} has no function '{function}'. {suggest(function, names)}")
    return found


def _ask_own(load: Callable[[], OwnRetrieval], request: Request) -> list[Pair]:
    own, (centre, support, _, index, slot, _) = load(), request
    try:
        seed = slot.seed * index.members + slot.member
        ids = list(own(replace(centre, label=None, value=None), list(support), index.pairs, seed))
    except Exception as error:
        raise StudyError(f"{index.retrieval} failed. Mend it:\n{traceback.format_exc(limit=-1)}") from error
    offered = {transcript.id for transcript in support}
    if not ids or not all(isinstance(id_, str) and id_ in offered for id_ in ids) or len(set(ids)) < len(ids):
        shown = [id_ if isinstance(id_, str) else type(id_).__name__ for id_ in ids]
        raise StudyError(
            f"{index.retrieval} gave {shown} for {centre.corpus}/{centre.id}. "
            "It must return distinct ids of the support transcripts that it was given, and at least one."
        )
    return [(Demo(id_, "own"),) for id_ in ids]


def _choose(task: Task, index: Index, how: Retriever, learned: Any, centre: Transcript, slot: Slot) -> tuple[Demo, ...]:
    barred = {centre.id, *slot.excluded} if index.role == "sub" else set()
    support = [transcript for transcript in task.support if transcript.id not in barred]
    pairs = how.choose(Request(centre, support, task.labels, index, slot, learned)) if index.pairs else []
    draw = partial(uniform, slot.seed, f"order {index.role} {slot.member}", centre.text)
    demos = retrieval.arrange(pairs, index.order, draw)
    if not index.pseudo_query:
        return demos
    others = {transcript.id for transcript in support} - {demo.id for demo in demos}
    if not others:
        raise StudyError("No support transcript is left for a pseudo-query. Add some, or use fewer pairs.")
    return (*demos, Demo(min(others, key=partial(uniform, slot.seed, PSEUDO_QUERY, centre.text)), PSEUDO_QUERY))


def exclusions(demos: Sequence[Demo]) -> tuple[str, ...]:
    return tuple(sorted(demo.id for demo in demos))


def _slots(task: Task, index: Index, main: Chosen) -> Iterator[tuple[Transcript, Slot]]:
    seeds = range(index.seeds) if index.seeds else [ANY_SEED]
    if index.exclude_main:
        for query, demos in main.items():
            for centre in task.transcripts(demos):
                for seed in [query.seed] if index.seeds and query.seed != ANY_SEED else seeds:
                    yield centre, Slot(centre.corpus, centre.id, seed, excluded=exclusions(demos))
        return
    for centre in task.queries if index.role == "main" else task.support:
        for seed in seeds:
            for member in range(index.members):
                yield centre, Slot(centre.corpus, centre.id, seed, member)


def build_index(task: Task, index: Index, main: Chosen | None = None, learned: Any = None) -> Chosen:
    """`main` is needed only for sub-demos that exclude the main demos. Without `learned`, it learns now."""
    how = retriever(index.retrieval)
    if how.learn and learned is None:
        learned = how.learn(task)
    return {slot: _choose(task, index, how, learned, centre, slot) for centre, slot in _slots(task, index, main or {})}
