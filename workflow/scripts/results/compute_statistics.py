from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.results.statistics import statistics
from da4icl.pipeline.storage.job_inputs import JobInputs

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake):
    statistics(
        JobInputs(
            snakemake.params.setup,
            support=snakemake.input.support,
            queries=snakemake.input.queries,
            folds=snakemake.input.folds,
        ),
        snakemake.input.predictions,
        snakemake.input.overlap,
        snakemake.params.analysis,
        dict(snakemake.output),
    )
