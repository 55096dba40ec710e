# The bundled example. Its transcripts are model-written and model-labelled.
# A setting that is not here has its default; the config.yaml in da4icl's repository lists them all.
title: The bundled example, of model-written picture descriptions in English
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
corpora:
  - {name: train, path: examples/train}
  - {name: test, path: examples/test, label_file: examples/test-labels.csv}
support: train
methods: [da4icl, icl-dcr, icl-semantic, icl-zero]
