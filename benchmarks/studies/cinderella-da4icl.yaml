# DA4ICL on real dementia speech, with a model that a CPU can still run. docs/results.md has the data's source.
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: bfloat16}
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
max_transcript_tokens: 160
order: far_first
seeds: 1
methods: [da4icl, icl-dcr, icl-zero, probe, tfidf]
