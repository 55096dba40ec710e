# The recipe of `init --cohort` on real dementia speech, in three classes. docs/results.md has the data's source.
# Add `--config 'ignore_labels=[MCI]'` for AD against controls, or `--config target=mmse` for the MMSE.
corpora:
  - {name: cinderella, path: data/dnlt-bp/Cinderella, label_file: data/dnlt-bp/cinderella.csv}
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
