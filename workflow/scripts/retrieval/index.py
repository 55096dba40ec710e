from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.retrieval.index import index
from da4icl.pipeline.storage.job_inputs import JobInputs

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake):
    inputs = JobInputs(snakemake.params.setup, **snakemake.input)
    index(
        inputs,
        snakemake.params.settings,
        snakemake.params.fold,
        snakemake.params.draws,
        snakemake.params.learner,
        snakemake.output.demos,
    )
