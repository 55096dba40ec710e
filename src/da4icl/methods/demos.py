"""Chooses the main demos of every query and the sub-demos of every support transcript, by any retrieval."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator

from da4icl import retrieval
from da4icl.errors import StudyError, suggest
from da4icl.hashing import uniform
from da4icl.methods.task import ANY_SEED, Chosen, Prepared, Slot, Task
from da4icl.retrieval import Demo, Pair, Transcript
from da4icl.settings.defaults import DrawnFor, Order
from da4icl.settings.types import Count, Positive, Strict
from da4icl.user_code import Definition, WrongResult, is_reference, load_function

PSEUDO_QUERY = "pseudo_query"
DCR_PAIRS = 4
DELTA_FILE = "delta.npy"  # which Delta-KNN's `fit` writes
EVERY_QUERY = Transcript("", "", "")  # takes a query's place in a draw that serves all of them

OWN_PARAMETERS = ("query", "support", "pairs", "seed")  # of a user's function


class Request(NamedTuple):
    """One choice of demos."""

    centre: Transcript
    support: list[Transcript]
    labels: Sequence[str]
    settings: "Index"
    slot: Slot
    delta: Any  # for Delta-KNN, Δ[demo, transcript] over the support set


class Retriever(NamedTuple):
    """A way to choose demos."""

    choose: Callable[[Request], list[Pair]]
    uses_embeddings: bool = True
    is_drawn: bool = False  # anew for each seed
    pairs: int | None = None  # where it always gives as many


def _dcr(request: Request) -> list[Pair]:
    return retrieval.dcr(request.centre, request.support, request.labels)


def _random(request: Request) -> list[Pair]:
    index = request.settings
    slot = request.slot
    purpose = f"demos {index.role} {slot.member}"
    return retrieval.random(request.centre, request.support, request.labels, index.pairs, slot.seed, purpose)


def _semantic(request: Request) -> list[Pair]:
    return retrieval.semantic(request.centre, request.support, request.labels, request.settings.pairs)


def _prototype(request: Request) -> list[Pair]:
    return retrieval.prototype(request.support, request.labels, request.settings.pairs)


def _delta(request: Request) -> list[Pair]:
    """Delta-KNN: the demos with the greatest mean Δ over the query's nearest support transcripts."""
    support = request.support
    cosines = retrieval.cosines(request.centre, support)
    nearest = sorted(range(len(support)), key=lambda j: (-cosines[j], support[j].id))[: request.settings.neighbours]
    known = request.delta[:, nearest]
    # A demo that is itself the only neighbour has shown no gain.
    gains = np.nansum(known, axis=1) / np.maximum(np.isfinite(known).sum(1), 1)
    return retrieval.by_gain(support, gains, request.labels, request.settings.pairs)


RETRIEVALS = {
    "dcr": Retriever(_dcr, pairs=DCR_PAIRS),
    "random": Retriever(_random, uses_embeddings=False, is_drawn=True),
    "semantic": Retriever(_semantic),
    "prototype": Retriever(_prototype),
    "delta": Retriever(_delta),
}
BUILT_IN_RETRIEVAL = tuple(name for name in RETRIEVALS if name != "delta")  # those open to any method


def _valid_retrieval(names: Sequence[str], name: str) -> str:
    if name not in names and not is_reference(name):
        raise ValueError(f"'{name}' is not valid. {suggest(name, (*names, 'my_file.py:function'))}")
    return name


Retrieval = Annotated[str, AfterValidator(partial(_valid_retrieval, BUILT_IN_RETRIEVAL))]


def retriever(name: str) -> Retriever:
    """The retrieval of this name. A user's function is loaded when it is first asked."""
    if _valid_retrieval(list(RETRIEVALS), name) in RETRIEVALS:
        return RETRIEVALS[name]
    return Retriever(partial(_ask_own, cache(partial(own_retrieval, name))), is_drawn=True)


class Index(Strict):
    """All that decides a choice of demos."""

    role: Literal["main", "sub"]
    retrieval: Annotated[str, AfterValidator(partial(_valid_retrieval, list(RETRIEVALS)))]
    pairs: Count
    order: Order
    seeds: Positive | None = None  # None: one choice serves every seed
    members: Positive = 1
    pseudo_query: bool = False
    exclude_main: bool = False
    neighbours: Count = 0
    draw: DrawnFor = "query"  # of random demos, and of the pseudo-query

    @property
    def is_random(self) -> bool:
        """Whether it has random demos or a pseudo-query, which is what the setting `draw` is about."""
        return self.retrieval == "random" or self.pseudo_query

    @property
    def serves_every_query(self) -> bool:
        """Whether all queries get the same from it, for one seed and member."""
        if self.is_random:
            return self.draw == "seed" and (self.retrieval in ("random", "prototype") or not self.pairs)
        return self.role == "main" and self.retrieval == "prototype" and self.order != "shuffled"

    @property
    def uses_embeddings(self) -> bool:
        return retriever(self.retrieval).uses_embeddings


