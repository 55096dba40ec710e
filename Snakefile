# DA4ICL, from transcripts to results/. The study is the working directory, with its config.yaml.
#
#     preprocess → validate → gate → embed → index → extract_vectors → score → infer → report
#
# `listen` and `transcribe` come first where there are recordings. `train` comes in with fitted methods, `tune` with
# calibration, blends and γ: auto, `linear` with the methods that run no network, and `noise` with half precision.
#
# A job writes artifacts/<stage>/<words>-<key>/. The words are for people. The key is a hash of the settings and input
# that the job uses, so an artifact that exists is never stale. src/da4icl/study/keys.py lists each rule's jobs and keys.
#
# A rule names the outputs that it reads. Of the other rule's jobs it takes
#     study.every(output)      all,
#     study.shared(output)     those that work for one of the same methods,
#     study.corpora(output)    those of the corpora that it uses: the support corpus, and perhaps the others,
#     study.recordings(output) those that transcribe its corpus.
# With `only=`, it takes those for such a method. A rule that the study does not need has no jobs, and so gives no input.
# A script finds its inputs by their file names (study/inputs.py), so the names under `input` are only for the reader.

import sys
from pathlib import Path

# Snakemake puts a Snakefile's folder first on the path, where a study's own statistics.py would hide Python's.
sys.path.sort(key=lambda folder: Path(folder).resolve() == Path.cwd())

from snakemake.utils import min_version

from da4icl.methods.anchored import chooses_gamma
from da4icl.methods.delta_knn import is_delta_knn
from da4icl.methods.in_context import fits_readout
from da4icl.study import results_folder
from da4icl.study.plan import OUT_OF_DATE, Plan

min_version("9.27")

# `config` holds only --configfile and --config, which go over the study's config.yaml.
study = Plan(config, workflow)


include: "workflow/rules/inputs.smk"
include: "workflow/rules/retrieval.smk"
include: "workflow/rules/scoring.smk"
include: "workflow/rules/results.smk"


rule all:
    """results/, and every artifact behind it, since `explain` and `predict` read those."""
    default_target: True
    input:
        study.every(rules.report.output.published),
        study.every(rules.report.output.record),
        RECORDS,


rule embeddings:
    """The transcripts' embeddings, in artifacts/embed/."""
    input:
        rules.gate.output,
        study.every(rules.validate.output.record),
        study.every(rules.embed.output.record),


rule demos:
    """The demos and sub-demos, in artifacts/index/."""
    input:
        rules.gate.output,
        study.every(rules.validate.output.record),
        study.every(rules.index.output.record),


rule vectors:
    """The task vectors, in artifacts/vectors/."""
    input:
        rules.gate.output,
        study.every(rules.validate.output.record),
        study.every(rules.extract_vectors.output.record),


rule scores:
    """Every method's margins and answers, in artifacts/score/, linear/ and infer/."""
    input:
        rules.gate.output,
        study.every(rules.validate.output.record),
        study.every(rules.score.output.record),
        study.every(rules.linear.output.record),
        study.every(rules.infer.output.record),


rule tables:
    """The tables, with all else in results/."""
    input:
        rules.all.input,


onstart:
    study.on_start()


onsuccess:
    study.on_success()


onerror:
    study.on_error()
