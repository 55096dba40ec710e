# The options for small models, on review sentences. docs/results.md has the data's source and the outcome.
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: float32}
labels: [{name: positive}, {name: negative}]
corpora:
  - {name: support, path: data/sentiment/support.csv}
  - {name: queries, path: data/sentiment/queries.csv}
support: support
prompt:
  answer_turn: user
  system: Decide whether each review is {positive} or {negative}. Answer with exactly one of these two words.
  demo: "Review: {text} -> {label}"
  query: "Review: {text} ->"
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