def own_retrieval(name: str) -> Definition:
    """The function that a retrieval such as my_file.py:function names."""
    return load_function(name, OWN_PARAMETERS)


def _ask_own(load: Callable[[], Definition], request: Request) -> list[Pair]:
    definition = load()
    centre = request.centre
    index = request.settings
    seed = request.slot.seed * index.members + request.slot.member
    with definition.running():
        result = definition.value(replace(centre, label=None, value=None), list(request.support), index.pairs, seed)
        ids = list(result) if isinstance(result, Iterable) else [result]
    offered = {transcript.id for transcript in request.support}
    if not ids or not all(isinstance(id_, str) and id_ in offered for id_ in ids) or len(set(ids)) < len(ids):
        shown = [id_ if isinstance(id_, str) else type(id_).__name__ for id_ in ids]
        kind = WrongResult if ids else StudyError  # finding none is a matter of the data
        raise kind(
            f"{definition.place()}: {definition} gave {shown} for {centre.corpus}/{centre.id}. "
            "It must return distinct ids of the training transcripts that it was given, and at least one."
        )
    return [(Demo(id_, "own"),) for id_ in ids]


def _choose(task: Task, index: Index, how: Retriever, delta: Any, centre: Transcript, slot: Slot) -> tuple[Demo, ...]:
    """One slot's demos in prompt order, and after them any pseudo-query."""
    barred = {centre.id, *slot.excluded} if index.role == "sub" else set()
    support = [transcript for transcript in task.support if transcript.id not in barred]
    pairs = how.choose(Request(centre, support, task.labels, index, slot, delta)) if index.pairs else []
    draw = partial(uniform, slot.seed, f"order {index.role} {slot.member}", centre.text)
    demos = retrieval.arrange(pairs, index.order, draw)
    if not index.pseudo_query:
        return demos
    others = {transcript.id for transcript in support} - {demo.id for demo in demos}
    if not others:
        raise StudyError("No training transcript is left for a pseudo-query. Add some, or use fewer pairs.")
    drawn_for = EVERY_QUERY if index.draw == "seed" else centre
    pseudo_query = min(others, key=partial(uniform, slot.seed, PSEUDO_QUERY, drawn_for.text))
    return (*demos, Demo(pseudo_query, PSEUDO_QUERY))


def exclusions(demos: Sequence[Demo]) -> tuple[str, ...]:
    """A slot's `excluded`, for sub-demos that avoid these main demos."""
    return tuple(sorted(demo.id for demo in demos))


def _slots(task: Task, index: Index, main: Chosen) -> Iterator[tuple[Transcript, Slot]]:
    """Each transcript that gets demos, once for each choice of them."""
    seeds = task.seeds(index.seeds) if index.seeds else [ANY_SEED]
    if index.exclude_main:
        for query, demos in main.items():
            query_seeds = [query.seed] if index.seeds and query.seed != ANY_SEED else seeds
            for centre, seed in product(task.transcripts(demos), query_seeds):
                yield centre, Slot(centre.corpus, centre.id, seed, excluded=exclusions(demos))
    else:
        centres = task.queries if index.role == "main" else task.support
        for centre, seed, member in product(centres, seeds, range(index.members)):
            yield centre, Slot(centre.corpus, centre.id, seed, member)


def choose_demos(task: Task, index: Index, prepared: Prepared | None = None) -> Chosen:
    """The demos of every query, or the sub-demos of every support transcript.

    `prepared` has Δ for Delta-KNN, and the main demos for sub-demos that exclude those.
    """
    prepared = prepared or Prepared()
    delta = np.load(prepared.fitted(DELTA_FILE)) if index.retrieval == "delta" else None
    choose = partial(_choose, task, index, retriever(index.retrieval), delta)
    slots = _slots(task, index, prepared.demos)
    if not index.serves_every_query:
        return {slot: choose(centre, slot) for centre, slot in slots}

    @cache
    def shared_demos(seed: int, member: int) -> tuple[Demo, ...]:
        return choose(EVERY_QUERY, Slot(EVERY_QUERY.corpus, EVERY_QUERY.id, seed, member))

    return {slot: shared_demos(slot.seed, slot.member) for _, slot in slots}
