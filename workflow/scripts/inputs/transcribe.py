from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.inputs.transcribe import transcribe

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    facts |= transcribe(
        snakemake.input.requests[0],
        snakemake.params.setup,
        snakemake.params.corpora,
        snakemake.params.shard,
        snakemake.output.heard,
    )
