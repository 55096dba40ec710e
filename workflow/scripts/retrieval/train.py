from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.retrieval.train import train
from da4icl.pipeline.storage.job_inputs import JobInputs

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    inputs = JobInputs(snakemake.params.setup, **snakemake.input)
    facts |= train(
        inputs, snakemake.params.method, snakemake.params.draws, snakemake.params.has_whole, snakemake.output.record
    )
