# An external validation: a method from another study scores your labelled people, and nothing in it is fitted here.
# Check the title, the classes and the columns, then run `da4icl check` and `da4icl run`.
# Settings that are not listed here keep their defaults.
title: {title}
corpora:
  - name: cohort
    {cohort}
support: cohort

{found}

methods:
  - name: external-model
    use: exported
    path: {export}
# The baselines and the MMSE are cross-validated in your cohort, in this many folds and repeats.
folds: {folds}
redraw_folds: true
seeds: 10
