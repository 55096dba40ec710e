"""Every problem with the input, before any model work."""

import logging
from collections.abc import Mapping, Sequence

from da4icl.checks.inspection import Model, inspect_study
from da4icl.config.study import Settings
from da4icl.findings import Findings
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, StrPath, among
from da4icl.pipeline.storage.facts import Facts
from da4icl.pipeline.storage.job_inputs import Files, JobInputs

log = logging.getLogger(__name__)


def validate(
    corpora: Files,
    folds: Files,
    cards: Files,
    tokenizers: Files,
    settings: Settings,
    described_models: Mapping[str, tuple[JobSettings, Artifact]],
    planning_warnings: Sequence[str],
    overlap_file: StrPath,
) -> Facts:
    """Raises with all errors, or else writes the overlap. `described_models` goes by `Needs.model_key`."""
    findings = Findings()
    findings.warn(*planning_warnings)
    for corpus in corpora:
        findings.extend(Findings.from_json(Artifact.holding(corpus).facts["findings"]))
    models = {}
    for key, (job_settings, description) in described_models.items():
        task = JobInputs(job_settings, among(cards, [description]), among(tokenizers, [description])).task()
        models[key] = Model(task.start.model.name, task.model.prompter)
    rows = [row for corpus in corpora for row in schemas.read_rows(corpus)]
    inspection = inspect_study(settings, rows, models, findings, schemas.read_folds(folds))
    for message in findings.left_out:
        log.warning(message, extra={"heading": "Left out"})
    for warning in findings.ranked_warnings():
        log.warning(warning.text)
    findings.stop_on_errors()
    schemas.write_rows(overlap_file, (pair._asdict() for pair in inspection.overlap), schemas.OVERLAP)
    return {"findings": findings.to_json(with_quotes=False), "sizes": inspection.sizes}
