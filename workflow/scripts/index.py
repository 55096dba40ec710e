from da4icl.study.job import run
from da4icl.study.stages.retrieval import index

run(index, snakemake)
