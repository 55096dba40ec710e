from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.retrieval.embed import embed
from da4icl.pipeline.storage.job_inputs import JobInputs

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    inputs = JobInputs(snakemake.params.setup, **snakemake.input)
    facts |= embed(
        inputs,
        snakemake.params.support_phi,
        snakemake.params.query_phi,
        snakemake.params.with_states,
        snakemake.params.layers,
        snakemake.params.arrow_states,
        snakemake.output.embeddings,
        snakemake.output.states,
    )
