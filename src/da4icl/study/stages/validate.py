"""The gate before all model work."""

from dataclasses import asdict

from da4icl.corpus.problems import Findings
from da4icl.method_settings import method_from
from da4icl.study import store
from da4icl.study.inspection import inspect_study
from da4icl.study.job import Job, log


def validate(job: Job) -> None:
    findings, support = Findings(), job.parent("support")
    for corpus in (support, *job.parents("queries")):
        findings.extend(Findings(**corpus.facts["findings"]))
    queries = [row for corpus in job.parents("queries") for row in store.read_rows(corpus)]
    methods = [method_from(method) for method in job.params["methods"]]
    inspection = inspect_study(
        job.task(), support.facts["corpus"], store.read_rows(support), queries, methods, findings
    )
    for message in (*findings.warnings, *findings.left_out):
        log.warning(message)
    findings.stop_on_errors()
    with job.writing() as path:
        store.write_rows(path, (pair._asdict() for pair in inspection.overlap), store.OVERLAP)
    job.facts |= {"findings": asdict(findings), "sizes": inspection.sizes}
