"""Scores new, unlabelled transcripts with the run that `results/` shows, or with an exported method."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from da4icl.checks import novelty
from da4icl.checks.novelty import CommonWords, SupportWords
from da4icl.commands.export import study_facts, support_rows
from da4icl.corpus.overlap import Rows, person
from da4icl.corpus.record import RECORDING, Record
from da4icl.corpus.rows import transcript_rows
from da4icl.corpus.standalone import read_new
from da4icl.corpus.table import read_speakers
from da4icl.corpus.words import count_words, filler_warnings
from da4icl.errors import StudyError, some
from da4icl.files import opened
from da4icl.findings import Findings, stop_on
from da4icl.fitting.export import Export, StudyFacts
from da4icl.fitting.fitted import Fitted, FittedPart, Refuse
from da4icl.fitting.models import ONE_AT_A_TIME, Models
from da4icl.methods.baselines import shared_covariates
from da4icl.methods.exported import Exported
from da4icl.methods.imported import Imported
from da4icl.methods.measures import Measures
from da4icl.methods.registry import caveats_of
from da4icl.methods.task import Score, as_transcript
from da4icl.report.wording import SYNTHETIC
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings, Reading
from da4icl.settings.types import ANY_LANGUAGE, AudioSettings
from da4icl.study.finished import FinishedStudy
from da4icl.target import Target
from da4icl.transcription.transcribing import transcribe_records
from da4icl.user_code import UserFile, holding

log = logging.getLogger(__name__)

RATE_WORDS = 200  # fewer say nothing about how often fillers are transcribed
FOREIGN_WORDS = 20  # fewer may be unlike the support set's by chance
FLAT = "{} did no better than chance on held-out training transcripts."
FOREIGN = "It shares so few words with the training set that it must be of another task or language."
NOT_CHECKED = "It was not checked whether the transcripts are of the task that the method learned from, since {}."
TYPED = (
    "It was transcribed by a recogniser, and the training set came as text. If people typed that, the two may differ."
)

PathLike = str | os.PathLike[str]


# Warnings about new transcripts


@dataclass
class Cautions:
    """What there is to say about the new transcripts. The sentences go by id."""

    warnings: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    no_answer: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # why one is withheld
    remarks: list[str] = field(default_factory=list)  # on the batch as a whole

    def withhold_all(self, rows: Rows, reason: str) -> None:
        for row in rows:
            self.no_answer[row["id"]].append(reason)


def _check_lengths(facts: StudyFacts, rows: Rows, cautions: Cautions) -> None:
    for row in rows:
        if odd := novelty.odd_length(row["text"], *facts.usual_words, facts.splits_characters):
            sentence, is_too_short = odd
            (cautions.no_answer if is_too_short else cautions.warnings)[row["id"]].append(sentence)


def _check_task(usual: SupportWords | CommonWords, rows: Rows, cautions: Cautions) -> None:
    """One unusual transcript may just be unusual speech. If most are, the whole batch is of another task."""
    marks = usual.marks([row["text"] for row in rows])
    if marks.are_of_another_task(people=len({person(row) for row in rows})):
        cautions.withhold_all(rows, f"In this batch, {marks.finding}")
        return
    for row, is_marked, is_foreign in zip(rows, marks.is_marked, marks.is_foreign, strict=True):
        if is_foreign and count_words(row["text"]) >= FOREIGN_WORDS:
            cautions.no_answer[row["id"]].append(FOREIGN)
        elif is_marked:
            cautions.warnings[row["id"]].append(marks.warning)


# What scores them: a study's last run, or an export


class Scorer:
    """A fitted method, with all that it takes to read new transcripts as its support set was read."""

    fitted: Fitted
    facts: StudyFacts
    models: Models
    settings_come_from: str  # a sentence for someone whose files cannot be read
    home = Path()  # where its relative paths start
    where = ModelSettings()  # the device and threads
    new_corpus = "new"  # the name that the new transcripts go by

    @property
    def target(self) -> Target:
        return self.fitted.parts[0].task.target

    def score(self, rows: Rows, refuse: Refuse, cautions: Cautions) -> list[Score]:
        """Scores the new transcripts, and adds to `cautions`. It is called with `home` opened as the study's folder."""
        fitted = self.fitted
        queries = [as_transcript(row, fitted.parts[0].setup.quantity, labelled=False) for row in rows]
        if self.facts.reading.is_speech:
            _check_lengths(self.facts, rows, cautions)
            self._compare_speech(rows, cautions)
        self._compare_with_support(rows, queries, cautions)
        for part in fitted.parts:
            self._note_what_is_lost(part, queries, cautions)
        if fitted.calibration and fitted.calibration.slope == 0:
            cautions.withhold_all(rows, FLAT.format(fitted.method.name))
        elif self.facts.why_no_answers:
            cautions.withhold_all(rows, self.facts.why_no_answers)
        return fitted.score(queries, self.models, refuse)

    def _note_what_is_lost(self, part: FittedPart, queries: Sequence[Transcript], cautions: Cautions) -> None:
        """Notes the measures that a transcript lacks, and where its text is cut."""
        if isinstance(part.method, Measures):
            learned = part.arrays()
            for query in queries:
                if names := part.method.blanks(query, learned):
                    median = f"It gives no {some(names, 8)}, so the method took the training set's median."
                    cautions.warnings[query.id].append(median)
        if limit := part.setup.max_transcript_tokens:
            for query in queries:
                if self.models.prompter(part.setup).cut(query.text) != query.text:
                    cautions.warnings[query.id].append(f"It was cut to {limit} tokens.")

    def _compare_speech(self, rows: Rows, cautions: Cautions) -> None:
        """Notes how the new speech is unlike that which the method learned from."""
        raise NotImplementedError

    def _compare_with_support(self, rows: Rows, queries: Sequence[Transcript], cautions: Cautions) -> None:
        """Where the support set is known, notes the texts that the method has seen and the covariates that it lacks."""


