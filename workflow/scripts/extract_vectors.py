from da4icl.study.job import run
from da4icl.study.stages.retrieval import extract_vectors

run(extract_vectors, snakemake)
