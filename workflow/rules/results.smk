# The last output of each rule, which says that a job is finished. It has the job's cost and the versions that it used.
RECORDS = [
    study.every(output.record)
    for output in (
        rules.listen.output,
        rules.transcribe.output,
        rules.preprocess.output,
        rules.validate.output,
        rules.embed.output,
        rules.train.output,
        rules.index.output,
        rules.extract_vectors.output,
        rules.tune.output,
        rules.score.output,
        rules.linear.output,
        rules.noise.output,
        rules.infer.output,
    )
]


rule report:
    """Computes the statistics, and replaces results/ with the new tables, figures and report.

    It reads the files that each job's record lists.
    """
    input:
        rules.gate.output,
        RECORDS,
    output:
        page=report("artifacts/report/{key}/report.html", category="Results"),
        metrics=report("artifacts/report/{key}/metrics.csv", category="Results"),
        published=results_folder.STAMP,
        record="artifacts/report/{key}/node.json",
    log:
        "logs/report/{key}.log",
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    params:
        job=study.job,
    script:
        "../scripts/report.py"


rule result:
    """Makes any file of results/ available as a target, or as the input of a rule of your own."""
    input:
        ancient(study.every(rules.report.output.published)),
        OUT_OF_DATE,
    output:
        update("results/{result}"),
    log:
        "logs/result/{result}.log",
    wildcard_constraints:
        result=results_folder.FILES,
    localrule: True
    conda:
        "../../envs/da4icl.yaml"
    shell:
        "test -e {output:q} || (echo Error: this study does not make {output:q}. See results/ for what it does. | tee {log:q} >&2; false)"


rule doctor:
    """Tries the study's models where its jobs run. Only `da4icl doctor --slurm` runs it."""
    input:
        study.every(rules.validate.output.record),
    output:
        report="logs/doctor.json",
    log:
        "logs/doctor.log",
    conda:
        "../../envs/da4icl.yaml"
    resources:
        **study.resources("doctor"),
    params:
        settings=study.settings,
    script:
        "../scripts/doctor.py"
