from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.inputs.migrate import migrate

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    facts |= migrate(snakemake.params.earlier)
