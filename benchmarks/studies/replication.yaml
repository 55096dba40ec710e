# An independent test of DA4ICL on three public tasks. This plan was committed before any query was scored.
# benchmarks/replication.py runs each entry below as a study. docs/results.md has the data's sources and the outcome.
#
# Primary comparisons, in AUROC, in each study:
#   1. icl-dcr against icl-random: does DCR choose better demos than chance does?
#   2. da4icl against icl-dcr: does anchoring add to that?
#   3. da4icl against vectors-none: do the task vectors matter?
# The answer to each is the unweighted mean of the five studies' differences, with a 95% interval, and a two-sided p
# under Holm's correction for three. The variance is DeLong's over the queries, which are shared where two studies have
# one task. The first comparison adds the variance of the mean over the seeds of the random demos. Each study's own
# difference is shown too. As in every study, queries that are near-copies of a support text are left out.
#
# Secondary, and not corrected: da4icl against icl-zero; each method's AUROC; its accuracy at a threshold that is
# fitted on the support set; and its median label mass.
#
# γ, the layers and all else that is not set here have the defaults, which are the paper's. Each prompt was written once
# and was not chosen from several. The templates are those of earlier trials on pilot.csv, which has no query in it.
# `queries` is how many are scored: the first ones of each class, in equal numbers.
#
# Should time run short, the last three studies first go without `calibrate`, which moves no AUROC. A study that does
# not finish is reported as not run. No study is dropped or repeated for its outcome.

level-smollm2:
  task: level
  queries: 400
  config: &level
    model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: float32}
    labels: [{name: advanced}, {name: simple}]
    corpora:
      - {name: support, path: support.csv}
      - {name: queries, path: queries.csv}
    support: support
    cleaning: none
    covariates: []
    prompt:
      system: Say whether each sentence is {positive} or {negative} English.
      demo: &demo "{text} -> {label}"
      query: &query "{text} ->"
    order: far_first
    draw: seed
    seeds: 5
    calibrate: true
    comparisons: [[icl-dcr, icl-random], [da4icl, icl-dcr], [da4icl, vectors-none]]
    methods:
      - icl-zero
      - icl-random
      - icl-semantic
      - {name: prototype, use: icl-random, retrieval: prototype}
      - icl-dcr
      - da4icl
      - &none {name: vectors-none, use: da4icl, vectors: none}
      - probe
      - tfidf

questions-smollm2:
  task: questions
  queries: 400
  config: &questions
    <<: *level
    labels: [{name: description}, {name: entity}]
    prompt:
      system: Say whether each question asks for a {positive} or an {negative}.
      demo: *demo
      query: *query

level-olmo2:
  task: level
  queries: 200
  config:
    <<: *level
    model: &olmo {name: allenai/OLMo-2-0425-1B-Instruct, dtype: float32}
    methods: &fewer [icl-zero, icl-random, icl-dcr, da4icl, *none, probe, tfidf]

questions-olmo2:
  task: questions
  queries: 200
  config:
    <<: *questions
    model: *olmo
    methods: *fewer

worry-smollm2:
  task: worry
  queries: 200
  config:
    <<: *level
    labels: [{name: anxious}, {name: calm}]
    prompt:
      system: Say whether the writer of each text is {positive} or {negative}.
      demo: *demo
      query: *query
    methods: *fewer
