from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.scoring.tune import tune
from da4icl.pipeline.storage.job_inputs import JobInputs

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    inputs = JobInputs(snakemake.params.setup, **snakemake.input)
    facts |= tune(
        inputs, snakemake.params.methods, snakemake.params.draws, snakemake.output.held_out, snakemake.output.choices
    )
