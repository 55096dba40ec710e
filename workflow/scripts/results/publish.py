from typing import TYPE_CHECKING

from da4icl.pipeline.job import script
from da4icl.pipeline.stages.results.publish import publish

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with script(snakemake.log[0], "publish"):
    publish(snakemake.input.report[0])
