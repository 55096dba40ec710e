# Picture descriptions by native and non-native speakers. docs/results.md has the data's source and the outcome.
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: float32}
labels: [{name: nonnative, text: non-native}, {name: native}]
corpora:
  - {name: support, path: data/sails/short-support.csv}
  - {name: queries, path: data/sails/short-queries.csv}
support: support
prompt:
  answer_turn: user
  system: >-
    Each text describes the same pictures. Decide whether its writer is a {positive} or a {negative} speaker of English.
    Answer with exactly one of these two words.
  demo: "Text: {text} Writer -> {label}"
  query: "Text: {text} Writer ->"
methods:
  - da4icl
  - icl-dcr
  - icl-zero
  - {name: vectors-none, use: da4icl, vectors: none}
  - {name: vectors-shuffled, use: da4icl, vectors: shuffled, seeds: 1}
  - tfidf
