seeds: 1
methods:
  - icl-dcr
  - {name: turned, use: da4icl, anchoring: "examples/own_edit.py:turn"}
  - {name: shared-words, use: icl-random, retrieval: "examples/own_retrieval.py:shared_words"}
  - {name: nearest, use: "examples/own_method.py:Nearest", sweep: {neighbours: [1, 3]}}
  - {name: batch-calibrated, use: "examples/own_score.py:BatchCalibrated"}
