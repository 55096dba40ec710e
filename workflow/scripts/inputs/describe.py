from typing import TYPE_CHECKING

from da4icl.pipeline.job import job
from da4icl.pipeline.stages.inputs.describe import describe

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake):
    describe(
        snakemake.params.model,
        snakemake.params.chat_template,
        snakemake.params.answer_turn,
        snakemake.output.card,
        snakemake.output.tokenizer,
    )
