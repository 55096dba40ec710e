from da4icl.study.job import run
from da4icl.study.stages.results import report

run(report, snakemake)
