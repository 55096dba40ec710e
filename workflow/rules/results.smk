rule statistics:
    """Metrics, intervals and tests."""
    input:
        study.inputs("statistics"),
    output:
        study.outputs("statistics"),
    log:
        study.log("statistics"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("statistics"),
    script:
        "../scripts/compute_statistics.py"


rule report:
    """Tables, figures and the HTML report."""
    input:
        study.inputs("report"),
    output:
        study.outputs("report"),
    log:
        study.log("report"),
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node("report"),
    script:
        "../scripts/report.py"


rule publish:
    """Replaces results/ whole."""
    input:
        study.plan.report.outputs,
    output:
        stamp=study.stamp,
        page=report("results/report.html", category="Results"),
        metrics=report("results/metrics.csv", category="Results"),
        others=multiext(
            "results/", "summary.txt", "run.json", "predictions.csv", "predictions.parquet", "transcripts.parquet"
        ),
    log:
        "logs/publish.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        digest=study.plan.report.digest,
    script:
        "../scripts/publish.py"
