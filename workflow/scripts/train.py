from da4icl.study.job import run
from da4icl.study.stages.scoring import train

run(train, snakemake)
