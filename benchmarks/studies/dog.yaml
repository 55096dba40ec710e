# The recipe of `init --cohort`, where the patients had far less schooling. docs/results.md has the data's source.
corpora:
  - {name: dog, path: data/dnlt-bp/Dog, label_file: data/dnlt-bp/dog.csv}
columns: {id: Sample, label: Group}
ignore_labels: [MCI]
labels:
  - {name: AD, text: "Alzheimer's Disease", aliases: [ADs]}
  - {name: MCI, text: Mild Cognitive Impairment, aliases: [MCIs]}
  - {name: HC, text: HEALTHY CONTROL, aliases: [Control, Controls]}
folds: 5
redraw_folds: true
prompt:
  system: >-
    You will read what someone said or wrote. Decide whether it points to {labels}. Begin your answer with exactly {labels}.
methods: [recipe, probe, tfidf]
calibrate: true
reference: recipe
comparisons: [[recipe, probe], [recipe, tfidf], [recipe, covariates]]
seeds: 10
