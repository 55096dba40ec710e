# A cross-validated study of one cohort, for a laptop. Settings that are not listed here keep their defaults.
# Check the title, the classes and the columns, then run `da4icl check` and `da4icl run`.
title: {title}
corpora:
  - name: cohort
    {cohort}
{found}

# Most studies can leave the rest as it is.
support: cohort  # the corpus that the methods learn from
folds: 5  # each fifth of the people is scored by methods that learned from the other four fifths
seeds: 10  # the cross-validation is repeated this many times, and the results are averaged
redraw_folds: true  # each repeat has new folds

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct  # a name on the Hugging Face Hub, or a folder
prompt:
  # The model's instruction, which the report quotes. You may name your task in it.
  system: >-  {system}

methods:  # with `calibrate`, a method learns its threshold and probabilities, as the recipe always does
  - recipe  # a blend of a probe and word counts; the report is about this one, and `da4icl predict` uses it
  - {name: probe, calibrate: true}  # a regression on the language model's hidden states
  - {name: tfidf, calibrate: true}  # a regression on word counts
  # - {use: da4icl, calibrate: true, order: far_first, seeds: 1}  # the paper's method, which is much slower
reference: recipe  # the other methods are compared with this one
