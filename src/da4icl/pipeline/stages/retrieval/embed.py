"""One zero-shot pass a transcript, for all corpora: φ, the norms that μ is made of, and token-averaged states."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from da4icl.engine.progress import between, shares
from da4icl.methods.prompting import embedding
from da4icl.pipeline.storage import schemas, state_files
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.facts import Facts
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.retrieval import Transcript

AT_ONCE = 256  # transcripts whose states, at every block, are in memory together


class _Request(NamedTuple):
    """What is read from one transcript's pass."""

    transcript: Transcript
    phi: bool
    states: bool


def _requests(inputs: JobInputs, support_phi: bool, query_phi: bool, with_states: bool) -> list[_Request]:
    task = inputs.task()
    requests = []
    for transcript in inputs.transcripts(inputs.support, labelled=False):
        # Without folds, a support transcript that has no label is neither fitted nor scored.
        is_used = transcript.id in task.by_id or bool(inputs.folds)
        requests.append(_Request(transcript, support_phi, with_states and is_used))
    requests += [_Request(query, query_phi, with_states) for query in task.queries]
    return [request for request in requests if request.phi or request.states]


def embed(
    inputs: JobInputs,
    support_phi: bool,
    query_phi: bool,
    with_states: bool,
    layers: bool,
    arrow_states: bool,
    embeddings_file: StrPath,
    states_file: StrPath,
) -> Facts:
    """Writes only what some method needs, so that the memo of an earlier run is enough.

    `layers` and `arrow_states` are left in the memo, for the methods whose prompts have no demos.
    """
    model = replace(inputs.task().model, reads_layers=layers)
    requests = _requests(inputs, support_phi, query_phi, with_states)
    runs = [requests[first : first + AT_ONCE] for first in range(0, len(requests), AT_ONCE)]
    averaged = [request.transcript for request in requests if request.states]
    embedded = []
    with state_files.writing_states(states_file, averaged, model.prompter.card) as append_states:
        for run, span in shares(runs, list(map(len, runs))):
            passes = [pass_ for request in run for pass_ in embedding.zero_shot_passes(model, *request)]
            if arrow_states:
                passes += [pass_ for request in run for pass_ in embedding.readout_passes(model, request.transcript)]
            with between(*span), model.engine.holding(passes):
                embedded += embedding.embed(model, [request.transcript for request in run if request.phi])
                append_states(embedding.mean_states(model, [request.transcript for request in run if request.states]))
    rows = (
        vars(transcript) | {"n_tokens": transcript.length, "norm_sums": norm_sums, "n_normed": n_normed}
        for transcript, norm_sums, n_normed in embedded
    )
    schemas.write_rows(embeddings_file, rows, schemas.EMBEDDINGS)
    return inputs.spent(Path(embeddings_file).parent)
