rule describe:
    """A model's tokenizer, chat template and shape, without its weights."""
    output:
        card="artifacts/describe/{model}-{key}/card.json",
        tokenizer="artifacts/describe/{model}-{key}/tokenizer.json",
        record="artifacts/describe/{model}-{key}/node.json",
    log:
        "logs/describe/{model}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        model=study.param("model"),
        chat_template=study.param("chat_template"),
        answer_turn=study.param("answer_turn"),
    script:
        "../scripts/inputs/describe.py"


rule listen:
    """Checks every recording, and all else that can be read without their words."""
    output:
        requests="artifacts/listen/{key}/requests.json",
        record="artifacts/listen/{key}/node.json",
    log:
        "logs/listen/{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        corpora=study.param("corpora"),
        labels=study.param("labels"),
        needs_labels=study.param("needs_labels"),
        recognisers=study.param("recognisers"),
    script:
        "../scripts/inputs/listen.py"


rule transcribe:
    """The words of a shard of the recordings, in all corpora. Those that the memo has are not transcribed again."""
    input:
        requests=study.reads(rules.listen.output.requests),
    output:
        heard="artifacts/transcribe/{model}_{shard}-{key}/heard.json",
        record="artifacts/transcribe/{model}_{shard}-{key}/node.json",
    log:
        "logs/transcribe/{model}_{shard}-{key}.log",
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
        corpora=study.param("corpora"),
        shard=study.param("shard"),
    script:
        "../scripts/inputs/transcribe.py"


rule preprocess:
    """One corpus as clean text. Its files are in the key by their contents, so a missing one gets our message."""
    input:
        heard=study.reads(rules.transcribe.output.heard),
    output:
        transcripts="artifacts/preprocess/{corpus}-{key}/transcripts.parquet",
        record="artifacts/preprocess/{corpus}-{key}/node.json",
    log:
        "logs/preprocess/{corpus}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        corpus=study.param("corpus"),
        labels=study.param("labels"),
        needs_labels=study.param("needs_labels"),
        contents=study.param("contents"),
    script:
        "../scripts/inputs/preprocess.py"


rule split:
    """The folds of a cross-validated corpus, in every draw."""
    input:
        support=study.reads(rules.preprocess.output.transcripts, "support"),
    output:
        folds="artifacts/split/{corpus}-{key}/folds.parquet",
        record="artifacts/split/{corpus}-{key}/node.json",
    log:
        "logs/split/{corpus}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        labels=study.param("labels"),
        quantity=study.param("quantity"),
        n_folds=study.param("n_folds"),
        fold_file=study.param("fold_file"),
        draws=study.param("draws"),
    script:
        "../scripts/inputs/split.py"


rule validate:
    """Reports every problem with the input, and finds overlap."""
    input:
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        queries=study.reads(rules.preprocess.output.transcripts, "queries"),
        folds=study.reads(rules.split.output.folds),
        card=study.reads(rules.describe.output.card),
        tokenizer=study.reads(rules.describe.output.tokenizer),
    output:
        overlap="artifacts/validate/{key}/overlap.parquet",
        record="artifacts/validate/{key}/node.json",
    log:
        "logs/validate/{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        settings=study.param("settings"),
        models=study.param("models"),
        warnings=study.param("warnings"),
    script:
        "../scripts/inputs/validate.py"


rule migrate:
    """Takes over the weights and margins that an earlier release trained, if there are any."""
    output:
        record="artifacts/migrate/{key}/node.json",
    log:
        "logs/migrate/{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        earlier=study.param("earlier"),
    script:
        "../scripts/inputs/migrate.py"


rule gate:
    """Runs before anything that is to be done, and holds it back. Its name is fixed, so no finished job runs again."""
    input:
        study.every(rules.describe.output.record),
        study.every(rules.listen.output.record),
        study.every(rules.transcribe.output.record),
        study.every(rules.preprocess.output.record),
        study.every(rules.split.output.record),
        study.every(rules.validate.output.record),
        study.every(rules.migrate.output.record),
    output:
        update(str(GATE)),
    localrule: True
    shell:
        "touch {output:q}"
