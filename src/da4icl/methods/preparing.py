"""What is read from the language model before a method scores: embeddings, μ and task vectors (Eq. 5 and 6).

`prepare` completes whatever a method needs for a task. The workflow's rules do the same ahead of it, step by step.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from da4icl.engine.passes import BlockStates, FinalState, Floats, MeanStates, NormSums, Pass, Read
from da4icl.methods.base import Method, Needs
from da4icl.methods.demos import Index, choose_demos
from da4icl.methods.questions import Question, label_passes, state_pass
from da4icl.methods.task import ANY_SEED, Chosen, FrozenModel, Prepared, Slot, Task, Vectors, VectorSource
from da4icl.prompt import Prompt
from da4icl.retrieval import Demo, Transcript


class Embedded(NamedTuple):
    """A transcript with its length and φ, and what it adds to μ."""

    transcript: Transcript
    norm_sums: Floats  # (layers,)
    n_normed: int  # the tokens in those sums


def _first_counted(model: FrozenModel) -> int:
    # The first token's norm is many times that of the others, so it stays out even with no system text.
    return max(len(model.prompter.head), 1)


def zero_shot_passes(model: FrozenModel, transcript: Transcript, phi: bool, states: bool) -> list[Pass]:
    """One pass that reads φ, hidden states or both. With φ the zero-shot margin's passes follow, for the cache."""
    start = _first_counted(model)
    tokens = model.prompter.build([], transcript).tokens
    reads: list[Read] = []
    if phi:
        reads += [FinalState(), NormSums(start)]
    if states:
        reads.append(MeanStates(start))
    # In half precision a split prompt rounds differently enough to change nearest neighbours.
    passes = [Pass(tokens, tuple(reads), alone=model.half_precision)]
    if phi:
        passes += label_passes(model, Question(transcript, ANY_SEED, tokens, zero_shot=True))
    return passes


def readout_passes(model: FrozenModel, transcript: Transcript) -> list[Pass]:
    """The zero-shot pass, with all that `readout: states` reads of it."""
    question = Question(transcript, ANY_SEED, model.prompter.build([], transcript).tokens, zero_shot=True)
    return [state_pass(model, question), *label_passes(model, question)]


def embeddings_of(model: FrozenModel, transcripts: Sequence[Transcript]) -> list[Embedded]:
    """Each transcript with its φ, and the norms of its hidden states from which μ is made."""
    passes = [run for transcript in transcripts for run in zero_shot_passes(model, transcript, phi=True, states=False)]
    readings = model.engine.run(passes)
    step = 1 + len(model.prompter.partings)  # passes a transcript
    embedded = []
    for transcript, run, (phi, norm_sums) in zip(transcripts, passes[::step], readings[::step], strict=True):
        described = replace(transcript, length=model.prompter.length(transcript.text), embedding=phi)
        embedded.append(Embedded(described, norm_sums, len(run.tokens) - _first_counted(model)))
    return embedded


def mean_states(model: FrozenModel, transcripts: Sequence[Transcript]) -> Floats:
    """h(ℓ) of each zero-shot prompt, averaged over the tokens that μ counts: (transcripts, layers, width)."""
    passes = [run for transcript in transcripts for run in zero_shot_passes(model, transcript, phi=False, states=True)]
    info = model.prompter.info
    return np.array(model.engine.run(passes), np.float32).reshape(len(passes), info.layers, info.width)


def with_embeddings(task: Task, needs: Needs) -> Task:
    """The task with the φ and the hidden states that are needed, for the transcripts that lack them."""

    def complete(transcripts: Sequence[Transcript], phi: bool) -> Sequence[Transcript]:
        if phi and any(transcript.embedding is None for transcript in transcripts):
            transcripts = [embedded.transcript for embedded in embeddings_of(task.model, transcripts)]
        if needs.states and any(transcript.states is None for transcript in transcripts):
            pairs = zip(transcripts, mean_states(task.model, transcripts), strict=True)
            transcripts = [replace(transcript, states=averages) for transcript, averages in pairs]
        return transcripts

    support = complete(task.support, needs.support_embeddings)
    return replace(task, support=support, queries=complete(task.queries, needs.query_embeddings))


def mean_norms(support: Sequence[Embedded]) -> Floats:
    """μ(ℓ) of Eq. 7."""
    total = np.sum([embedded.norm_sums for embedded in support], axis=0, dtype=np.float64)
    return np.asarray(total / sum(embedded.n_normed for embedded in support), np.float32)


def sub_prompt(task: Task, demo: str, sub_demos: Sequence[str]) -> Prompt:
    """The prompt whose last arrow gives a demo's task vector. The demo and its sub-demos are given by id."""
    return task.model.prompter.build([task.by_id[id_] for id_ in sub_demos], task.by_id[demo], as_demo=True)


def vector_source(slot: Slot, sub_demos: Sequence[Demo]) -> VectorSource:
    return VectorSource(slot.id, tuple(demo.id for demo in sub_demos))


def vector_passes(task: Task, sources: Iterable[VectorSource]) -> dict[VectorSource, Pass]:
    """For each demo after its sub-demos, the pass that reads h(ℓ) at the last arrow, with no edits."""
    read = BlockStates(tuple(range(task.model.prompter.info.layers)))
    return {source: Pass(sub_prompt(task, *source).tokens, (read,)) for source in sorted(set(sources))}


def task_vectors(task: Task, sources: Iterable[VectorSource]) -> dict[VectorSource, Floats]:
    """v(ℓ) of each demo after its sub-demos, (layers, width)."""
    info = task.model.prompter.info
    passes = vector_passes(task, sources)
    values = task.model.engine.run(list(passes.values()))
    return {source: v.reshape(info.layers, info.width) for source, (v,) in zip(passes, values, strict=True)}


def fit(task: Task, method: Method, folder: Path) -> Prepared:
    """Lets the method learn from the support set alone, if it learns anything."""
    if not method.is_fitted:
        return Prepared()
    folder.mkdir(parents=True, exist_ok=True)
    method.fit(replace(task, queries=[]), folder)
    return Prepared(weights=folder)


def _sub_demos(task: Task, index: Index, prepared: Prepared) -> Chosen:
    """The sub-demos of the demos that the queries are shown."""
    is_known = prepared.sub_demos and not index.exclude_main  # with that, they depend on the queries
    sub_demos = prepared.sub_demos if is_known else choose_demos(task, index, prepared)
    shown = {demo.id for demos in prepared.demos.values() for demo in demos}
    return {slot: demos for slot, demos in sub_demos.items() if slot.id in shown}


def prepare(task: Task, method: Method, known: Prepared) -> Prepared:
    """The demos of an embedded task's queries, and their vectors.

    `known` was derived from the same support set. Only the vectors that it lacks are extracted.
    """
    needs = method.needs
    prepared = replace(known, demos=choose_demos(task, needs.demos, known) if needs.demos else {})
    if not needs.vectors:
        return prepared
    sub_demos = _sub_demos(task, needs.sub_demos, prepared) if needs.sub_demos else {}
    stored = known.vectors or Vectors(mean_norms(embeddings_of(task.model, task.support)), {})
    sources = {vector_source(slot, demos) for slot, demos in sub_demos.items()}
    rows = stored.rows | task_vectors(task, sources - stored.rows.keys())
    return replace(prepared, sub_demos=sub_demos, vectors=Vectors(stored.mu, rows))
