"""What `predict` scores with: a study's last run, or an exported method."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from da4icl.checks import novelty
from da4icl.checks.common_words import CommonWords
from da4icl.checks.other_task import SupportWords
from da4icl.checks.standing import why_no_answers
from da4icl.commands.predicting.new_transcripts import PathLike
from da4icl.corpus.overlap import Entry
from da4icl.corpus.transcription_style import filler_warnings
from da4icl.corpus.words import count_words
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.errors import StudyError, some
from da4icl.methods.abilities import Arrays, FillsBlanks
from da4icl.methods.base import Method
from da4icl.methods.baselines import shared_covariates
from da4icl.methods.fitting.fitted import Fitted, Predictions, Refuse, final_scores, predict
from da4icl.methods.fitting.mixing import FromArrays
from da4icl.methods.fitting.rows import as_transcript
from da4icl.methods.task import Prepared, Score, Task
from da4icl.own_code.loading import OwnFile, holding
from da4icl.pipeline.in_process import with_model
from da4icl.pipeline.storage import exported, schemas
from da4icl.pipeline.storage.history import Run
from da4icl.pipeline.storage.results_folder import RESULTS
from da4icl.pipeline.storage.stored_run import check_unchanged, finished, reading_of, with_own_code
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings, Reading
from da4icl.study_folder import opened
from da4icl.target import Target

RATE_WORDS = 200  # fewer say nothing about how often fillers are transcribed
FOREIGN_WORDS = 20  # fewer may be unlike the support set's by chance
FLAT = "{} did no better than chance on held-out support transcripts."
FOREIGN = "It shares so few words with the support set that it must be of another task or language."
NOT_CHECKED = "It was not checked whether the transcripts are of the task that the method learned from, since {}."

Rows = Sequence[Mapping[str, Any]]


@dataclass
class Doubts:
    """What there is to say about the new transcripts. The sentences go by id."""

    warnings: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    no_answer: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # why one is withheld
    remarks: list[str] = field(default_factory=list)  # on the batch as a whole

    def withhold_all(self, rows: Rows, reason: str) -> None:
        for row in rows:
            self.no_answer[row["id"]].append(reason)


def _check_lengths(rows: Rows, usual: tuple[float, float], doubts: Doubts, splits_characters: bool = True) -> None:
    for row in rows:
        if odd := novelty.odd_length(row["text"], *usual, splits_characters):
            sentence, is_too_short = odd
            (doubts.no_answer if is_too_short else doubts.warnings)[row["id"]].append(sentence)


def _check_task(usual: SupportWords | CommonWords, rows: Rows, doubts: Doubts) -> None:
    """One unusual transcript may just be unusual speech. If most are, the whole batch is of another task."""
    marks = usual.marks([row["text"] for row in rows])
    if marks.are_of_another_task(people=len({Entry.of(row).person for row in rows})):
        doubts.withhold_all(rows, f"In this batch, {marks.finding}")
        return
    for row, is_marked, is_foreign in zip(rows, marks.is_marked, marks.is_foreign, strict=True):
        if is_foreign and count_words(row["text"]) >= FOREIGN_WORDS:
            doubts.no_answer[row["id"]].append(FOREIGN)
        elif is_marked:
            doubts.warnings[row["id"]].append(marks.doubt)


def _note_blanks(part: FillsBlanks, arrays: Arrays, queries: Sequence[Transcript], doubts: Doubts) -> None:
    for query in queries:
        if names := part.blanks(query, arrays):
            doubts.warnings[query.id].append(
                f"It gives no {some(names, 8)}, so the method took the support set's median."
            )


class Scorer:
    """A fitted method, with all that it takes to read new transcripts as its support set was read."""

    method: Method
    target: Target
    reading: Reading
    recogniser: LockedModel | None
    is_synthetic: bool  # its support set was the bundled example
    is_typed: bool  # no support transcript came from a recording
    why_no_answers: str | None  # how it failed in its own study
    settings_come_from: str  # a sentence for someone whose files cannot be read
    home = Path()  # where its relative paths start
    where = ModelSettings()  # the device and threads
    new_corpus = "new"  # the name that the new transcripts go by

    def score(self, rows: Rows, refuse: Refuse, doubts: Doubts) -> list[Score]:
        """Scores the new transcripts, and adds to `doubts`. It is called with `home` opened as the study's folder."""
        predictions = self._predict(rows, refuse, doubts)
        for id_, limits in predictions.cuts.items():
            doubts.warnings[id_] += [f"It was cut to {limit} tokens." for limit in limits]
        if predictions.calibration and predictions.calibration.slope == 0:
            doubts.withhold_all(rows, FLAT.format(self.method.name))
        elif self.why_no_answers:
            doubts.withhold_all(rows, self.why_no_answers)
        return predictions.scores

    def _predict(self, rows: Rows, refuse: Refuse, doubts: Doubts) -> Predictions:
        raise NotImplementedError


