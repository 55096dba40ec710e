from da4icl.study.job import run
from da4icl.study.stages.scoring import score

run(score, snakemake)
