rule tune:
    """Scores the training set in inner folds, for calibration, blends and `gamma: auto`.

    Each inner fold chooses its own demos and extracts its own vectors.
    """
    input:
        ancient(GATE),
        transcripts=study.corpora(rules.preprocess.output.transcripts),
        embeddings=study.shared(rules.embed.output.embeddings),
        states=study.shared(rules.embed.output.states),
        # It only waits for these jobs: they fill the cache with passes that the inner folds need too. Any readout's
        # job has run the held-out prompts of the plain method, whichever method it works for.
        fits=study.shared(rules.train.output.record),
        readouts=study.every(rules.train.output.record, only=fits_readout),
    output:
        held_out="artifacts/tune/{model}_{methods}-{key}/held_out.parquet",
        choices="artifacts/tune/{model}_{methods}-{key}/choices.json",
        record="artifacts/tune/{model}_{methods}-{key}/node.json",
    log:
        "logs/tune/{model}_{methods}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("tune"),
    params:
        job=study.job,
    script:
        "../scripts/tune.py"


rule score:
    """Scores one shard of the queries, in all folds and repeats. Anchored methods apply γ here (Eq. 7 to 9)."""
    input:
        ancient(GATE),
        transcripts=study.corpora(rules.preprocess.output.transcripts),
        embeddings=study.shared(rules.embed.output.embeddings),
        states=study.shared(rules.embed.output.states),
        demos=study.shared(rules.index.output.demos),
        vectors=study.shared(rules.extract_vectors.output.vectors),
        fits=study.shared(rules.train.output.record),
        gamma=study.shared(rules.tune.output.choices, only=chooses_gamma),
    output:
        scores="artifacts/score/{model}_{methods}_{shard}-{key}/scores.parquet",
        record="artifacts/score/{model}_{methods}_{shard}-{key}/node.json",
    log:
        "logs/score/{model}_{methods}_{shard}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("score"),
    params:
        job=study.job,
    script:
        "../scripts/score.py"


rule linear:
    """Fits, tunes and scores the methods that run no neural network, such as TF-IDF. It needs no GPU."""
    input:
        ancient(GATE),
        transcripts=study.corpora(rules.preprocess.output.transcripts),
        embeddings=study.shared(rules.embed.output.embeddings),
        states=study.shared(rules.embed.output.states),
    output:
        held_out="artifacts/linear/{model}_{methods}-{key}/held_out.parquet",
        scores="artifacts/linear/{model}_{methods}-{key}/scores.parquet",
        record="artifacts/linear/{model}_{methods}-{key}/node.json",
    log:
        "logs/linear/{model}_{methods}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("linear"),
    params:
        job=study.job,
    script:
        "../scripts/linear.py"


rule noise:
    """Measures how far rounding moves a margin, for a model in 16 bits."""
    input:
        ancient(GATE),
        transcripts=study.corpora(rules.preprocess.output.transcripts),
    output:
        record="artifacts/noise/{model}-{key}/node.json",
    log:
        "logs/noise/{model}-{key}.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("noise"),
    params:
        job=study.job,
    script:
        "../scripts/noise.py"


rule infer:
    """Turns scores into one repeat's answers. With `redraw_folds`, one job handles all repeats.

    A study without prompts has no such job, and `report` computes its answers.
    """
    input:
        transcripts=study.corpora(rules.preprocess.output.transcripts),
        folds=study.every(rules.validate.output.folds),
        scores=study.every(rules.score.output.scores),
        held_out=study.every(rules.tune.output.held_out),
        linear_scores=study.every(rules.linear.output.scores),
        linear_held_out=study.every(rules.linear.output.held_out),
    output:
        predictions="artifacts/infer/{seed}-{key}/predictions.parquet",
        record="artifacts/infer/{seed}-{key}/node.json",
    log:
        "logs/infer/{seed}-{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        job=study.job,
    script:
        "../scripts/infer.py"
