"""Chooses the main demos of every query, and the sub-demos of every support transcript."""

import runpy
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from da4icl import retrieval
from da4icl.errors import StudyError, suggest
from da4icl.hashing import uniform
from da4icl.method_settings import Index
from da4icl.methods.task import ANY_SEED, Chosen, Slot, Task
from da4icl.retrieval import Demo, Pair, Transcript

PSEUDO_QUERY = "pseudo_query"

OwnRetrieval = Callable[[Transcript, Sequence[Transcript], int, int], Sequence[str]]


def load_own(name: str) -> OwnRetrieval:
    file, _, function = name.rpartition(":")
    try:
        names = runpy.run_path(file)
    except Exception as error:
        raise StudyError(f"{file} cannot be loaded. Mend it:\n{traceback.format_exc(limit=-1)}") from error
    if not callable(found := names.get(function)):
        raise StudyError(f"{file} has no function '{function}'. {suggest(function, names)}")
    return found


def _ask_own(own: OwnRetrieval, index: Index, centre: Transcript, support: list[Transcript], seed: int) -> list[Pair]:
    try:
        ids = list(own(replace(centre, label=None), list(support), index.pairs, seed))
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


def _choose(task: Task, index: Index, own: OwnRetrieval | None, centre: Transcript, slot: Slot) -> tuple[Demo, ...]:
    barred = {centre.id, *slot.excluded} if index.role == "sub" else set()
    support = [transcript for transcript in task.support if transcript.id not in barred]
    purpose = f"{index.role} {slot.member}"
    if not index.pairs:
        pairs = []
    elif own:
        pairs = _ask_own(own, index, centre, support, slot.seed * index.members + slot.member)
    elif index.retrieval == "dcr":
        pairs = retrieval.dcr(centre, support, task.labels)
    elif index.retrieval == "semantic":
        pairs = retrieval.semantic(centre, support, task.labels, index.pairs)
    else:
        pairs = retrieval.random(centre, support, task.labels, index.pairs, slot.seed, f"demos {purpose}")
    demos = retrieval.arrange(pairs, index.order, partial(uniform, slot.seed, f"order {purpose}", centre.text))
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


def build_index(task: Task, index: Index, main: Chosen | None = None) -> Chosen:
    """`main` is needed only for sub-demos that exclude the main demos."""
    own = load_own(index.retrieval) if index.own_file else None
    return {slot: _choose(task, index, own, centre, slot) for centre, slot in _slots(task, index, main or {})}
