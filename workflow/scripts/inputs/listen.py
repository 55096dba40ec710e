from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.inputs.listen import listen

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    facts |= listen(
        snakemake.params.corpora,
        snakemake.params.labels,
        snakemake.params.needs_labels,
        snakemake.params.recognisers,
        snakemake.output.requests,
    )
