from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.scoring.combine import combine
from da4icl.pipeline.storage.job_inputs import JobInputs

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    inputs = JobInputs(snakemake.params.setup, support=snakemake.input.support, folds=snakemake.input.folds)
    facts |= combine(
        inputs, snakemake.input.scores, snakemake.input.held_out, snakemake.params.methods, snakemake.output.scores
    )
