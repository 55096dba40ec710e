"""Every problem with the input, before any model work."""

import logging
from collections.abc import Mapping, Sequence

from da4icl.checks.inspection import Model, inspect_study
from da4icl.config.study import Settings
from da4icl.corpus.problems import Findings
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, Facts, StrPath, among
from da4icl.pipeline.storage.job_inputs import Files, JobInputs

log = logging.getLogger(__name__)


def validate(
    corpora: Files,
    cards: Files,
    tokenizers: Files,
    settings: Settings,
    models: Mapping[str, tuple[JobSettings, Artifact]],
    warnings: Sequence[str],
    overlap: StrPath,
) -> Facts:
    """`warnings` are those that planning found."""
    findings, prompting = Findings(warnings=list(warnings)), {}
    for corpus in corpora:
        facts = Artifact.holding(corpus).facts
        findings.extend(Findings.restored(facts["findings"], facts["public"]))
    for key, (setup, described) in models.items():
        task = JobInputs(setup, among(cards, [described]), among(tokenizers, [described])).task()
        prompting[key] = Model(task.start.model.name, task.model.prompter)
    rows = [row for corpus in corpora for row in schemas.read_rows(corpus)]
    inspection = inspect_study(settings, rows, prompting, findings)
    for message in (*findings.warnings, *findings.left_out):
        log.warning(message)
    findings.stop_on_errors()
    schemas.write_rows(overlap, (pair._asdict() for pair in inspection.overlap), schemas.OVERLAP)
    return {"findings": findings.public(), "sizes": inspection.sizes}
