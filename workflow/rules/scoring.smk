rule noise:
    """In half precision, how far rounding moves a margin."""
    input:
        study.inputs("noise"),
    output:
        study.outputs("noise"),
    log:
        study.log("noise"),
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.model_resources("noise"),
    params:
        node=study.node("noise"),
    script:
        "../scripts/noise.py"


rule train:
    """What one method fits to the support set, for all seeds."""
    input:
        study.inputs("train"),
    output:
        study.outputs("train"),
    log:
        study.log("train"),
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.model_resources("train"),
    params:
        node=study.node("train"),
    script:
        "../scripts/train.py"


rule tune:
    """One method's out-of-fold support scores, and the γ that they favour."""
    input:
        study.inputs("tune"),
    output:
        study.outputs("tune"),
    log:
        study.log("tune"),
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.model_resources("tune"),
    params:
        node=study.node("tune"),
    script:
        "../scripts/tune.py"


rule score:
    """One method's margins for a shard of the queries, for all seeds."""
    input:
        study.inputs("score"),
    output:
        study.outputs("score"),
    log:
        study.log("score"),
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.model_resources("score"),
    params:
        node=study.node("score"),
    script:
        "../scripts/score.py"


rule combine:
    """A blend of scores, or their calibration."""
    input:
        study.inputs("combine"),
    output:
        study.outputs("combine"),
    log:
        study.log("combine"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("combine"),
    script:
        "../scripts/combine.py"


rule infer:
    """One seed's answers."""
    input:
        study.inputs("infer"),
    output:
        study.outputs("infer"),
    log:
        study.log("infer"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("infer"),
    script:
        "../scripts/infer.py"
