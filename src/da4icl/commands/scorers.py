"""What `predict` scores with: a study's last run, or an exported method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from da4icl.checks import novelty
from da4icl.commands.new_transcripts import PathLike
from da4icl.corpus.listing import file_checksum
from da4icl.corpus.overlap import Entry
from da4icl.corpus.speech import filler_warnings
from da4icl.corpus.words import count_words
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.errors import StudyError
from da4icl.methods.base import Method
from da4icl.methods.baselines import shared_covariates
from da4icl.methods.fitting.fitted import Fitted, Predictions, Refuse, final_scores, predict
from da4icl.methods.fitting.mixing import FromArrays
from da4icl.methods.fitting.rows import as_transcript
from da4icl.methods.task import Prepared, Score
from da4icl.pipeline.in_process import with_model
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage import exported, schemas
from da4icl.pipeline.storage.stored_run import finished, reading_of
from da4icl.settings import ModelSettings, Reading
from da4icl.study_folder import in_study, opened
from da4icl.target import Target, target_of

RATE_WORDS = 200  # fewer say nothing about how often fillers are transcribed
NO_BETTER = "{} did no better than chance on held-out support transcripts, so this means little."

Rows = Sequence[Mapping[str, Any]]


class Outcome(NamedTuple):
    scores: list[Score]
    doubts: dict[str, list[str]]  # by id
    remarks: list[str]  # on all of them


class Scorer:
    method: Method
    target: Target
    reading: Reading
    recogniser: LockedModel | None
    is_synthetic: bool
    is_typed: bool  # no support transcript came from a recording
    settings_come_from: str
    home = Path()  # where its relative paths start
    where = ModelSettings()
    new_corpus = "new"

    def score(self, rows: Rows, refuse: Refuse) -> Outcome:
        """It is called in `home`."""
        raise NotImplementedError


def _add_doubts(doubts: dict[str, list[str]], predictions: Predictions, method: Method) -> None:
    """Adds to each transcript's doubts those that scoring it has shown."""
    for id_, limits in predictions.cuts.items():
        doubts[id_] += [f"It was cut to {limit} tokens." for limit in limits]
    if predictions.calibration and predictions.calibration.slope == 0:
        for sentences in doubts.values():
            sentences.append(NO_BETTER.format(method.name))


class FromStudy(Scorer):
    settings_come_from = "predict uses the settings of the last run: if you change one, `da4icl run` first."

    def __init__(self, study: Path, name: str | None) -> None:
        if not study.is_dir():
            raise StudyError(f"{study}: no such folder. Give the folder that holds the study's config.yaml.")
        with opened(study):
            self._stored = stored = finished(name)
        self.home, self.method, self.where = study, stored.method, stored.settings.model
        if any(part.needs.predictions_file for part in self.method.parts):
            raise StudyError(
                f"{self.method.name} rests on imported predictions, so it cannot score new text. Choose another method."
            )
        self.target, self.is_synthetic = (
            target_of(stored.settings.label_names, stored.settings.quantity),
            bool(stored.run["note"]),
        )
        self.reading, self.recogniser = reading_of(stored)
        self.new_corpus = "new" if stored.settings.support != "new" else "further"

    def score(self, rows: Rows, refuse: Refuse) -> Outcome:
        stored, method = self._stored, self.method
        for file in (file for part in method.parts for file in part.needs.files):
            if file_checksum(in_study(file)) != stored.run["input_checksums"].get(file):
                raise StudyError(f"{file} changed after the last run. Run the study again.")
        parts, queries = stored.parts(None), [as_transcript(r, stored.settings.quantity, labelled=False) for r in rows]
        task, known = replace(parts[0].data.task(), frozen=None), schemas.read_rows(parts[0].data.support[0])
        support, self.is_typed = [Entry.of(row) for row in known if row["id"] in task.by_id], novelty.is_typed(known)
        doubts = novelty.doubts(support, list(map(Entry.of, rows)))
        read = shared_covariates([name for part in method.parts for name in part.needs.covariates], task.support)
        for query in queries:
            doubts[query.id] += [
                f"It has no {name}, which the method uses." for name in read if name not in query.covariates
            ]
        fitted = (parts.pop(0).fitted(None) for _ in method.parts)  # each goes, with its model, once it has scored
        predictions = predict(fitted, queries, refuse, partial(final_scores, task, method))
        _add_doubts(doubts, predictions, method)
        scores = predictions.scores
        texts = {
            stored.settings.support: [e.text for e in support],
            "the new transcripts": [row["text"] for row in rows],
        }
        return Outcome(
            scores, doubts, filler_warnings(texts) * (sum(count_words(r["text"]) for r in rows) >= RATE_WORDS)
        )


def _found(model: LockedModel, given: PathLike | None) -> LockedModel:
    """A model that came from a folder must be there again, or where the user says, with the same files."""
    if not model.is_folder:
        if given:
            raise StudyError(f"This export takes {model.name} from the hub or from HF_HOME. Leave --model out.")
        return model
    folder = Path(given or model.name).expanduser()
    if not folder.is_dir() or ModelLock().pin_revision(ModelSettings(name=str(folder))).revision != model.revision:
        raise StudyError(
            f"{folder} does not hold the model that this method was fitted with. Give its folder with --model."
        )
    return replace(model, name=str(folder))


class FromExport(Scorer):
    settings_come_from = "An export reads new files as its study did."

    def __init__(self, folder: Path, name: str | None, model: PathLike | None) -> None:
        self._export, self._arrays = export, _ = exported.read(folder)
        self.method, self.reading, self.recogniser = export.fitted_method, export.reading, export.recogniser
        if name not in (None, self.method.name):
            raise StudyError(f"{folder} holds {self.method.name} alone. Leave --method out.")
        self._setups: list[JobSettings] = [
            s.model_copy(update={"model": s.model and _found(s.model, model)}) for s in export.setups
        ]
        self.target, self.is_synthetic, self.is_typed = (
            self._setups[0].task([], []).target,
            export.is_synthetic,
            export.is_typed,
        )

    def score(self, rows: Rows, refuse: Refuse) -> Outcome:
        export, parts = self._export, self.method.parts
        queries = [as_transcript(row, None, labelled=False) for row in rows]
        doubts = {
            q.id: list(novelty.plain_doubts(q.text, *export.usual_words, export.splits_characters)) for q in queries
        }
        fitted = [
            Fitted(
                FromArrays(name=part.name, use=part.use, part=part, arrays=exported.of_part(self._arrays, number)),
                with_model(setup.task([], []), setup),
                Prepared(),
                held_out=[],
            )
            for number, (part, setup) in enumerate(zip(parts, self._setups, strict=True))
        ]
        mixing = exported.mixing(export, self._arrays)
        predictions = predict(fitted, queries, refuse, partial(mixing.scores, fitted[0].task))
        _add_doubts(doubts, predictions, self.method)
        return Outcome(predictions.scores, doubts, [])
