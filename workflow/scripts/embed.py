from da4icl.study.job import run
from da4icl.study.stages.retrieval import embed

run(embed, snakemake)
