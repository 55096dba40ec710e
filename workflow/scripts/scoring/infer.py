from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.scoring.infer import infer

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake):
    infer(
        [*snakemake.input.scores, *snakemake.input.combined],
        snakemake.input.corpora,
        snakemake.params.labels,
        snakemake.params.quantity,
        snakemake.params.any_seed,
        snakemake.params.methods,
        snakemake.output.predictions,
    )
