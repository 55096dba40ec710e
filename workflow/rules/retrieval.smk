rule embed:
    """One zero-shot pass for each transcript of all corpora: φ, and the states that a probe reads."""
    input:
        study.follows(rules.gate.output),
        card=study.reads(rules.describe.output.card),
        tokenizer=study.reads(rules.describe.output.tokenizer),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        queries=study.reads(rules.preprocess.output.transcripts, "queries"),
        folds=study.reads(rules.split.output.folds),
    output:
        embeddings="artifacts/embed/{model}_{corpora}-{key}/embeddings.parquet",
        states="artifacts/embed/{model}_{corpora}-{key}/states.h5",
        record="artifacts/embed/{model}_{corpora}-{key}/node.json",
    log:
        "logs/embed/{model}_{corpora}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        gpu=study.gpu,
        nodes=1,
        mem_mb=study.mem_mb,
        runtime=study.runtime,
    params:
        node=study.node,
        setup=study.param("setup"),
        support_phi=study.param("support_phi"),
        query_phi=study.param("query_phi"),
        with_states=study.param("with_states"),
        layers=study.param("layers"),
        arrow_states=study.param("arrow_states"),
    script:
        "../scripts/retrieval/embed.py"


rule train:
    """What one method fits to the support set, for all seeds and folds: weights, a probe, or Δ."""
    input:
        study.follows(rules.gate.output),
        card=study.reads(rules.describe.output.card),
        tokenizer=study.reads(rules.describe.output.tokenizer),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        folds=study.reads(rules.split.output.folds),
        embeddings=study.reads(rules.embed.output.embeddings),
        states=study.reads(rules.embed.output.states),
    output:
        record="artifacts/train/{model}_{method}-{key}/node.json",
    log:
        "logs/train/{model}_{method}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        gpu=study.gpu,
        nodes=1,
        mem_mb=study.mem_mb,
        runtime=study.runtime,
    params:
        node=study.node,
        setup=study.param("setup"),
        method=study.param("method"),
        has_whole=study.param("has_whole"),
        draws=study.param("draws"),
    script:
        "../scripts/retrieval/train.py"


rule index:
    """The main demos of each query, or the sub-demos of each support transcript: for one fold, in every draw."""
    input:
        study.follows(rules.gate.output),
        card=study.reads(rules.describe.output.card),
        tokenizer=study.reads(rules.describe.output.tokenizer),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        queries=study.reads(rules.preprocess.output.transcripts, "queries"),
        folds=study.reads(rules.split.output.folds),
        embeddings=study.reads(rules.embed.output.embeddings),
        fitted=study.reads(rules.train.output.record),
        main_demos=study.reads("artifacts/index/{model}_{retrieval}_{role}_{fold}-{key}/demos.parquet", "main"),
    output:
        demos="artifacts/index/{model}_{retrieval}_{role}_{fold}-{key}/demos.parquet",
        record="artifacts/index/{model}_{retrieval}_{role}_{fold}-{key}/node.json",
    log:
        "logs/index/{model}_{retrieval}_{role}_{fold}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        setup=study.param("setup"),
        settings=study.param("index"),
        fold=study.param("fold"),
        draws=study.param("draws"),
        learner=study.param("learner"),
    script:
        "../scripts/retrieval/index.py"


rule extract_vectors:
    """The demos' task vectors at every block, and μ."""
    input:
        study.follows(rules.gate.output),
        card=study.reads(rules.describe.output.card),
        tokenizer=study.reads(rules.describe.output.tokenizer),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        folds=study.reads(rules.split.output.folds),
        embeddings=study.reads(rules.embed.output.embeddings),
        sub_demos=study.reads(rules.index.output.demos, "sub"),
    output:
        vectors="artifacts/vectors/{model}-{key}/vectors.h5",
        record="artifacts/vectors/{model}-{key}/node.json",
    log:
        "logs/extract_vectors/{model}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        gpu=study.gpu,
        nodes=1,
        mem_mb=study.mem_mb,
        runtime=study.runtime,
    params:
        node=study.node,
        setup=study.param("setup"),
    script:
        "../scripts/retrieval/extract_vectors.py"
