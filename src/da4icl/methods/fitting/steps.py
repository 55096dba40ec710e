"""The steps from a task to its scores: embed, fit, prepare demos and vectors, score.

The workflow's stages, inner folds, `predict` and the estimators all take them here.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from da4icl.engine.passes import Pass
from da4icl.engine.progress import between, shares
from da4icl.errors import StudyError
from da4icl.methods.abilities import AsksModel, AsksTwice, LearnsRetrieval, candidates_of
from da4icl.methods.base import Method
from da4icl.methods.prompting.embedding import embed, mean_norms, with_embeddings
from da4icl.methods.prompting.index import build_index
from da4icl.methods.prompting.vectors import extract_vectors
from da4icl.methods.task import Chosen, Prepared, Scored, Slot, Task, Vectors
from da4icl.retrieval import Demo
from da4icl.settings import INNER_FOLDS

# Queries are scored in runs, so that memory does not grow with their number. Prefixes are shared within a run.
RUN_TOKENS = 2**22  # in a run's prompts, unless that leaves it too few queries
RUN_QUERIES = 256

Ready = tuple[Method, Prepared]


def embedded_for(task: Task, method: Method) -> Task:
    """The task with the φ and the states that the method needs."""
    needs = method.needs
    return with_embeddings(task, needs.support_phi, needs.query_phi, needs.states)


def fit(task: Task, method: Method, folder: Path) -> Prepared:
    """Lets the method learn from the support set alone, if it learns anything."""
    if not method.is_fitted:
        return Prepared()
    folder.mkdir(parents=True, exist_ok=True)
    method.fit(replace(task, queries=[]), folder)
    return Prepared(weights=folder)


def learned_by(method: Method | None, fitted: Prepared) -> Any:
    """What a method's `fit` kept for its retrieval, if that learns anything."""
    return method.learned(fitted) if isinstance(method, LearnsRetrieval) else None


def main_demos(task: Task, method: Method, fitted: Prepared) -> Chosen:
    """The demos of an embedded task's queries."""
    index = method.needs.main_index
    return build_index(task, index, learned=learned_by(method, fitted)) if index else {}


def _sub_demos(task: Task, method: Method, main: Chosen, known: Prepared) -> Chosen:
    """The sub-demos of the demos that the queries are shown."""
    index = method.needs.sub_index
    if index is None:
        return {}
    depend_on_queries = index.exclude_main
    sub = known.sub if known.sub and not depend_on_queries else build_index(task, index, main)
    shown = {demo.id for demos in main.values() for demo in demos}
    return {slot: demos for slot, demos in sub.items() if slot.id in shown}


def prepare(task: Task, method: Method, known: Prepared) -> Prepared:
    """The demos of an embedded task's queries, and their vectors.

    `known` was derived from the same support set. Only the vectors that it lacks are extracted.
    """
    main = main_demos(task, method, known)
    if not method.needs.vectors:
        return replace(known, main=main)
    sub = _sub_demos(task, method, main, known)
    stored = known.vectors or Vectors(mean_norms(embed(task.model, task.support)), {})
    lacking = {slot: demos for slot, demos in sub.items() if vector_row(slot, demos) not in stored.rows}
    rows = stored.rows | extract_vectors(task, lacking, stored.mu).rows
    return replace(known, main=main, sub=sub, vectors=Vectors(stored.mu, rows))


def preparing_share(methods: Sequence[Method]) -> float:
    """The share of an inner fold's work that comes before scoring, for its progress.

    Preparing reads the transcripts of all the other folds, and scoring those of this one.
    """
    preparers = [method for method in methods if method.needs.vector_work or method.needs.fitting_work]
    preparing = (INNER_FOLDS - 1) * len(preparers)
    scoring = sum(len(candidates_of(method)) for method in methods if method.needs.group)
    return preparing / (preparing + scoring or 1)


def vector_row(slot: Slot, sub_demos: Sequence[Demo]) -> tuple[str, tuple[str, ...]]:
    """The key in `Vectors.rows` of a demo's vector, given its sub-demos."""
    return slot.id, tuple(demo.id for demo in sub_demos)


def charging(task: Task, method: Method) -> AbstractContextManager[None]:
    """Counts the passes that follow as this method's."""
    return task.frozen.engine.charging(method.key) if task.frozen else nullcontext()


def _passes(task: Task, methods: Iterable[Ready]) -> Iterator[Pass]:
    for method, prepared in methods:
        if isinstance(method, AsksModel):
            yield from method.passes(task, prepared)


def _later_passes(task: Task, methods: Sequence[Ready], payers: Sequence[Method]) -> list[Pass]:
    passes: list[Pass] = []
    for (method, prepared), payer in zip(methods, payers, strict=True):
        if isinstance(method, AsksTwice):
            with charging(task, payer):
                passes += method.later_passes(task, prepared)
    return passes


@contextmanager
def _holding_trees(task: Task, methods: Sequence[Ready], payers: Sequence[Method]) -> Iterator[None]:
    """Runs the methods' passes as one tree, and as a second those that are made from their values."""
    engine = task.model.engine
    with engine.holding(_passes(task, methods)), between(1, 1), engine.holding(_later_passes(task, methods, payers)):
        yield


def runs_of(task: Task, methods: Sequence[Ready]) -> Iterator[Task]:
    """The task, cut into runs of queries."""
    first_query = replace(task, queries=task.queries[:1])
    lengths = {pass_.key: len(pass_.tokens) for pass_ in _passes(first_query, methods)}
    tokens_a_query = sum(lengths.values())
    size = max(RUN_QUERIES, RUN_TOKENS // tokens_a_query if tokens_a_query else len(task.queries))
    # With no query there is still one run, in which methods tell what they chose.
    for start in range(0, len(task.queries) or 1, size):
        yield replace(task, queries=task.queries[start : start + size])


def _with_chosen_layer(task: Task, method: Method, payer: Method) -> Method:
    if task.quantity and not method.estimates_numbers:
        raise StudyError(f"{method.name} can only choose among classes. Choose another method.")
    if not isinstance(method, AsksModel):
        return method
    with charging(task, payer), between(0, 0):
        return method.with_chosen_layer(task)


def score_together(task: Task, methods: Sequence[Ready], payers: Sequence[Method] = ()) -> list[Scored]:
    """Each method's scores, with all their passes run as one tree. Their costs go to `payers`, if those are others."""
    payers = payers or [method for method, _ in methods]
    methods = [
        (_with_chosen_layer(task, method, payer), prepared)
        for (method, prepared), payer in zip(methods, payers, strict=True)
    ]
    is_tree = any(method.needs.group for method, _ in methods)
    results = [Scored([]) for _ in methods]
    for run, span in shares(list(runs_of(task, methods))):
        holding = _holding_trees(run, methods, payers) if is_tree else nullcontext()
        with between(*span), holding:
            for number, (method, prepared) in enumerate(methods):
                # Once the tree has run, the methods only pick up their values, and progress is at its end.
                with charging(task, payers[number]), between(1 if is_tree else 0, 1):
                    scores, facts = method.score(run, prepared)
                results[number].scores.extend(scores)
                results[number] = results[number]._replace(facts=facts)
    return results
