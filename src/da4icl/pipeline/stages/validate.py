"""Every problem with the input, before any model work."""

import logging
from collections.abc import Mapping, Sequence

from da4icl.checks.inspection import Model, inspect_study
from da4icl.corpus.problems import Findings
from da4icl.pipeline import store
from da4icl.pipeline.artifacts import Artifact, Facts, StrPath, among
from da4icl.pipeline.data import Data, Files
from da4icl.pipeline.setup import Setup
from da4icl.settings import Settings

log = logging.getLogger(__name__)


def validate(
    corpora: Files,
    cards: Files,
    tokenizers: Files,
    settings: Settings,
    models: Mapping[str, tuple[Setup, Artifact]],
    warnings: Sequence[str],
    overlap: StrPath,
) -> Facts:
    """`warnings` are those that planning found."""
    findings, prompting = Findings(warnings=list(warnings)), {}
    for corpus in corpora:
        facts = Artifact.holding(corpus).facts
        findings.extend(Findings.restored(facts["findings"], facts["public"]))
    for key, (setup, described) in models.items():
        task = Data(setup, among(cards, [described]), among(tokenizers, [described])).task()
        prompting[key] = Model(task.start.model.name, task.model.prompter)
    rows = [row for corpus in corpora for row in store.read_rows(corpus)]
    inspection = inspect_study(settings, rows, prompting, findings)
    for message in (*findings.warnings, *findings.left_out):
        log.warning(message)
    findings.stop_on_errors()
    store.write_rows(overlap, (pair._asdict() for pair in inspection.overlap), store.OVERLAP)
    return {"findings": findings.public(), "sizes": inspection.sizes}
