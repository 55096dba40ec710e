GATE = "artifacts/gate"


rule listen:
    """Checks the recordings and their labels before anything is transcribed."""
    output:
        requests="artifacts/listen/{key}/requests.json",
        record="artifacts/listen/{key}/node.json",
    log:
        "logs/listen/{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        job=study.job,
    script:
        "../scripts/listen.py"


rule transcribe:
    """Transcribes one shard of the recordings, except for those that are in the cache."""
    input:
        requests=study.every(rules.listen.output.requests),
    output:
        words="artifacts/transcribe/{model}_{shard}-{key}/heard.json",
        record="artifacts/transcribe/{model}_{shard}-{key}/node.json",
    log:
        "logs/transcribe/{model}_{shard}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("transcribe"),
    params:
        job=study.job,
    script:
        "../scripts/transcribe.py"


rule preprocess:
    """Reads and cleans one corpus.

    Its files are in the key by their contents, and are not declared as input, so that a missing one gets our message.
    """
    input:
        words=study.recordings(rules.transcribe.output.words),
    output:
        transcripts="artifacts/preprocess/{corpus}-{key}/transcripts.parquet",
        record="artifacts/preprocess/{corpus}-{key}/node.json",
    log:
        "logs/preprocess/{corpus}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        job=study.job,
    script:
        "../scripts/preprocess.py"


rule validate:
    """Reports every problem with the input, finds overlap between the corpora, and lists the folds."""
    input:
        transcripts=study.every(rules.preprocess.output.transcripts),
    output:
        overlap="artifacts/validate/{key}/overlap.parquet",
        folds="artifacts/validate/{key}/folds.parquet",
        record="artifacts/validate/{key}/node.json",
    log:
        "logs/validate/{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        job=study.job,
    script:
        "../scripts/validate.py"


rule gate:
    """Holds model work back until validation has passed.

    Validation has every setting in its key. Model jobs wait for this file, whose name is fixed, as an `ancient` input,
    so that a new validation makes none of them run again.
    """
    input:
        study.every(rules.validate.output.record),
    output:
        touch(update(GATE)),
    localrule: True
