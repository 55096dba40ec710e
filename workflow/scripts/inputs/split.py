from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.inputs.split import split

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake):
    split(
        snakemake.input.support[0],
        snakemake.params.labels,
        snakemake.params.quantity,
        snakemake.params.n_folds,
        snakemake.params.fold_file,
        snakemake.params.draws,
        snakemake.output.folds,
    )
