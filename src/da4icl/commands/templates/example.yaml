# The bundled example. Its transcripts are model-written and model-labelled.
# Settings that are not listed here keep their defaults.
title: The bundled example, of model-written picture descriptions in English
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
corpora:
  - {name: train, path: examples/train}
  - {name: test, path: examples/test, label_file: examples/test-labels.csv}
support: train
methods: [da4icl, icl-dcr, icl-semantic, icl-zero]
# gamma: 0.5  # the strength of anchoring; the default is the paper's schedule, [1.0, 0.2, 0.2, 1.0]
