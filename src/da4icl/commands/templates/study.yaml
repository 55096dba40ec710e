# Fill in the paths, then run `da4icl check` and `da4icl run`.
# A setting that is not here has its default; the config.yaml in da4icl's repository lists them all.
title: {title}
model:
  name: meta-llama/Llama-3.1-8B-Instruct  # gated: accept its licence, then `hf auth login`
corpora:  # a folder or a table each, relative to this folder
  - {name: train, path: data/train}
  - {name: test, path: data/test}
support: train  # demos come from this corpus; every other one is evaluated
methods: [da4icl, icl-dcr, icl-semantic, icl-random, icl-zero, tfidf]
