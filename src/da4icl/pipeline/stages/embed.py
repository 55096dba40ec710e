"""One zero-shot pass a transcript, for all corpora: φ, the norms that μ is made of, and token-averaged states."""

from pathlib import Path

from da4icl.engine.progress import between, shares
from da4icl.methods.prompting import embedding
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Facts, StrPath
from da4icl.pipeline.storage.job_inputs import JobInputs

AT_ONCE = 256  # transcripts whose states, at every block, are in memory together


def embed(
    data: JobInputs, support_phi: bool, query_phi: bool, with_states: bool, embeddings: StrPath, states: StrPath
) -> Facts:
    """It reads only what some method needs, so that the memo of an earlier run is enough."""
    task, model = data.task(), data.task().model
    support = data.transcripts(data.support, labelled=False)
    # Without folds, a support transcript that has no label is neither fitted nor scored.
    wanted = [(t, support_phi, with_states and (t.id in task.by_id or bool(data.folds))) for t in support]
    wanted = [each for each in (*wanted, *((t, query_phi, with_states) for t in task.queries)) if any(each[1:])]
    runs = [wanted[first : first + AT_ONCE] for first in range(0, len(wanted), AT_ONCE)]
    averaged, embedded = [t for t, _, has_states in wanted if has_states], []
    with schemas.writing_states(states, averaged, model.prompter.card) as append:
        for run, span in shares(runs, list(map(len, runs))):
            passes = (each for asked in run for each in embedding.zero_shot_passes(model, *asked))
            with between(*span), model.engine.holding(passes):
                embedded += embedding.embed(model, [t for t, phi, _ in run if phi])
                append(embedding.mean_states(model, [t for t, _, has_states in run if has_states]))
    rows = (
        vars(transcript) | {"n_tokens": transcript.length, "norm_sums": norm_sums, "n_normed": n_normed}
        for transcript, norm_sums, n_normed in embedded
    )
    schemas.write_rows(embeddings, rows, schemas.EMBEDDINGS)
    return data.spent(Path(embeddings).parent)
