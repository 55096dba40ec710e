from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.inputs.validate import validate

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as facts:
    facts |= validate(
        [*snakemake.input.support, *snakemake.input.queries],
        snakemake.input.folds,
        snakemake.input.card,
        snakemake.input.tokenizer,
        snakemake.params.settings,
        snakemake.params.models,
        snakemake.params.warnings,
        snakemake.output.overlap,
    )
