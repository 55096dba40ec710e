"""Scores a task with several methods at once, so that all their prompts share prefixes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from da4icl.engine.passes import Pass
from da4icl.methods.base import Method
from da4icl.methods.in_context import InContext
from da4icl.methods.task import Prepared, Scored, Task
from da4icl.methods.task_vector import TaskVector

# Queries are scored in batches, so that memory does not grow with their number. Prefixes are shared within a batch.
BATCH_TOKENS = 2**22  # in a batch's prompts, unless that leaves it too few queries
BATCH_QUERIES = 256

Ready = tuple[Method, Prepared]


def _passes(task: Task, methods: Sequence[Ready]) -> Iterator[Pass]:
    for method, prepared in methods:
        if isinstance(method, InContext):
            yield from method.passes(task, prepared)


def _later_passes(task: Task, methods: Sequence[Ready]) -> Iterator[Pass]:
    """The passes that are made from what the first ones read."""
    for method, prepared in methods:
        if isinstance(method, TaskVector):
            with task.counting(method.name):
                passes = method.later_passes(task, prepared)
            yield from passes


def batches(task: Task, methods: Sequence[Ready]) -> Iterator[Task]:
    """The task, cut into batches of queries."""
    first_query = replace(task, queries=task.queries[:1])
    lengths = {pass_.key: len(pass_.tokens) for pass_ in _passes(first_query, methods)}
    tokens_a_query = sum(lengths.values())
    size = max(BATCH_QUERIES, BATCH_TOKENS // tokens_a_query if tokens_a_query else len(task.queries))
    # With no query there is still one batch, in which methods tell what they chose.
    for start in range(0, len(task.queries) or 1, size):
        yield replace(task, queries=task.queries[start : start + size])


def _with_chosen_layer(task: Task, method: Method) -> Method:
    with task.counting(method.name):
        return method.with_chosen_layer(task) if isinstance(method, TaskVector) else method


def score_together(task: Task, methods: Sequence[Ready]) -> list[Scored]:
    """Each method's scores. The passes of all run first, and each method then picks up its values."""
    methods = [(_with_chosen_layer(task, method), prepared) for method, prepared in methods]
    results = [Scored([]) for _ in methods]
    for batch in batches(task, methods):
        with ExitStack() as held:
            if task.frozen:
                held.enter_context(task.frozen.engine.holding(_passes(batch, methods)))
                held.enter_context(task.frozen.engine.holding(_later_passes(batch, methods)))
            for number, (method, prepared) in enumerate(methods):
                with task.counting(method.name):
                    scores, facts = method.score(batch, prepared)
                results[number] = Scored([*results[number].scores, *scores], facts)
    return results
