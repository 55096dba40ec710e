# Fill in the paths, then run `da4icl check` and `da4icl run`.
# Settings that are not listed here keep their defaults.
title: {title}
model:
  name: meta-llama/Llama-3.1-8B-Instruct  # gated: accept its licence, then `hf auth login`
corpora:  # each is a folder or a table; paths are relative to this folder
  - {name: train, path: data/train}
  - {name: test, path: data/test}
support: train  # the training corpus; every other one is a test set
methods: [da4icl, icl-dcr, icl-semantic, icl-random, icl-zero, tfidf]
# gamma: 0.5  # the strength of anchoring; the default is the paper's schedule, [1.0, 0.2, 0.2, 1.0]
