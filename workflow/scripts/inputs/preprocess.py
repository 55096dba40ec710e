from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.inputs.preprocess import preprocess

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    facts |= preprocess(
        snakemake.input.heard,
        snakemake.params.corpus,
        snakemake.params.labels,
        snakemake.params.needs_labels,
        snakemake.params.contents,
        snakemake.output.transcripts,
    )
