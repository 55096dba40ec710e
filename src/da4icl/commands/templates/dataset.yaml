# DA4ICL and its baselines, on a task of plain text classification.
# Read it over, then run `da4icl check` and `da4icl run`. A setting that is not here has its default.
title: {title}
{found}
cleaning: none  # the texts stay as they are
covariates: []

model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct  # a hub name or a folder
prompt:
  system: "Classify each text as {labels}."  # you may name your task here
  demo: "{text} -> {label}"
  query: "{text} ->"

methods:
  - da4icl
  - {name: da4icl-calibrated, use: da4icl, calibrate: true}  # with a threshold that is fitted on the training texts
  - icl-dcr  # the same demos, without anchoring
  - icl-semantic
  - icl-random
  - icl-zero
  - tfidf  # a linear model on word counts, with no language model
order: far_first  # these two let prompts share longer prefixes, which is faster
draw: seed
seeds: 5
