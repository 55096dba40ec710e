"""Runs the workflow's own rules and scripts in this process, which saves each job's start-up."""

import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from snakemake.api import SnakemakeApi
from snakemake.iocontainers import Wildcards
from snakemake.settings.types import OutputSettings, ResourceSettings

from da4icl.study import job as running

ROOT = Path(__file__).parents[1]


@cache
def _workflow():
    with SnakemakeApi(OutputSettings(dryrun=True)) as api:
        return api.workflow(ResourceSettings(cores=1), snakefile=ROOT / "Snakefile")._workflow


def _rule_for(jobs, job):
    workflow = _workflow()
    workflow.globals["study"].jobs = {planned.key: planned for planned in jobs}
    return workflow.get_rule(job.rule)


def inputs_of(jobs, job):
    """The files that a job's rule gives it."""
    return _rule_for(jobs, job).expand_input(Wildcards(fromdict=job.wildcards))[0]._plainstrings()


def execute(jobs, job):
    rule = _rule_for(jobs, job)
    output = rule.expand_output(Wildcards(fromdict=job.wildcards))[0]._plainstrings()
    snakemake = SimpleNamespace(input=inputs_of(jobs, job), output=output)
    with patch.object(running, "run", lambda stage, _: running.make_artifact(stage, job, snakemake.input, output)):
        runpy.run_path(str(ROOT / "workflow/rules" / rule.script), {"snakemake": snakemake})
    assert all(Path(file).exists() for file in output)
