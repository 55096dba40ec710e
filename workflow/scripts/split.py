from typing import TYPE_CHECKING

from da4icl.study.job import run_script
from da4icl.study.stages.split import split

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

run_script(split, snakemake.params.node, snakemake.log[0])
