# Do demos and anchoring help, by the label logits or by the hidden states?
# docs/results.md has the data's source.
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct}
labels:
  - {name: AD, text: "Alzheimer's Disease", aliases: [ADs]}
  - {name: HC, text: HEALTHY CONTROL, aliases: [Control, Controls]}
ignore_labels: [MCI, MCIs]
corpora:
  - {name: cinderella, path: data/dnlt-bp/Cinderella, label_file: data/dnlt-bp/cinderella.csv}
columns: {id: Samples, label: Group, mmse: MEEM}
folds: 2
prompt:
  system: >-
    You are a clinician with long experience in dementia care. You will read what a person said, in Brazilian
    Portuguese, when asked to tell the story of Cinderella from a book of pictures. Decide whether the story as told
    points to {negative} or to {positive}. Begin your answer with exactly {negative} or {positive}.
max_transcript_tokens: 110
order: far_first
seeds: 1
methods:
  - da4icl
  - icl-dcr
  - icl-zero
  - {name: da4icl-shuffled, use: da4icl, vectors: shuffled}
  - {name: da4icl-none, use: da4icl, vectors: none}
  - {name: da4icl-states, use: da4icl, readout: states}
  - {name: icl-dcr-states, use: icl-dcr, readout: states}
  - {name: icl-zero-states, use: icl-zero, readout: states}
  - {name: da4icl-shuffled-states, use: da4icl, vectors: shuffled, readout: states}
  - {name: da4icl-none-states, use: da4icl, vectors: none, readout: states}
  - tfidf
report: {layers: true}
