# The options for small models, on long picture descriptions. docs/results.md has the data's source and the outcome.
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: float32}
labels: [{name: nonnative, text: non-native}, {name: native}]
corpora:
  - {name: support, path: data/sails/long-support.csv}
  - {name: queries, path: data/sails/long-queries.csv}
support: support
prompt:
  answer_turn: user
  system: >-
    Each text describes the same pictures. Decide whether its writer is a {positive} or a {negative} speaker of English.
    Answer with exactly one of these two words.
  demo: "Text: {text} Writer -> {label}"
  query: "Text: {text} Writer ->"
methods:
  - {use: blend, of: [probe, tfidf]}
  - probe
  - tfidf
  - da4icl
  - {name: calibrated, use: da4icl, calibrate: true}
  - {name: auto, use: da4icl, gamma: auto}
  - {name: auto-calibrated, use: da4icl, gamma: auto, calibrate: true}
  - delta-knn
  - {name: delta-calibrated, use: delta-knn, calibrate: true}
  - {name: blend-360M, use: blend, of: [probe, tfidf], model: HuggingFaceTB/SmolLM2-360M-Instruct}
  - {name: probe-360M, use: probe, model: HuggingFaceTB/SmolLM2-360M-Instruct}
reference: tfidf
