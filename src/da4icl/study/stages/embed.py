"""φ for each transcript of a corpus, and the norms that μ is made of."""

from da4icl.methods import embedding
from da4icl.study import store
from da4icl.study.job import Job


def embed(job: Job) -> None:
    embedded = embedding.embed(job.task().model, store.read_transcripts(job.parent("corpus"), labelled=False))
    rows = (
        vars(transcript) | {"n_tokens": transcript.length, "norm_sums": norm_sums, "n_normed": n_normed}
        for transcript, norm_sums, n_normed in embedded
    )
    with job.writing() as path:
        store.write_rows(path, rows, store.EMBEDDINGS)
