"""The demos' task vectors, and μ."""

from da4icl.methods import vectors
from da4icl.methods.embedding import Embedded, mean_norms
from da4icl.study import store
from da4icl.study.job import Job


def extract_vectors(job: Job) -> None:
    task, rows = job.task(), store.read_embeddings(job.parent("embeddings"))
    mu = mean_norms([Embedded(t, rows[t.corpus, t.id].norm_sums, rows[t.corpus, t.id].n_normed) for t in task.support])
    extracted = vectors.extract_vectors(task, job.index("sub"), mu)
    with job.writing() as path:
        store.write_vectors(path, extracted, task.model.prompter.card.width)
