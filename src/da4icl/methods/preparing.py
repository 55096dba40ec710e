"""What the workflow's stages derive for a method, in one process: for inner folds, and for new transcripts."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from types import ModuleType

from da4icl.method_settings import Anchored, Method
from da4icl.methods.embedding import embed, mean_norms
from da4icl.methods.index import build_index
from da4icl.methods.task import Prepared, Task
from da4icl.methods.vectors import extract_vectors
from da4icl.retrieval import Transcript


def module_of(method: Method) -> ModuleType:
    return import_module(f"da4icl.methods.{method.module}")


def with_embeddings(task: Task, method: Method) -> Task:
    """Embeds the transcripts that lack φ, if the method retrieves by it."""

    def embedded(transcripts: Sequence[Transcript]) -> Sequence[Transcript]:
        if not method.uses_embeddings or all(transcript.embedding is not None for transcript in transcripts):
            return transcripts
        return [each.transcript for each in embed(task.model, transcripts)]

    return replace(task, support=embedded(task.support), queries=embedded(task.queries))


def prepare(task: Task, method: Method, known: Prepared) -> Prepared:
    """The demos of an embedded task's queries, and their vectors. `known` was derived from the same support set."""
    main = build_index(task, method.main_index) if method.main_index else {}
    index = method.sub_index
    if not isinstance(method, Anchored) or not method.may_edit:
        return replace(known, main=main)
    if known.vectors and not (index and index.exclude_main):
        return replace(known, main=main)
    shown = {demo.id for demos in main.values() for demo in demos}
    sub = {slot: demos for slot, demos in (build_index(task, index, main) if index else {}).items() if slot.id in shown}
    mu = known.vectors.mu if known.vectors else mean_norms(embed(task.model, task.support))
    return Prepared(main, sub, extract_vectors(task, sub, mu))
