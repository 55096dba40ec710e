"""What is prepared for the methods on one model: embeddings, demos and task vectors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from da4icl.engine.passes import Floats
from da4icl.findings import stop_on
from da4icl.methods.delta_knn import DeltaKnn
from da4icl.methods.demos import Index, choose_demos
from da4icl.methods.preparing import (
    embeddings_of,
    mean_states,
    readout_passes,
    task_vectors,
    vector_passes,
    vector_source,
    zero_shot_passes,
)
from da4icl.methods.task import Chosen, Prepared, Task, VectorSource
from da4icl.retrieval import Transcript
from da4icl.study.artifacts import DEMOS, EMBEDDINGS, demo_rows, write_rows, write_vectors, writing_states
from da4icl.study.inputs import Inputs
from da4icl.study.keys import Job
from da4icl.study.study import outer_folds

AT_ONCE = 256  # transcripts whose hidden states, at every layer, are in memory together


def attributes(job: Job, **more: Any) -> dict[str, Any]:
    """What a file of this job says of itself."""
    return dict(
        to_jsonable_python({"model": job.settings["setup"].model, "labels": job.settings["setup"].labels} | more)
    )


class _Request(NamedTuple):
    """What is read from one transcript's pass."""

    transcript: Transcript
    phi: bool
    states: bool


def _requests(settings: Mapping[str, Any], inputs: Inputs) -> list[_Request]:
    requests = []
    for transcript in inputs.support_corpus:
        # Without folds, a support transcript that has no label is neither fitted nor scored.
        is_used = transcript.is_known or settings["is_cross_validated"]
        requests.append(_Request(transcript, settings["support_embeddings"], settings["states"] and is_used))
    requests += [_Request(query, settings["query_embeddings"], settings["states"]) for query in inputs.split().queries]
    return [request for request in requests if request.phi or request.states]


def embed(job: Job, inputs: Inputs, output: Any) -> None:
    """One zero-shot pass a transcript: φ, the norms that μ is made of, and token-averaged hidden states.

    It reads only what some method needs, so that the cache of an earlier run is enough.
    """
    model = replace(inputs.task().model, reads_layers=job.settings["layers"])
    requests = _requests(job.settings, inputs)
    averaged = [request.transcript for request in requests if request.states]
    embedded = []
    with writing_states(output.states, averaged, model.prompter.info, attributes(job)) as append_states:
        for first in range(0, len(requests), AT_ONCE):
            batch = requests[first : first + AT_ONCE]
            passes = [pass_ for request in batch for pass_ in zero_shot_passes(model, *request)]
            if job.settings["arrow_states"]:
                passes += [pass_ for request in batch for pass_ in readout_passes(model, request.transcript)]
            with model.engine.holding(passes):
                embedded += embeddings_of(model, [request.transcript for request in batch if request.phi])
                append_states(mean_states(model, [request.transcript for request in batch if request.states]))
    rows = (
        vars(transcript) | {"n_tokens": transcript.length, "norm_sums": norm_sums, "n_normed": n_normed}
        for transcript, norm_sums, n_normed in embedded
    )
    write_rows(output.embeddings, rows, EMBEDDINGS, attributes(job))


def _too_long(task: Task, index: Index, chosen: Chosen) -> list[str]:
    """A message for each transcript that ends a prompt which does not fit the model's context."""
    centres = {(transcript.corpus, transcript.id): transcript for transcript in task.everyone}
    problems = {}
    for slot, demos in chosen.items():
        shown = task.transcripts(demos)
        last = shown.pop() if index.pseudo_query else centres[slot.corpus, slot.id]
        if problem := task.model.prompter.too_long(shown, last, as_demo=index.role == "sub"):
            problems[last] = problem
    return list(problems.values())


def _demo_rows(job: Job, inputs: Inputs) -> Iterator[dict[str, Any]]:
    # All have the same Δ, and the last has it for the most folds.
    learners = sorted((part for part in job.parts if isinstance(part.method, DeltaKnn)), key=lambda part: part.repeats)
    for index, avoided, repeats in job.settings["choices"]:
        for fold in outer_folds(job.study.settings, repeats):
            task = inputs.task(fold)
            prepared = Prepared(
                weights=inputs.weights(learners[-1].method, fold) if index.retrieval == "delta" else None
            )
            if avoided:
                prepared = replace(prepared, demos=choose_demos(task, avoided, prepared))
            chosen = choose_demos(task, index, prepared)
            stop_on(_too_long(task, index, chosen), most=10)
            yield from demo_rows(task, index, fold, chosen)


def index(job: Job, inputs: Inputs, output: Any) -> None:
    """Every choice of demos and sub-demos, in every fold. Each prompt is checked against the model's context."""
    write_rows(output.demos, _demo_rows(job, inputs), DEMOS, attributes(job))


def extract_vectors(job: Job, inputs: Inputs, output: Any) -> None:
    """One set of task vectors for all tasks, since a demo and its sub-demos decide a vector, and each task's μ."""
    settings = job.study.settings
    task = inputs.task()
    sources: dict[Index, set[VectorSource]] = defaultdict(set)
    for sub_index, _, repeats in job.settings["choices"]:
        for fold in outer_folds(settings, repeats):
            # With no other corpus only `predict` needs the whole support set's, and it extracts the few that it shows.
            if fold or job.settings["has_queries"]:
                sources[sub_index].update(starmap(vector_source, inputs.demos(sub_index, fold).items()))
    vectors: dict[VectorSource, Floats] = {}
    with task.model.engine.holding(vector_passes(task, set().union(*sources.values())).values()):
        for sub_index, of_index in sources.items():
            with task.counting(sub_index.model_dump_json()):
                vectors |= task_vectors(task, of_index)
    repeats = max((choice.repeats for choice in job.settings["choices"]), default=1)
    mu = [inputs.mu(fold) for fold in outer_folds(settings, repeats)]
    write_vectors(output.vectors, task, vectors, mu, attributes(job, sub_retrievals=list(sources)))
