# DA4ICL, from transcripts to results/. The study is the working directory, with its config.yaml.
#
#     preprocess → validate → embed → index → extract_vectors → score → infer → statistics → report → publish
#
# `listen` and `transcribe` come first where there are recordings. `split` comes in with folds, `train` with fitted
# methods, `tune` and `combine` with calibration, blends and γ: auto.
#
# A job writes artifacts/<stage>/<words>-<key>/. The words are for people. The key is a hash of all that decides the
# result, so an artifact that exists is never stale. The rules say what feeds what; the plan (da4icl.pipeline.plan) says
# which jobs there are, and `study.reads(rules.x.output.y)` is that output of the planned jobs of x that this one needs.
# Where a rule and the plan disagree on what a job reads, planning stops with an error.

from da4icl.pipeline.startup import put_study_last

put_study_last()

from snakemake.utils import min_version

from da4icl.pipeline.storage import results_folder as publishing
from da4icl.pipeline.workflow import GATE, Study

min_version("9.27")

# `config` holds only --configfile and --config. Study puts them over the study's config.yaml.
study = Study(config, workflow)


include: "workflow/rules/inputs.smk"
include: "workflow/rules/retrieval.smk"
include: "workflow/rules/scoring.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/doctor.smk"


study.spare_gpus()


rule all:
    """results/, and every artifact behind it, since `explain` and `predict` read those."""
    default_target: True
    input:
        rules.publish.output,
        study.records,


onstart:
    study.on_start()


onsuccess:
    study.on_success()


onerror:
    study.on_error()
