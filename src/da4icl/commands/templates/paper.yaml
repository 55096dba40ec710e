# The study of the DA4ICL paper. Fill in the four paths, then run `da4icl check` and `da4icl run`.
# Keep the corpora's names: the published figures are matched to them.
title: {title}
corpora:
  - {name: train, path: data/ADReSS/train}
  - {name: test, path: data/ADReSS/test}  # put the labels' file in this folder, or name it as label_file
  - {name: lu, path: data/Lu, label_from: folder}
  - {name: pitt, path: data/Pitt, label_from: folder}  # as in the paper, whatever a file's @ID group says
support: train

model:
  name: meta-llama/Llama-3.1-8B-Instruct  # gated: accept its licence, then `hf auth login`

# These settings are our readings of what the paper leaves open. The manual's page on the method explains them.
order: listed
# The paper does not say whether random demos are drawn for each query. With `seed`, all queries in a repeat share them,
# which takes fewer tokens and gives more spread between repeats. The other reading is `query`.
draw: seed
max_transcript_tokens: 512
decode: generate
sub_exclude: self
seeds: 10

reference: icl-dcr
report: {published: true}

methods:
  - da4icl
  - icl-dcr
  # Tables 1 and 14
  - {use: icl-random, sweep: {pairs: [0, 1, 2, 3, 4]}}
  - {use: icl-semantic, sweep: {pairs: [1, 2, 3, 4]}}
  - {use: icl-ensemble, sweep: {pairs: [0, 1, 2, 3, 4]}}
  - {use: tv-add, sweep: {retrieval: [random, semantic], pairs: [1, 2, 3, 4]}}
  - {use: tv-replace, sweep: {retrieval: [random, semantic], pairs: [1, 2, 3, 4]}}
  # Figure 4
  - {use: icl-ensemble, sweep: {retrieval: [dcr]}}
  - {use: tv-add, sweep: {retrieval: [dcr]}}
  - {use: tv-replace, sweep: {retrieval: [dcr]}}
  # Table 6 and Figure 5
  - {use: da4icl, sweep: {retrieval: [random, semantic], sub_retrieval: [random, semantic, dcr]}}
  - {use: da4icl, sweep: {sub_retrieval: [random, semantic]}}
  # Table 2
  - {use: da4icl, sweep: {anchoring: [add, replace]}}
  # Table 8. spz is our reconstruction; its authors' predictions could come in with `use: imported`.
  - {use: bert-cls, encoder: google-bert/bert-base-uncased}
  - {use: bert-pool, encoder: google-bert/bert-base-uncased}
  - {use: spz, encoder: google-bert/bert-base-uncased}
  - lora-cls
  - lora-gen
  # Not in the paper: does it matter which vector a demo gets, or how large γ is, and is an LLM needed at all?
  - {use: da4icl, sweep: {vectors: [shuffled, none]}}
  - {use: da4icl, sweep: {gamma: [0, 0.2, 0.5, 1]}}
  - tfidf
