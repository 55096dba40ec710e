"""Whether a study can validate an exported method: it must predict the same thing, from text that is read alike."""

import json
from collections.abc import Iterator, Mapping

from da4icl.checks.novelty import CommonWords
from da4icl.config.study import Settings
from da4icl.corpus.overlap import Rows
from da4icl.corpus.record import MODEL_WRITTEN
from da4icl.errors import StudyError
from da4icl.findings import Findings, Severity
from da4icl.fitting.export import Export
from da4icl.methods.exported import Exported
from da4icl.settings import Reading

SHAPE_THE_TEXT = ("cleaning", "pauses", "drop_phrases")  # the reading settings that a fitted method depends on


def _other_target(export: Export, settings: Settings) -> Iterator[str]:
    setup = export.setup
    names = tuple(label.name for label in setup.labels)
    if setup.quantity != settings.quantity:
        yield f"predicts {setup.quantity or 'the label'}. Set `target: {setup.quantity or 'label'}`."
    elif not setup.quantity and names != settings.label_names:
        yield (
            f"has the classes {', '.join(names)}, and this study has {', '.join(settings.label_names)}. Give `labels` "
            "the export's names in its order, with your own spellings as `aliases`, and any others in `ignore_labels`."
        )


def _other_reading(theirs: Reading, ours: Reading) -> Iterator[str]:
    """A site may drop further phrases, since its examiners say other things."""
    for key in SHAPE_THE_TEXT:
        wanted, given = getattr(theirs, key), getattr(ours, key)
        if not (set(wanted) <= set(given) if isinstance(wanted, tuple) else wanted == given):
            value = json.dumps(wanted, ensure_ascii=False)
            yield f"was fitted to text that was read with `{key}: {value}`. Set the same here."


def check_exports(settings: Settings, corpora: Mapping[str, Rows], findings: Findings) -> None:
    for method in settings.methods:
        if not isinstance(method, Exported):
            continue
        try:
            export = Export.named_by(method, settings)
        except StudyError as error:
            findings.error(str(error))
            continue
        problems = list(_other_target(export, settings))
        for name, rows in corpora.items():
            if name != settings.support or settings.folds:
                problems += _other_reading(export.facts.reading, settings.corpus_named(name))
                _check_task(export, method.name, name, [row for row in rows if not row.get("waits")], findings)
        findings.error(*(f"{method.path}: this export {problem}" for problem in problems))
        if export.facts.why_no_answers:
            warning = f"{method.name} was not shown to work in the study that developed it."
            findings.warn(warning, severity=Severity.BIASED, public=warning)
        if export.facts.is_synthetic:
            warning = f"{method.name} was fitted to example transcripts that are {MODEL_WRITTEN}."
            findings.warn(warning, severity=Severity.INVALID, public=warning)


def _check_task(export: Export, method: str, corpus: str, rows: Rows, findings: Findings) -> None:
    if not export.common_words or not rows:
        return
    marks = CommonWords(**export.common_words).marks([row["text"] for row in rows])
    if marks.are_of_another_task(people=len({row["group"] for row in rows})):
        warning = (
            f"{corpus}: {marks.finding} What {method} learned, and above all its threshold, may not hold for them."
        )
        findings.warn(warning, severity=Severity.INVALID, public=warning)
