# Every setting, at its default but for the line marked NOT THE DEFAULT. As it stands this runs the bundled example,
# whose transcripts are model-written and model-labelled. A study's own config.yaml needs only what differs from the
# defaults. docs/config.md has the details.

title: null  # the study in a line: who took part, in which task and which language

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name or a folder
  revision: main                             # model.lock pins its commit on first use
  device: auto                               # or cpu, mps, cuda, cuda:1
  dtype: auto                                # or float32, bfloat16, float16
  quantize: none                             # or 8bit, 4bit, to fit a smaller card
  threads: null                              # the most CPU threads for a model job; null is all that it may use

labels:  # two or more; of two, the first is the positive class. The model sees `text`; files may use any spelling.
  - {name: AD, text: "Alzheimer's Disease", aliases: [cd, dementia, ProbableAD, PossibleAD]}
  - {name: HC, text: HEALTHY CONTROL, aliases: [cc, cn, control]}
target: label                      # or a numeric column to estimate, such as mmse
covariates: [age, sex, education]  # columns that might explain the result without the words
comparators: {}                    # existing tests, as in {mmse: 24, moca: null}; by default the MMSE, if there is one
prevalence: [0.1]                  # for predictive values, besides the cohort's own

corpora:  # a folder or a table each; paths are relative to the study's folder
  - {name: train, path: examples/train}
  - {name: test, path: examples/test, label_file: examples/test-labels.csv}
support: train  # demos come from this corpus; every other one is evaluated
folds: null     # a number cross-validates the support corpus, which may then be the only one
fold_file: null # a table of id and fold, in place of drawn folds
redraw_folds: false  # true: each seed draws its own folds

# How corpora are read. A corpus may override each of these.
cleaning: speech        # or none: each text stays as it is, and nothing is checked or measured as speech
speaker: null           # null is PAR, or else the one whose role is Participant
speaker_file: null      # a table of id and speaker, where that differs from file to file
one_speaker: false      # true says that every word in the files is the participant's
gem: cookie             # the task to keep, in files that have several; '' keeps all
encoding: auto          # of files that are not Unicode, such as cp1250; auto detects it
pauses: false           # true keeps each pause of a CHAT file or a recording as ...
drop_phrases: []        # the examiner's words, in text that does not mark speakers
columns: {}             # your names for id, text, label, participant, visit, age, sex, education, mmse or a covariate
label_from: auto        # or label_file, folder, group
ignore_labels: []       # transcripts with these labels are left out
skip_unreadable: false  # true goes on without unreadable transcripts, and lists them
audio: null             # or {model: openai/whisper-small, language: en, channel: null, segments: null}: reads recordings

word_lists: {}       # words to count in each transcript, such as {deictics: [here, over there]}
content_units: null  # what a full description mentions: cookie-theft, or such as {ball: [ball, dance]}

prompt:  # {positive} and {negative} stand for the texts of two labels, and {labels} lists any number
  # system: ...  # the instruction. By default it names the Cookie Theft picture for AD and HC, and else no task.
  demo: "Here is the example: ##Text:<{text}> ##Answer: The condition of this description is -> {label}"
  query: >-
    Now you should analyze the testing subject's description: ##Text:<{text}>
    ##Answer: I think The condition of this description will be ->
  chat_template: auto        # none gives plain text even where the model has a template
  answer_turn: assistant     # or user, where a model is far less likely to write a label
max_transcript_tokens: null  # cuts each transcript to this length

methods:  # a name from docs/method.md, or a variant such as {name: gentle, use: da4icl, gamma: 0.5}
  - recipe  # NOT THE DEFAULT, which is the four below
  - da4icl
  - icl-dcr
  - icl-semantic
  - icl-zero
  # - icl-random  # draws a prompt for each seed, so it costs more than all those above together
reference: null  # the method that the others are tested against; null is icl-dcr, or else the first
comparisons: []  # the primary ones, such as [[da4icl, icl-dcr]]; with none, each method against the reference

# Defaults for the methods. A method may override each of these.
gamma: [1.0, 0.2, 0.2, 1.0]  # a number, equal bands of depth, one a block, or auto: chosen on the support set
gamma_candidates: [0, 0.2, 0.5, [1.0, 0.2, 0.2, 1.0]]  # for auto; 0 is always tried
blocks: all                  # those that are anchored, such as 0-7, first 8, last 8 or [0-3, 12]
calibrate: false             # true fits a threshold and a probability on the support set; a blend always does
min_sensitivity: null        # such as 0.9: calibrates, with the highest threshold that reaches it in training
anchoring: project           # or add, replace, my_file.py:function
vectors: own                 # or, as controls, shuffled, none
mu: support                  # or prompt
sub_exclude: self            # or main
pairs: 4                     # for random and semantic retrieval; DCR always gives four
order: listed                # or far_first, which is faster, or shuffled
draw: query                  # or seed: all queries share a seed's random demos, which is faster
decode: margin               # or generate
readout: labels              # or states: a regression on the model's states, which is not the paper's
temperature: 0.1             # 0 takes the margin's sign
seeds: 10                    # seeds 0 to 9

shards: 1  # jobs to split the queries or recordings over, to use several GPUs of a cluster

report:
  transcripts: false  # true puts the transcripts' text in people.html
  details: true       # false leaves out people.html, and the single words in report.html
  published: false    # true puts the paper's figures beside yours
  layers: false       # true writes layers.csv: what anchoring does at each block
