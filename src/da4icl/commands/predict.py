"""Scores new, unlabelled transcripts with the run that `results/` shows, or with an exported method."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from da4icl.commands.predicting.new_transcripts import TYPED, NewTranscripts, PathLike, read_transcripts
from da4icl.commands.predicting.scorers import Doubts, FromExport, FromStudy, Scorer
from da4icl.corpus.record import RECORDING, Record
from da4icl.corpus.rows import transcript_rows
from da4icl.errors import StudyError, some
from da4icl.findings import stop_on
from da4icl.methods.abilities import caveats_of
from da4icl.methods.task import Score
from da4icl.pipeline.in_process import ONE_AT_A_TIME
from da4icl.report.wording import SYNTHETIC
from da4icl.study_folder import opened
from da4icl.target import Target

log = logging.getLogger(__name__)


def _cells(score: Score, target: Target, has_answer: bool) -> dict[str, Any]:
    # A run draws each seed's answer from the scores. One person's answer should not be a draw.
    cells = score._asdict() | target.cells(score.margin, score.answer, score.values)
    # The score's own margin is the estimate, where a number is predicted.
    return cells if has_answer else cells | {"predicted": math.nan, "probability": math.nan, "margin": score.margin}


def _table(scores: Sequence[Score], target: Target, doubts: Doubts) -> pd.DataFrame:
    table = pd.DataFrame([_cells(score, target, has_answer=not doubts.no_answer[score.id]) for score in scores])
    table = table.astype({"predicted": "str" if target.labels else float})  # also where all are blank
    return table[["id", "predicted", "margin", "probability", "threshold", "label_mass", *target.score_columns]]


def _sentences(doubts: Doubts, id_: str) -> list[str]:
    """Why a transcript has no answer, if so, and then the other warnings about its score."""
    reasons = [f"No answer: {reason}" for reason in doubts.no_answer[id_]]
    return list(dict.fromkeys([*reasons, *doubts.warnings[id_]]))


def _for_the_log(sentences_by_id: Mapping[str, Sequence[str]]) -> list[str]:
    """Each sentence once, after the ids that it concerns."""
    ids_by_sentence = defaultdict(list)
    for id_, sentences in sentences_by_id.items():
        for sentence in sentences:
            ids_by_sentence[sentence].append(id_)
    return [f"{some(ids)}: {sentence}" for sentence, ids in ids_by_sentence.items()]


def _note(scorer: Scorer, records: Sequence[Record]) -> str:
    """What every row must say."""
    sentences = caveats_of(scorer.method)
    if scorer.is_synthetic or any(record.synthetic for record in records):
        sentences.append(SYNTHETIC)
    return " ".join(sentences)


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
    one_speaker: bool = False,
) -> pd.DataFrame:
    """A row for each new transcript: `id, predicted, margin, probability, threshold, label_mass, method, warning`.

    With more than two classes there is also a `score_<label>` for each. For a number, `predicted` is the estimate.
    `predicted` and `probability` are blank where the method has no ground for an answer, and `warning` says why.
    Bad input raises `StudyError`.

    - `paths`: files, recordings, folders or tables. They are read as the support corpus was.
    - `texts`: further transcripts, by id.
    - `study`: the study's folder.
    - `method`: by default the one named recipe, else da4icl, else the study's first.
    - `problems`: a list. A transcript that cannot be read or scored is then named there, and the others are scored.
    - `segments`: a file or folder that says who speaks when in the recordings.
    - `export`: a folder from `da4icl export`, to use in place of a study.
    - `model`: where that export's model folder lies now.
    - `one_speaker`: says that every word in these transcripts and recordings is the participant's.
    """
    if model and not export:
        raise StudyError("--model says where an export's model lies, so it needs --from.")
    folder = Path(export or study).expanduser()
    scorer: Scorer = FromExport(folder, method, model) if export else FromStudy(folder, method)

    def stop_on_errors(messages: Iterable[str]) -> None:
        try:
            stop_on(messages)
        except StudyError as error:
            raise StudyError(f"{error}\n{scorer.settings_come_from}") from None

    refuse = stop_on_errors if problems is None else problems.extend
    new = NewTranscripts(paths, texts, segments, one_speaker)
    records, findings = read_transcripts(new, scorer.reading, scorer.home, scorer.recogniser, scorer.where)
    if not records:
        stop_on_errors(findings.errors)
    refuse(findings.errors)
    rows = transcript_rows(scorer.new_corpus, records, grouped=False)
    doubts = Doubts()
    with ONE_AT_A_TIME, opened(scorer.home):
        scores = scorer.score(rows, lambda misfits: refuse(misfits.values()), doubts)
    if not scores:
        stop_on(problems or ())

    for record in records:
        if record.read_from == RECORDING and scorer.is_typed:
            doubts.warnings[record.id].append(TYPED)
    sentences = {score.id: _sentences(doubts, score.id) for score in scores}
    for message in (*findings.warnings, *findings.left_out, *_for_the_log(sentences), *doubts.remarks):
        log.warning(message)
    from_reading = {record.id: dict.fromkeys(record.warnings) for record in records}  # logged among the findings
    warnings = [" ".join([*sentences[score.id], *from_reading[score.id]]) for score in scores]
    table = _table(scores, scorer.target, doubts).assign(method=scorer.method.name, warning=warnings)
    note = _note(scorer, records)
    return table.assign(note=note) if note else table
