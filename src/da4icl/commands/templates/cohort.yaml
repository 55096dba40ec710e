# One corpus, cross-validated, at a size that suits a laptop.
# Read it over, then run `da4icl check` and `da4icl run`. A setting that is not here has its default.
title: {title}
corpora:
  - name: cohort
    {cohort}
support: cohort
folds: 5  # each fifth of the people is scored from the other four

{found}

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name or a folder
prompt:
  # The model's instruction, which the report quotes. You may name your task in it.
  system: >-  {system}

methods:  # each is calibrated, as the recipe always is, so that they are compared on equal terms
  - recipe  # a probe and TF-IDF together; `da4icl predict` uses it
  - {name: probe, calibrate: true}  # a linear model on the language model's hidden states
  - {name: tfidf, calibrate: true}  # a linear model on word counts
  # - {use: da4icl, calibrate: true, order: far_first, seeds: 1}  # the paper's method; far slower, as `check` shows
reference: recipe  # the others are tested against this one
redraw_folds: true  # each seed draws its own folds, since who shares a fold can move a figure by ten points
seeds: 10  # figures are means over this many repeats of the cross-validation
