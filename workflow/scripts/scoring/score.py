from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.scoring.score import score
from da4icl.pipeline.storage.job_inputs import JobInputs

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    inputs = JobInputs(snakemake.params.setup, **snakemake.input)
    facts |= score(
        inputs,
        snakemake.params.methods,
        snakemake.params.draws,
        snakemake.params.shard,
        snakemake.params.layers,
        snakemake.output.scores,
    )
