# AD against controls: Cinderella in folds, and then Dog as a second site. docs/results.md has the data's source.
corpora:
  - {name: cinderella, path: data/dnlt-bp/Cinderella, label_file: data/dnlt-bp/cinderella.csv}
  - {name: dog, path: data/dnlt-bp/Dog, label_file: data/dnlt-bp/dog.csv, columns: {id: Sample, label: Group}}
support: cinderella
ignore_labels: [MCI]
columns: {id: Samples, label: Group, mmse: MEEM}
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