class FromStudy(Scorer):
    """A method of the run that a study's `results/` shows."""

    settings_come_from = "predict uses the settings of the last run: if you change one, `da4icl run` first."

    def __init__(self, folder: Path, name: str | None) -> None:
        if not folder.is_dir():
            raise StudyError(f"{folder}: no such folder. Give the folder that holds the study's config.yaml.")
        self._user_files: dict[str, UserFile] = {}
        with opened(folder), holding(self._user_files):
            study = FinishedStudy.open()
            method = study.method(name)
            if isinstance(method, Exported):
                raise StudyError(f"{method.name} is an export. Score new transcripts with `--from {method.path}`.")
            if any(isinstance(part, Imported) for part in method.parts):
                raise StudyError(
                    f"{method.name} rests on imported predictions, so it cannot score new text. Choose another method."
                )
            scored = study.scored(study.with_own_code(method, [file for part in method.parts for file in part.files]))
            self.fitted = scored.fitted()
            self._support = support_rows(scored)
            self.facts = study_facts(study, method, self._support)
        self._support_name = study.settings.support
        self.models = study.models
        self.home = folder
        self.where = study.settings.model
        if self._support_name == self.new_corpus:
            self.new_corpus = "further"

    def score(self, rows: Rows, refuse: Refuse, cautions: Cautions) -> list[Score]:
        with holding(self._user_files):
            return super().score(rows, refuse, cautions)

    def _compare_speech(self, rows: Rows, cautions: Cautions) -> None:
        support = self._support
        support_words = SupportWords(support)
        if support_words.is_enough:
            _check_task(support_words, rows, cautions)
        else:
            cautions.remarks.append(NOT_CHECKED.format("the training set has too few people"))
        texts = [row["text"] for row in rows]
        if sum(map(count_words, texts)) >= RATE_WORDS:
            known = [row["text"] for row in support]
            cautions.remarks += filler_warnings({self._support_name: known, "the new transcripts": texts})

    def _compare_with_support(self, rows: Rows, queries: Sequence[Transcript], cautions: Cautions) -> None:
        for id_, sentence in novelty.known_people(self._support, rows).items():
            cautions.warnings[id_].append(sentence)
        wanted = [name for part in self.fitted.method.parts for name in part.needs.covariates]
        for name, query in product(shared_covariates(wanted, self.fitted.parts[0].task.support), queries):
            if name not in query.covariates:
                cautions.warnings[query.id].append(f"It has no {name}, which the method uses.")


