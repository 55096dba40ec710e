# DA4ICL and its baselines, on a task of plain text classification.
# Check the classes and the prompt, then run `da4icl check` and `da4icl run`.
# Settings that are not listed here keep their defaults.
title: {title}
{found}

model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct  # a name on the Hugging Face Hub, or a folder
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
  - tfidf  # a regression on word counts, with no language model
seeds: 5  # the number of repeats

# Most studies can leave the rest as it is.
cleaning: none  # the texts stay as they are
covariates: []
order: far_first  # this setting and the next let prompts share longer prefixes, which is faster
draw: seed
