"""Runs the workflow's own rules and scripts in this process, which saves each job's start-up."""

import runpy
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from snakemake.api import SnakemakeApi
from snakemake.iocontainers import Params, Wildcards
from snakemake.settings.types import OutputSettings, ResourceSettings

from da4icl.pipeline import job

ROOT = Path(__file__).parents[1]


@cache
def _workflow():
    with SnakemakeApi(OutputSettings(dryrun=True)) as api:
        return api.workflow(ResourceSettings(cores=1), snakefile=ROOT / "Snakefile")._workflow


@contextmanager
def _job(snakemake):
    with job.recording(snakemake.params.node.node, snakemake.input) as facts:
        yield facts


def execute(plan, node):
    workflow = _workflow()
    study, rule = workflow.globals["study"], workflow.get_rule(node.stage)
    if vars(study).get("plan") is not plan:
        vars(study).pop("_by_key", None)
        study.plan = plan
    study.check_rule(node)
    wildcards = Wildcards(fromdict=node.wildcards)
    snakemake = SimpleNamespace(
        input=rule.expand_input(wildcards)[0]._plainstrings(),
        output=rule.expand_output(wildcards)[0]._plainstrings(),
        params=Params(fromdict={name: param(wildcards) for name, param in rule.params.items()}),
    )
    with patch.object(job, "job", _job):
        runpy.run_path(str(ROOT / "workflow/rules" / rule.script), {"snakemake": snakemake})
    assert all(Path(output).exists() for output in snakemake.output)
