"""Scores new, unlabelled transcripts with the run that `results/` shows, or with an exported method."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from da4icl.commands.predict_from import Cautions, FromExport, FromStudy, PathLike, Scorer
from da4icl.corpus.record import RECORDING, Record
from da4icl.corpus.rows import transcript_rows
from da4icl.corpus.standalone import read_new
from da4icl.corpus.table import read_speakers
from da4icl.errors import StudyError, some
from da4icl.files import opened
from da4icl.findings import Findings, stop_on
from da4icl.fitting.models import ONE_AT_A_TIME
from da4icl.methods.registry import caveats_of
from da4icl.methods.task import Score
from da4icl.report.wording import SYNTHETIC
from da4icl.settings.study import Reading
from da4icl.settings.types import ANY_LANGUAGE, AudioSettings
from da4icl.target import Target
from da4icl.transcription.transcribing import transcribe_records

log = logging.getLogger(__name__)


TYPED = (
    "It was transcribed by a recogniser, and the support set came as text. If people typed that, the two may differ."
)


def _within(home: Path, name: str | None) -> str | None:
    return str(home / Path(name).expanduser()) if name else None


def _reading(scorer: Scorer, segments: PathLike | None, one_speaker: bool) -> Reading:
    """How the new transcripts are read: as the support corpus was. Where that has no `audio`, by the defaults."""
    reading = scorer.reading
    audio = reading.audio or AudioSettings(language=ANY_LANGUAGE)
    audio = audio.model_copy(update={"segments": str(segments) if segments else _within(scorer.home, audio.segments)})
    speaker_file = _within(scorer.home, reading.speaker_file)
    changes = {"speaker_file": speaker_file, "one_speaker": reading.one_speaker or one_speaker, "audio": audio}
    return reading.model_copy(update=changes)


def _read(
    scorer: Scorer, paths: PathLike | Iterable[PathLike], texts: Mapping[str, str] | None, reading: Reading
) -> tuple[list[Record], Findings]:
    """Reads the new transcripts, and transcribes the recordings among them."""
    if not isinstance(texts, Mapping | None):
        raise StudyError('texts should give each text by its id, as in {"p1": "the boy takes a cookie"}')
    findings = Findings()
    read_speakers(reading, findings)
    findings.stop_on_errors()
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [Path(name).expanduser() for name in names]
    records, findings = read_new(files, texts or {}, reading, scorer.reading.audio is not None)
    if any(record.waits for record in records):
        with ONE_AT_A_TIME, opened(scorer.home):
            records = transcribe_records(records, reading, findings, scorer.recogniser, scorer.where)
    return records, findings


def _cells(score: Score, target: Target, has_answer: bool) -> dict[str, Any]:
    # A run draws each seed's answer from the scores. One person's answer should not be a draw.
    cells = score._asdict() | target.cells(score.margin, score.answer, score.values)
    # The score's own margin is the estimate, where a number is predicted.
    return cells if has_answer else cells | {"predicted": math.nan, "probability": math.nan, "margin": score.margin}


def _table(scores: Sequence[Score], target: Target, cautions: Cautions) -> pd.DataFrame:
    table = pd.DataFrame([_cells(score, target, has_answer=not cautions.no_answer[score.id]) for score in scores])
    table = table.astype({"predicted": "str" if target.labels else float})  # also where all are blank
    return table[["id", "predicted", "margin", "probability", "threshold", "label_mass", *target.score_columns]]


def _sentences(cautions: Cautions, id_: str) -> list[str]:
    """Why a transcript has no answer, if so, and then the other warnings about its score."""
    reasons = [f"No answer: {reason}" for reason in cautions.no_answer[id_]]
    return list(dict.fromkeys([*reasons, *cautions.warnings[id_]]))


def _for_the_log(sentences_by_id: Mapping[str, Sequence[str]]) -> list[str]:
    """Each sentence once, after the ids that it concerns."""
    ids_by_sentence = defaultdict(list)
    for id_, sentences in sentences_by_id.items():
        for sentence in sentences:
            ids_by_sentence[sentence].append(id_)
    return [f"{some(ids)}: {sentence}" for sentence, ids in ids_by_sentence.items()]


def _note(scorer: Scorer, records: Sequence[Record]) -> str:
    """What every row must say."""
    sentences = caveats_of(scorer.fitted.method)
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
    records, findings = _read(scorer, paths, texts, _reading(scorer, segments, one_speaker))
    if not records:
        stop_on_errors(findings.errors)
    refuse(findings.errors)
    rows = transcript_rows(scorer.new_corpus, records, grouped=False)
    cautions = Cautions()
    with ONE_AT_A_TIME, opened(scorer.home):
        scores = scorer.score(rows, lambda too_long: refuse(too_long.values()), cautions)
    if not scores:
        stop_on(problems or ())

    for record in records:
        if record.read_from == RECORDING and scorer.is_typed:
            cautions.warnings[record.id].append(TYPED)
    sentences = {score.id: _sentences(cautions, score.id) for score in scores}
    for message in (*findings.warnings, *findings.left_out, *_for_the_log(sentences), *cautions.remarks):
        log.warning(message)
    from_reading = {record.id: dict.fromkeys(record.warnings) for record in records}  # logged among the findings
    warnings = [" ".join([*sentences[score.id], *from_reading[score.id]]) for score in scores]
    table = _table(scores, scorer.target, cautions).assign(method=scorer.fitted.method.name, warning=warnings)
    note = _note(scorer, records)
    return table.assign(note=note) if note else table
