"""The gate before all model work."""

from dataclasses import asdict

from da4icl.corpus.problems import Findings
from da4icl.method_settings import method_from
from da4icl.settings import PromptSettings
from da4icl.study import store
from da4icl.study.inspection import inspect_study
from da4icl.study.job import Job, log
from da4icl.study.requirements import Model, check_prompt
from da4icl.study.splitting import Splitting


def validate(job: Job) -> None:
    findings, support = Findings(), job.parent("support")
    for corpus in (support, *job.parents("queries")):
        findings.extend(Findings(**corpus.facts["findings"]))
    queries = [row for corpus in job.parents("queries") for row in store.read_rows(corpus)]
    methods = [method_from(method) for method in job.params["methods"]]
    models = {
        key: Model(name, job.prompter(described))
        for (key, name), described in zip(job.params["models"], job.parents("models"), strict=True)
    }
    if models:
        check_prompt(PromptSettings(**job.params["prompt"]), job.labels, findings)
    splitting = Splitting(*job.params["splitting"]) if job.params["splitting"] else None
    inspection = inspect_study(
        job.task(), support.facts["corpus"], store.read_rows(support), queries, methods, findings, models, splitting
    )
    for message in (*findings.warnings, *findings.left_out):
        log.warning(message)
    findings.stop_on_errors()
    with job.writing() as path:
        store.write_rows(path, (pair._asdict() for pair in inspection.overlap), store.OVERLAP)
    job.facts |= {"findings": asdict(findings), "sizes": inspection.sizes}
