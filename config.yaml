# This file runs the bundled example, whose transcripts are model-written and model-labelled. It lists every top-level
# setting, and only the line marked NOT THE DEFAULT differs from the defaults. Your own study needs only what you
# change. docs/reference.md describes each setting, and those of single methods.

# ---- The settings that most studies change

title: null  # one line: who took part, in which task and in which language

corpora:  # each is a folder or a table; paths are relative to the study's folder
  - {name: train, path: examples/train}
  - {name: test, path: examples/test, label_file: examples/test-labels.csv}
support: train  # the training corpus; every other one is a test set
folds: null     # the number of cross-validation folds; with folds, no test corpus is needed

methods:  # a name, or a variant such as {name: gentle, use: da4icl, gamma: 0.5}
  - recipe  # NOT THE DEFAULT; a blend of a probe and TF-IDF, which suits small models
  - da4icl
  - icl-dcr       # the same demos, without anchoring
  - icl-semantic  # the most similar demos
  - icl-zero      # no demos
  # - icl-random  # new demos in each repeat, so it costs more than all those above together
gamma: [1.0, 0.2, 0.2, 1.0]  # the strength of anchoring: a number, a list for equal bands of layers, or auto
seeds: 10                    # the number of repeats

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct  # a name on the Hugging Face Hub, or a folder
  revision: main                             # model.lock records the commit on first use
  device: auto                               # or cpu, mps, cuda, cuda:1
  dtype: auto                                # or float32, bfloat16, float16
  quantize: none                             # or 8bit, 4bit, to fit a smaller GPU
  threads: null                              # the most CPU threads for a model job; null uses all cores

# ---- What is predicted, and what it is compared with

labels:  # with two classes, the first is the positive one. `text` is the class's name in the prompt.
  - {name: AD, text: "Alzheimer's Disease", aliases: [cd, dementia, ProbableAD, PossibleAD]}
  - {name: HC, text: HEALTHY CONTROL, aliases: [cc, cn, control]}
target: label                      # or a numeric column to estimate, such as mmse
covariates: [age, sex, education]  # columns that might explain the result without the words
comparators: {}                    # existing tests, as in {mmse: 24, moca: null}; by default the MMSE, if there is one
prevalence: [0.1]                  # for predictive values, besides the cohort's own
reference: null                    # what other methods are compared with; null means icl-dcr if listed, or the first
comparisons: []                    # the primary comparisons, such as [[da4icl, icl-dcr]]
fold_file: null                    # a table of id and fold that fixes the folds
redraw_folds: false                # true gives each repeat new folds

# ---- How the corpora are read. An entry under `corpora` may override each of these.

cleaning: speech        # none leaves each text as it is, and skips the checks and measures of speech
speaker: null           # the participant's code; null means PAR, or the speaker whose role is Participant
speaker_file: null      # a table of id and speaker, if the code differs from file to file
one_speaker: false      # true states that only the participant speaks
gem: cookie             # the task to keep, in files that have several; '' keeps all
encoding: auto          # for files that are not Unicode, such as cp1250
pauses: false           # true keeps each pause of a CHAT file or a recording as "..."
drop_phrases: []        # phrases to remove, such as the examiner's
columns: {}             # your names for id, text, label, participant, visit, age, sex, education, mmse or a covariate
label_from: auto        # or label_file, folder, group
ignore_labels: []       # transcripts with these labels are left out
skip_unreadable: false  # true continues without unreadable transcripts, and lists them
audio: null             # {model: openai/whisper-small, language: en} transcribes recordings

# ---- The prompt

prompt:  # {positive} and {negative} stand for the texts of two labels, and {labels} lists any number of them
  # system: ...  # the instruction. The default names the Cookie Theft picture for AD and HC, and otherwise no task.
  demo: "Here is the example: ##Text:<{text}> ##Answer: The condition of this description is -> {label}"
  query: >-
    Now you should analyze the testing subject's description: ##Text:<{text}>
    ##Answer: I think The condition of this description will be ->
  chat_template: auto        # none gives plain text even if the model has a chat template
  answer_turn: assistant     # or user, which makes the model less likely to write a label
max_transcript_tokens: null  # cuts each transcript to this length

# ---- Further defaults for the methods. An entry under `methods` may override each of these, and gamma and seeds.

calibrate: false       # true fits a threshold and a probability in the training set; blends are always calibrated
min_sensitivity: null  # such as 0.9: takes the highest threshold that reaches it in the training set
pairs: 4               # demos of each class; DCR always gives four
order: listed          # or far_first, which is faster, or shuffled
draw: query            # or seed: all queries share a repeat's random demos, which is faster
decode: margin         # or generate, which samples text as the paper does
readout: labels        # or states: a regression on the hidden states, which is not in the paper
temperature: 0.1       # 0 takes the margin's sign
blocks: all            # the layers that are anchored, such as 0-7, first 8, last 8 or [0-3, 12]
anchoring: project     # or add, replace, my_file.py:function
vectors: own           # or the controls shuffled and none
mu: support            # or prompt: takes the hidden states' mean norm over each prompt, not the training set
sub_exclude: self      # or main: keeps the query's other demos out of each demo's sub-demos
gamma_candidates: [0, 0.2, 0.5, [1.0, 0.2, 0.2, 1.0]]  # for gamma: auto

# ---- The report, and clusters

word_lists: {}       # words to count in each transcript, such as {deictics: [here, over there]}
content_units: null  # what a full description mentions: cookie-theft, or such as {ball: [ball, dance]}
report:
  transcripts: false  # true puts the transcripts' text in people.html
  details: true       # false leaves out people.html, and the single words in report.html
  published: false    # true shows the paper's figures beside yours
  layers: false       # true writes layers.csv, which shows what anchoring does at each layer
shards: 1  # splits scoring and transcription into this many jobs, to use several GPUs
