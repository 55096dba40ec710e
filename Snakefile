# DA4ICL, from transcripts to results/. The study is the working directory, with its config.yaml.
#
#     preprocess → validate → embed → index → extract_vectors → score → infer → statistics → report → publish
#
# `split` comes in with folds, `train` with fitted methods, `tune` and `combine` with calibration, blends and γ: auto.
#
# The plan (da4icl.study.plan) gives each job a digest of all that decides its result. The job writes
# artifacts/<stage>/<digest>/ and logs/<stage>/<digest>.log, so an artifact that exists is never stale.

from snakemake.utils import min_version

from da4icl.study.workflow import Study

min_version("9.27")

# `config` holds only --configfile and --config. Study puts them over the study's config.yaml.
study = Study(config, workflow.is_main_process)


wildcard_constraints:
    digest="[0-9a-f]+",


include: "workflow/rules/inputs.smk"
include: "workflow/rules/retrieval.smk"
include: "workflow/rules/scoring.smk"
include: "workflow/rules/results.smk"


rule all:
    default_target: True
    input:
        rules.publish.output,
        study.artifacts(),


onstart:
    study.on_start()


onsuccess:
    study.on_success()


onerror:
    study.on_error()
