"""Scores new, unlabelled transcripts with the run that `results/` shows, or with an exported method."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from da4icl.commands.new_transcripts import TYPED, New, PathLike, read_as
from da4icl.commands.scorers import FromExport, FromStudy, Scorer
from da4icl.corpus.problems import Findings
from da4icl.corpus.record import RECORDING
from da4icl.corpus.rows import transcript_rows
from da4icl.errors import StudyError
from da4icl.methods.abilities import caveats_of
from da4icl.methods.task import Score
from da4icl.pipeline.in_process import ONE_AT_A_TIME
from da4icl.report.sections.people import SYNTHETIC
from da4icl.study_folder import opened
from da4icl.target import Target

log = logging.getLogger(__name__)


def _table(scores: Sequence[Score], target: Target) -> pd.DataFrame:
    # A run draws each seed's answer from the scores. One person's answer should not be a draw.
    table = pd.DataFrame([score._asdict() | target.cells(score.margin, score.answer, score.values) for score in scores])
    return table[["id", "predicted", "margin", "probability", "threshold", "label_mass", *target.score_columns]]


def predict(
    paths: PathLike | Iterable[PathLike] = (),
    *,
    texts: Mapping[str, str] | None = None,
    study: PathLike = ".",
    method: str | None = None,
    problems: list[str] | None = None,
    segments: PathLike | None = None,
    export: PathLike | None = None,
    model: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each new transcript: `id, predicted, margin, probability, threshold, label_mass, method, warning`.

    With more than two classes there is also a `score_<label>` for each. For a number, `predicted` is the estimate.
    `paths` are files, recordings, folders or tables, and `texts` gives further transcripts by id. All are read as the
    support corpus was; `segments` says who speaks when in the recordings. `method` is by default the one named recipe,
    else da4icl, else the study's first. `export` is a folder from `da4icl export`, to use in place of a study, and
    `model` is where its model's folder lies now.

    Bad input raises `StudyError`; doubts about a transcript are in `warning`, and are logged. With a list as
    `problems`, a transcript that cannot be read or scored is named there instead, and the others are scored.
    """
    if model and not export:
        raise StudyError("--model says where an export's model lies, so it needs --from.")
    folder = Path(export or study).expanduser()
    scorer: Scorer = FromExport(folder, method, model) if export else FromStudy(folder, method)

    def stop_on(messages: Iterable[str]) -> None:
        try:
            Findings(errors=list(messages)).stop_on_errors()
        except StudyError as error:
            raise StudyError(f"{error}\n{scorer.settings_come_from}") from None

    refuse = stop_on if problems is None else problems.extend

    records, findings = read_as(
        New(paths, texts, segments), scorer.reading, scorer.home, scorer.recogniser, scorer.where
    )
    (refuse if records else stop_on)(findings.errors)
    rows = transcript_rows(scorer.new_corpus, records, grouped=False)
    with ONE_AT_A_TIME, opened(scorer.home):
        scores, doubts, remarks = scorer.score(rows, lambda misfits: refuse(misfits.values()))
    if not scores:
        stop_on(problems or ())
    for record in records:
        doubts[record.id] += [TYPED] * (record.read_from == RECORDING and scorer.is_typed)

    warnings = {id_: " ".join(dict.fromkeys(sentences)) for id_, sentences in doubts.items()}
    for message in (*findings.warnings, *findings.left_out, *remarks, *(f"{i}: {w}" for i, w in warnings.items() if w)):
        log.warning(message)
    table, is_synthetic = _table(scores, scorer.target), scorer.is_synthetic or any(r.synthetic for r in records)
    note = " ".join([*caveats_of(scorer.method), *[SYNTHETIC] * is_synthetic])
    return table.assign(method=scorer.method.name, warning=table["id"].map(warnings), **{"note": note} if note else {})