class FromExport(Scorer):
    """The method in a folder that `da4icl export` wrote."""

    settings_come_from = "An export reads new files as its study did."

    def __init__(self, folder: Path, name: str | None, model: PathLike | None) -> None:
        self.facts, self.fitted, self._common_words = Export.read(folder).located(model, "--model")
        if name not in (None, self.fitted.method.name):
            raise StudyError(f"{folder} holds {self.fitted.method.name} alone. Leave --method out.")
        self.models = Models()

    def _compare_speech(self, rows: Rows, cautions: Cautions) -> None:
        if self._common_words:
            _check_task(CommonWords(**self._common_words), rows, cautions)
        else:
            cautions.remarks.append(NOT_CHECKED.format("this export holds no list of common words"))


# The command


def _within(home: Path, name: str | None) -> str | None:
    return str(home / Path(name).expanduser()) if name else None


def _reading(scorer: Scorer, segments: PathLike | None, one_speaker: bool) -> Reading:
    """How the new transcripts are read: as the support corpus was. Where that has no `audio`, by the defaults."""
    reading = scorer.facts.reading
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
    records, findings = read_new(files, texts or {}, reading, scorer.facts.reading.audio is not None)
    if any(record.waits for record in records):
        with ONE_AT_A_TIME, opened(scorer.home):
            records = transcribe_records(records, reading, findings, scorer.facts.recogniser, scorer.where)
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
    if scorer.facts.is_synthetic or any(record.synthetic for record in records):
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
    """Scores new transcripts, and returns a DataFrame with the columns of `da4icl predict`.

    With more than two classes there is also a `score_<label>` for each. For a number, `predicted` is the estimate.

    - `paths`: files, recordings, folders or tables. They are read in the same way as the training corpus.
    - `texts`: further transcripts, by id.
    - `study`: the study's folder.
    - `method`: the default is the one named recipe, or else da4icl, or else the study's first.
    - `problems`: a list that collects the transcripts that cannot be scored. Without it, they raise `StudyError`.
    - `segments`: a file or folder that says who speaks when in the recordings.
    - `export`: a folder from `da4icl export`, to use instead of a study.
    - `model`: the folder of that export's language model, if it is not from the Hugging Face Hub.
    - `one_speaker`: states that only the participant speaks in these transcripts and recordings.

    >>> import da4icl
    >>> scores = da4icl.predict(texts={"p1": "the boy is um taking a cookie"}, study="study")
    >>> scores[["id", "method"]].values.tolist()
    [['p1', 'recipe']]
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
        if record.read_from == RECORDING and scorer.facts.is_typed:
            cautions.warnings[record.id].append(TYPED)
    sentences = {score.id: _sentences(cautions, score.id) for score in scores}
    for message in (*findings.warnings, *findings.left_out, *_for_the_log(sentences), *cautions.remarks):
        log.warning(message)
    from_reading = {record.id: dict.fromkeys(record.warnings) for record in records}  # logged among the findings
    warnings = [" ".join([*sentences[score.id], *from_reading[score.id]]) for score in scores]
    table = _table(scores, scorer.target, cautions).assign(method=scorer.fitted.method.name, warning=warnings)
    note = _note(scorer, records)
    return table.assign(note=note) if note else table
