"""What `predict` scores with: a study's last run, or an exported method."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from da4icl.checks import novelty
from da4icl.checks.novelty import CommonWords, SupportWords, why_no_answers
from da4icl.commands.export import read_export
from da4icl.corpus.overlap import person
from da4icl.corpus.words import count_words, filler_warnings
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.errors import StudyError, some
from da4icl.files import opened
from da4icl.fitting.fitted import Fitted, FittedPart, Refuse
from da4icl.fitting.models import Models, Setup
from da4icl.methods.baselines import shared_covariates
from da4icl.methods.imported import Imported
from da4icl.methods.measures import Measures
from da4icl.methods.task import Score, as_transcript
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings, Reading
from da4icl.study.finished import FinishedStudy, Run
from da4icl.study.run_state import RESULTS
from da4icl.target import Target
from da4icl.user_code import UserFile, holding

RATE_WORDS = 200  # fewer say nothing about how often fillers are transcribed
FOREIGN_WORDS = 20  # fewer may be unlike the support set's by chance
FLAT = "{} did no better than chance on held-out support transcripts."
FOREIGN = "It shares so few words with the support set that it must be of another task or language."
NOT_CHECKED = "It was not checked whether the transcripts are of the task that the method learned from, since {}."

PathLike = str | os.PathLike[str]
Rows = Sequence[Mapping[str, Any]]


@dataclass
class Cautions:
    """What there is to say about the new transcripts. The sentences go by id."""

    warnings: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    no_answer: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # why one is withheld
    remarks: list[str] = field(default_factory=list)  # on the batch as a whole

    def withhold_all(self, rows: Rows, reason: str) -> None:
        for row in rows:
            self.no_answer[row["id"]].append(reason)


def _check_lengths(rows: Rows, usual: tuple[float, float], cautions: Cautions, splits_characters: bool = True) -> None:
    for row in rows:
        if odd := novelty.odd_length(row["text"], *usual, splits_characters):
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
            cautions.warnings[row["id"]].append(marks.doubt)


class Scorer:
    """A fitted method, with all that it takes to read new transcripts as its support set was read."""

    fitted: Fitted
    models: Models
    reading: Reading
    recogniser: LockedModel | None
    is_synthetic: bool  # its support set was the bundled example
    is_typed: bool  # no support transcript came from a recording
    why_no_answers: str | None  # how it failed in its own study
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
        self._compare_with_support(rows, queries, cautions)
        for part in fitted.parts:
            self._note_what_is_lost(part, queries, cautions)
        if fitted.calibration and fitted.calibration.slope == 0:
            cautions.withhold_all(rows, FLAT.format(fitted.method.name))
        elif self.why_no_answers:
            cautions.withhold_all(rows, self.why_no_answers)
        return fitted.score(queries, self.models, refuse)

    def _note_what_is_lost(self, part: FittedPart, queries: Sequence[Transcript], cautions: Cautions) -> None:
        """Notes the measures that a transcript lacks, and where its text is cut."""
        if isinstance(part.method, Measures):
            learned = part.arrays()
            for query in queries:
                if names := part.method.blanks(query, learned):
                    median = f"It gives no {some(names, 8)}, so the method took the support set's median."
                    cautions.warnings[query.id].append(median)
        if limit := part.setup.max_transcript_tokens:
            for query in queries:
                if self.models.prompter(part.setup).cut(query.text) != query.text:
                    cautions.warnings[query.id].append(f"It was cut to {limit} tokens.")

    def _compare_with_support(self, rows: Rows, queries: Sequence[Transcript], cautions: Cautions) -> None:
        """Notes how the new transcripts are unlike those that the method learned from."""
        raise NotImplementedError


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
            if any(isinstance(part, Imported) for part in method.parts):
                raise StudyError(
                    f"{method.name} rests on imported predictions, so it cannot score new text. Choose another method."
                )
            scored = study.scored(study.with_own_code(method, [file for part in method.parts for file in part.files]))
            self.fitted = scored.fitted()
        self._support = self.fitted.parts[0].task
        self._support_name = study.settings.support
        corpus = [row for row in scored.inputs[0].rows if row["corpus"] == self._support_name]
        self._support_rows = [row for row in corpus if row["id"] in self._support.by_id]
        self.models = study.models
        self.home = folder
        self.where = study.settings.model
        self.is_synthetic = bool(study.run.get("note"))
        self.is_typed = novelty.is_typed(corpus)
        self.reading, self.recogniser = study.reading()
        shown = Run(folder / RESULTS, "the last run")
        self.why_no_answers = why_no_answers(
            method.name, self.target, shown.table("metrics"), shown.table("predictions")
        )
        if self._support_name == self.new_corpus:
            self.new_corpus = "further"

    def score(self, rows: Rows, refuse: Refuse, cautions: Cautions) -> list[Score]:
        with holding(self._user_files):
            return super().score(rows, refuse, cautions)

    def _compare_with_support(self, rows: Rows, queries: Sequence[Transcript], cautions: Cautions) -> None:
        support = self._support_rows
        _check_lengths(rows, novelty.usual_words(row["text"] for row in support), cautions)
        for id_, sentence in novelty.known_people(support, rows).items():
            cautions.warnings[id_].append(sentence)
        support_words = SupportWords(self._support_rows)
        if support_words.is_enough:
            _check_task(support_words, rows, cautions)
        else:
            cautions.remarks.append(NOT_CHECKED.format("the support set has too few people"))
        texts = [row["text"] for row in rows]
        if sum(map(count_words, texts)) >= RATE_WORDS:
            known = [row["text"] for row in support]
            cautions.remarks += filler_warnings({self._support_name: known, "the new transcripts": texts})
        wanted = [name for part in self.fitted.method.parts for name in part.needs.covariates]
        for name, query in product(shared_covariates(wanted, self._support.support), queries):
            if name not in query.covariates:
                cautions.warnings[query.id].append(f"It has no {name}, which the method uses.")


def _located(setup: Setup, elsewhere: PathLike | None) -> Setup:
    """An export's setup on this machine. A model's folder must be there again, or `elsewhere`, with the same files."""
    model = setup.model
    if not (model and model.is_folder):
        if model and elsewhere:
            raise StudyError(f"This export takes {model.name} from the hub or from HF_HOME. Leave --model out.")
        return setup
    folder = Path(elsewhere or model.name).expanduser()
    if not folder.is_dir() or ModelLock().pin_revision(ModelSettings(name=str(folder))).revision != model.revision:
        raise StudyError(
            f"{folder} does not hold the model that this method was fitted with. Give its folder with --model."
        )
    return setup.model_copy(update={"model": replace(model, name=str(folder))})


class FromExport(Scorer):
    """The method in a folder that `da4icl export` wrote."""

    settings_come_from = "An export reads new files as its study did."

    def __init__(self, folder: Path, name: str | None, model: PathLike | None) -> None:
        self._export, fitted, self._common_words = read_export(folder)
        if name not in (None, fitted.method.name):
            raise StudyError(f"{folder} holds {fitted.method.name} alone. Leave --method out.")
        self.fitted = fitted.with_setups(_located(part.setup, model) for part in fitted.parts)
        self.models = Models()
        self.reading = self._export.reading
        self.recogniser = self._export.recogniser
        self.is_synthetic = self._export.is_synthetic
        self.is_typed = self._export.is_typed
        self.why_no_answers = self._export.why_no_answers

    def _compare_with_support(self, rows: Rows, queries: Sequence[Transcript], cautions: Cautions) -> None:
        _check_lengths(rows, self._export.usual_words, cautions, self._export.splits_characters)
        if self._common_words:
            _check_task(self._common_words, rows, cautions)
        else:
            cautions.remarks.append(NOT_CHECKED.format("this export holds no list of common words"))
