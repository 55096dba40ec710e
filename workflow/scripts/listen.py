from da4icl.study.job import run
from da4icl.study.stages.inputs import listen

run(listen, snakemake)