class FromStudy(Scorer):
    """A method of the run that a study's `results/` shows."""

    settings_come_from = "predict uses the settings of the last run: if you change one, `da4icl run` first."

    def __init__(self, study: Path, name: str | None) -> None:
        if not study.is_dir():
            raise StudyError(f"{study}: no such folder. Give the folder that holds the study's config.yaml.")
        self._own_files: dict[str, OwnFile] = {}
        with opened(study), holding(self._own_files):
            self._stored = stored = with_own_code(finished(name))
        self.method = stored.method
        if any(part.needs.predictions_file for part in self.method.parts):
            raise StudyError(
                f"{self.method.name} rests on imported predictions, so it cannot score new text. Choose another method."
            )
        self.home = study
        self.where = stored.settings.model
        self.target = stored.settings.prediction_target
        self.is_synthetic = bool(stored.run.get("note"))
        self.reading, self.recogniser = reading_of(stored)
        shown = Run(study / RESULTS, "the last run")
        tables = shown.table("metrics"), shown.table("predictions")
        self.why_no_answers = why_no_answers(self.method.name, self.target, *tables)
        if stored.settings.support == self.new_corpus:
            self.new_corpus = "further"

    def _note_missing_covariates(self, task: Task, queries: Sequence[Transcript], doubts: Doubts) -> None:
        wanted = [name for part in self.method.parts for name in part.needs.covariates]
        for name in shared_covariates(wanted, task.support):
            for query in queries:
                if name not in query.covariates:
                    doubts.warnings[query.id].append(f"It has no {name}, which the method uses.")

    def _compare_fillers(self, support: Sequence[Entry], rows: Rows) -> list[str]:
        texts = [row["text"] for row in rows]
        if sum(map(count_words, texts)) < RATE_WORDS:
            return []
        known = [entry.text for entry in support]
        return filler_warnings({self._stored.settings.support: known, "the new transcripts": texts})

    def score(self, rows: Rows, refuse: Refuse, doubts: Doubts) -> list[Score]:
        with holding(self._own_files):
            check_unchanged(self._stored, [file for part in self.method.parts for file in part.input_files])
            return super().score(rows, refuse, doubts)

    def _predict(self, rows: Rows, refuse: Refuse, doubts: Doubts) -> Predictions:
        parts = self._stored.parts(None)
        task = replace(parts[0].data.task(), frozen=None)
        corpus = schemas.read_rows(parts[0].data.support[0])
        self.is_typed = novelty.is_typed(corpus)
        support_rows = [row for row in corpus if row["id"] in task.by_id]
        support = list(map(Entry.of, support_rows))
        queries = [as_transcript(row, task.quantity, labelled=False) for row in rows]

        _check_lengths(rows, novelty.usual_words(entry.text for entry in support), doubts)
        for id_, sentence in novelty.known_people(support, list(map(Entry.of, rows))).items():
            doubts.warnings[id_].append(sentence)
        support_words = SupportWords(support_rows)
        if support_words.is_enough:
            _check_task(support_words, rows, doubts)
        else:
            doubts.remarks.append(NOT_CHECKED.format("the support set has too few people"))
        doubts.remarks += self._compare_fillers(support, rows)
        self._note_missing_covariates(task, queries, doubts)
        for part in self.method.parts:
            if isinstance(part, FillsBlanks):
                _note_blanks(part, part.portable(task, Prepared()), queries, doubts)
        fitted = (parts.pop(0).fitted(None) for _ in self.method.parts)  # each goes, with its model, once it has scored
        return predict(fitted, queries, refuse, partial(final_scores, task, self.method))


def _located(model: LockedModel, elsewhere: PathLike | None) -> LockedModel:
    """An export's model on this machine. One from a folder must be there again, or `elsewhere`, with the same files."""
    if not model.is_folder:
        if elsewhere:
            raise StudyError(f"This export takes {model.name} from the hub or from HF_HOME. Leave --model out.")
        return model
    folder = Path(elsewhere or model.name).expanduser()
    if not folder.is_dir() or ModelLock().pin_revision(ModelSettings(name=str(folder))).revision != model.revision:
        raise StudyError(
            f"{folder} does not hold the model that this method was fitted with. Give its folder with --model."
        )
    return replace(model, name=str(folder))


class FromExport(Scorer):
    """The method in a folder that `da4icl export` wrote."""

    settings_come_from = "An export reads new files as its study did."

    def __init__(self, folder: Path, name: str | None, model: PathLike | None) -> None:
        export, self._arrays = exported.read(folder)
        self._export = export
        self.method = export.fitted_method
        if name not in (None, self.method.name):
            raise StudyError(f"{folder} holds {self.method.name} alone. Leave --method out.")
        self._job_settings = [
            setup.model_copy(update={"model": _located(setup.model, model)}) if setup.model else setup
            for setup in export.setups
        ]
        self.target = export.setups[0].task([], []).target
        self.reading = export.reading
        self.recogniser = export.recogniser
        self.is_synthetic = export.is_synthetic
        self.is_typed = export.is_typed
        self.why_no_answers = export.why_no_answers

    def _fitted_parts(self) -> Iterator[Fitted]:
        for number, (part, setup) in enumerate(zip(self.method.parts, self._job_settings, strict=True)):
            arrays = exported.of_part(self._arrays, number)
            stand_in = FromArrays(name=part.name, use=part.use, part=part, arrays=arrays)
            yield Fitted(stand_in, with_model(setup.task([], []), setup), Prepared(), held_out=[])

    def _predict(self, rows: Rows, refuse: Refuse, doubts: Doubts) -> Predictions:
        export = self._export
        queries = [as_transcript(row, None, labelled=False) for row in rows]
        _check_lengths(rows, export.usual_words, doubts, export.splits_characters)
        if common_words := exported.common_words(self._arrays):
            _check_task(common_words, rows, doubts)
        else:
            doubts.remarks.append(NOT_CHECKED.format("this export holds no list of common words"))
        for number, part in enumerate(self.method.parts):
            if isinstance(part, FillsBlanks):
                _note_blanks(part, exported.of_part(self._arrays, number), queries, doubts)
        parts = list(self._fitted_parts())
        mixing = exported.mixing(export, self._arrays)
        return predict(parts, queries, refuse, partial(mixing.scores, parts[0].task))
