rule noise:
    """In half precision, how far rounding moves a margin."""
    input:
        study.follows(rules.gate.output),
        card=study.reads(rules.describe.output.card),
        tokenizer=study.reads(rules.describe.output.tokenizer),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
    output:
        record="artifacts/noise/{model}-{key}/node.json",
    log:
        "logs/noise/{model}-{key}.log",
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
        "../scripts/scoring/noise.py"


rule tune:
    """Out-of-fold support scores, and the γ that they favour. It waits for `train`, whose passes it reuses."""
    input:
        study.follows(rules.gate.output),
        card=study.reads(rules.describe.output.card),
        tokenizer=study.reads(rules.describe.output.tokenizer),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        folds=study.reads(rules.split.output.folds),
        embeddings=study.reads(rules.embed.output.embeddings),
        states=study.reads(rules.embed.output.states),
        fitted=study.reads(rules.train.output.record),
    output:
        held_out="artifacts/tune/{model}_{methods}-{key}/held_out.parquet",
        choices="artifacts/tune/{model}_{methods}-{key}/choices.json",
        record="artifacts/tune/{model}_{methods}-{key}/node.json",
    log:
        "logs/tune/{model}_{methods}-{key}.log",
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
        methods=study.param("methods"),
        draws=study.param("draws"),
    script:
        "../scripts/scoring/tune.py"


rule score:
    """Margins for a shard of the queries, in all folds and seeds: of the plain methods, the anchored ones, or another."""
    input:
        study.follows(rules.gate.output),
        card=study.reads(rules.describe.output.card),
        tokenizer=study.reads(rules.describe.output.tokenizer),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        queries=study.reads(rules.preprocess.output.transcripts, "queries"),
        folds=study.reads(rules.split.output.folds),
        embeddings=study.reads(rules.embed.output.embeddings),
        states=study.reads(rules.embed.output.states),
        main_demos=study.reads(rules.index.output.demos, "main"),
        sub_demos=study.reads(rules.index.output.demos, "sub"),
        vectors=study.reads(rules.extract_vectors.output.vectors),
        fitted=study.reads(rules.train.output.record),
        choices=study.reads(rules.tune.output.choices),
    output:
        scores="artifacts/score/{model}_{methods}_{shard}-{key}/scores.parquet",
        record="artifacts/score/{model}_{methods}_{shard}-{key}/node.json",
    log:
        "logs/score/{model}_{methods}_{shard}-{key}.log",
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
        methods=study.param("methods"),
        draws=study.param("draws"),
        shard=study.param("shard"),
        layers=study.param("layers"),
    script:
        "../scripts/scoring/score.py"


rule combine:
    """Blends of scores, and calibrations."""
    input:
        study.follows(rules.gate.output),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        folds=study.reads(rules.split.output.folds),
        scores=study.reads(rules.score.output.scores),
        held_out=study.reads(rules.tune.output.held_out),
    output:
        scores="artifacts/combine/{methods}-{key}/scores.parquet",
        record="artifacts/combine/{methods}-{key}/node.json",
    log:
        "logs/combine/{methods}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        setup=study.param("setup"),
        methods=study.param("methods"),
    script:
        "../scripts/scoring/combine.py"


rule infer:
    """One seed's answers, for every method. Where the folds are redrawn, one job has all seeds."""
    input:
        study.follows(rules.gate.output),
        scores=study.reads(rules.score.output.scores),
        combined=study.reads(rules.combine.output.scores),
        corpora=study.reads(rules.preprocess.output.transcripts),
    output:
        predictions="artifacts/infer/{seed}-{key}/predictions.parquet",
        record="artifacts/infer/{seed}-{key}/node.json",
    log:
        "logs/infer/{seed}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        labels=study.param("labels"),
        quantity=study.param("quantity"),
        any_seed=study.param("any_seed"),
        methods=study.param("methods"),
    script:
        "../scripts/scoring/infer.py"
