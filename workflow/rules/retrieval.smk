rule embed:
    """φ for one corpus."""
    input:
        study.inputs("embed"),
    output:
        study.outputs("embed"),
    log:
        study.log("embed"),
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.model_resources("embed"),
    params:
        node=study.node("embed"),
    script:
        "../scripts/embed.py"


rule index:
    """The main demos of each query, or the sub-demos of each support transcript."""
    input:
        study.inputs("index"),
    output:
        study.outputs("index"),
    log:
        study.log("index"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("index"),
    script:
        "../scripts/index.py"


rule extract_vectors:
    """The demos' task vectors at every block, and μ."""
    input:
        study.inputs("extract_vectors"),
    output:
        study.outputs("extract_vectors"),
    log:
        study.log("extract_vectors"),
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.model_resources("extract_vectors"),
    params:
        node=study.node("extract_vectors"),
    script:
        "../scripts/extract_vectors.py"
