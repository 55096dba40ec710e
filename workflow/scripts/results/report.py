from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.results.report import report

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake):
    report(
        snakemake.input.tables,
        snakemake.input.overlap[0],
        snakemake.input.records,
        snakemake.params.settings,
        snakemake.params.pins,
        snakemake.params.parts,
        snakemake.params.scores,
        snakemake.output.page,
    )
