# Every family of method on short review sentences. docs/results.md has the data's source and the outcome.
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: float32}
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
  - da4icl
  - icl-dcr
  - icl-zero
  - icl-semantic
  - {name: vectors-none, use: da4icl, vectors: none}
  - {name: anchoring-add, use: da4icl, anchoring: add}
  - tfidf
  # These need new passes or new training for each seed, so they get as few as two CPU cores can afford.
  - {name: vectors-shuffled, use: da4icl, vectors: shuffled, seeds: 1}
  - {use: icl-random, seeds: 2}
  - {use: icl-ensemble, members: 3, seeds: 1}
  - {use: tv-add, seeds: 1}
  - {use: tv-replace, seeds: 1}
  - {use: bert-cls, seeds: 1}
  - {use: bert-pool, seeds: 1}
  - {use: lora-cls, seeds: 1}
  - {use: lora-gen, seeds: 1, system: You write short reviews., instruction: "Write a {label} review:"}
