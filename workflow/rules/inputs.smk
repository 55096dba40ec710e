rule describe:
    """The model's tokenizer, chat template and shape, without its weights."""
    input:
        study.inputs("describe"),
    output:
        study.outputs("describe"),
    log:
        study.log("describe"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("describe"),
    script:
        "../scripts/describe.py"


rule preprocess:
    """One corpus as clean text."""
    input:
        study.inputs("preprocess"),
    output:
        study.outputs("preprocess"),
    log:
        study.log("preprocess"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("preprocess"),
    script:
        "../scripts/preprocess.py"


rule validate:
    """Reports every problem with the input, and finds overlap. Model work waits for it."""
    input:
        study.inputs("validate"),
    output:
        study.outputs("validate"),
    log:
        study.log("validate"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("validate"),
    script:
        "../scripts/validate.py"


rule split:
    """The folds of a cross-validated corpus."""
    input:
        study.inputs("split"),
    output:
        study.outputs("split"),
    log:
        study.log("split"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("split"),
    script:
        "../scripts/split.py"
