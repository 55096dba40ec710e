rule embed:
    """Runs each transcript's zero-shot prompt, for its embedding φ and the hidden states that a probe reads."""
    input:
        ancient(GATE),
        transcripts=study.corpora(rules.preprocess.output.transcripts),
    output:
        embeddings="artifacts/embed/{model}-{key}/embeddings.parquet",
        states="artifacts/embed/{model}-{key}/states.h5",
        record="artifacts/embed/{model}-{key}/node.json",
    log:
        "logs/embed/{model}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("embed"),
    params:
        job=study.job,
    script:
        "../scripts/embed.py"


rule train:
    """Fits one method's weights, readout or Δ to the training set, for all repeats and folds."""
    input:
        ancient(GATE),
        transcripts=study.corpora(rules.preprocess.output.transcripts),
        embeddings=study.shared(rules.embed.output.embeddings),
        states=study.shared(rules.embed.output.states),
    output:
        record="artifacts/train/{model}_{methods}-{key}/node.json",
    log:
        "logs/train/{model}_{methods}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("train"),
    params:
        job=study.job,
    script:
        "../scripts/train.py"


rule index:
    """Chooses each query's demos and each demo's sub-demos, for every retrieval and fold (Eq. 3)."""
    input:
        ancient(GATE),
        transcripts=study.corpora(rules.preprocess.output.transcripts),
        embeddings=study.shared(rules.embed.output.embeddings),
        delta=study.shared(rules.train.output.record, only=is_delta_knn),
    output:
        demos="artifacts/index/{model}-{key}/demos.parquet",
        record="artifacts/index/{model}-{key}/node.json",
    log:
        "logs/index/{model}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        job=study.job,
    script:
        "../scripts/index.py"


rule extract_vectors:
    """Extracts the task vectors at every layer (Eq. 5 and 6), and μ. They do not depend on γ."""
    input:
        ancient(GATE),
        transcripts=study.corpora(rules.preprocess.output.transcripts),
        embeddings=study.shared(rules.embed.output.embeddings),
        sub_demos=study.shared(rules.index.output.demos),
    output:
        vectors="artifacts/vectors/{model}-{key}/vectors.h5",
        record="artifacts/vectors/{model}-{key}/node.json",
    log:
        "logs/extract_vectors/{model}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("extract_vectors"),
    params:
        job=study.job,
    script:
        "../scripts/extract_vectors.py"
