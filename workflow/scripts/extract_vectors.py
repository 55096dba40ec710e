from typing import TYPE_CHECKING

from da4icl.study.job import run_script
from da4icl.study.stages.extract_vectors import extract_vectors

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

run_script(extract_vectors, snakemake.params.node, snakemake.log[0])
