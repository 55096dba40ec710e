rule statistics:
    """Metrics, intervals and tests, beside baselines that need no model."""
    input:
        study.follows(rules.gate.output),
        predictions=study.reads(rules.infer.output.predictions),
        support=study.reads(rules.preprocess.output.transcripts, "support"),
        queries=study.reads(rules.preprocess.output.transcripts, "queries"),
        overlap=study.reads(rules.validate.output.overlap),
        folds=study.reads(rules.split.output.folds),
    output:
        metrics="artifacts/statistics/{key}/metrics.parquet",
        runs="artifacts/statistics/{key}/runs.parquet",
        comparisons="artifacts/statistics/{key}/comparisons.parquet",
        differences="artifacts/statistics/{key}/differences.parquet",
        subgroups="artifacts/statistics/{key}/subgroups.parquet",
        confounds="artifacts/statistics/{key}/confounds.parquet",
        added="artifacts/statistics/{key}/added.parquet",
        groups="artifacts/statistics/{key}/groups.parquet",
        errors="artifacts/statistics/{key}/errors.parquet",
        baselines="artifacts/statistics/{key}/baselines.parquet",
        measures="artifacts/statistics/{key}/measures.parquet",
        measure_effects="artifacts/statistics/{key}/measure_effects.parquet",
        word_effects="artifacts/statistics/{key}/word_effects.parquet",
        heard="artifacts/statistics/{key}/heard.parquet",
        predictions="artifacts/statistics/{key}/predictions.parquet",
        transcripts="artifacts/statistics/{key}/transcripts.parquet",
        record="artifacts/statistics/{key}/node.json",
    log:
        "logs/statistics/{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        setup=study.param("setup"),
        analysis=study.param("analysis"),
    script:
        "../scripts/results/compute_statistics.py"


rule report:
    """Tables, figures and the HTML report. The jobs' records give their costs and choices."""
    input:
        study.follows(rules.gate.output),
        tables=study.reads_all(rules.statistics.output),
        overlap=study.reads(rules.validate.output.overlap),
        records=study.records,
    output:
        page=report("artifacts/report/{key}/report.html", category="Results"),
        metrics=report("artifacts/report/{key}/metrics.csv", category="Results"),
        record="artifacts/report/{key}/node.json",
    log:
        "logs/report/{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        node=study.node,
        settings=study.param("settings"),
        pins=study.param("pins"),
        parts=study.param("parts"),
        scores=study.param("scores"),
    script:
        "../scripts/results/report.py"


rule publish:
    """Copies the report's files to results/, all or none. It runs whenever one of them is stale, missing or edited."""
    input:
        study.follows(rules.gate.output),
        report=study.every(rules.report.output.record),
    output:
        receipt=update(str(publishing.RECEIPT)),
    log:
        "logs/publish.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    script:
        "../scripts/results/publish.py"


rule result:
    """Any one file of results/, as a target or as the input of a rule of your own."""
    input:
        study.follows(rules.publish.output),
    output:
        update("results/{result}"),
    wildcard_constraints:
        result=publishing.FILES,
    localrule: True
    shell:
        "test -e {output:q} || (echo Error: this study does not make {output:q}. See results/ for what it does. >&2; false)"
