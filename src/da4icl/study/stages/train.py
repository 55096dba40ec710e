"""What a method fits to the support set, which is all that it sees: weights for all its seeds, a probe, or Δ."""

from da4icl.methods.preparing import module_of
from da4icl.study.job import Job


def train(job: Job) -> None:
    method = job.method()
    module_of(method).train(job.task(), method, job.folder)
