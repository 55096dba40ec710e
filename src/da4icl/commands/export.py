"""`da4icl export`: a fitted method in a folder of its own, without the transcripts that it was fitted on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from da4icl import __version__
from da4icl.checks import novelty
from da4icl.checks.common_words import CommonWords
from da4icl.checks.other_task import SupportWords
from da4icl.checks.standing import why_no_answers
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, some
from da4icl.files import keep_private, private_folder
from da4icl.measures.single_words import FEWEST_SPEAKERS
from da4icl.methods.abilities import Portable, Trains
from da4icl.methods.base import Method
from da4icl.methods.fitting.mixing import mixing_of
from da4icl.methods.registry import METHODS
from da4icl.pipeline.storage import exported, results_folder, schemas
from da4icl.pipeline.storage.finished import Finished
from da4icl.pipeline.storage.history import Run
from da4icl.pipeline.storage.stored_run import finished, reading_of
from da4icl.report.model_card import model_card
from da4icl.report.wording import listed
from da4icl.settings import Reading


def _why_not_portable(part: Method) -> str:
    """The rest of a sentence that begins with the part's name."""
    needs = part.needs
    if part.code_files:
        return f"runs your own code in {part.code_files[0]}, and an export holds no code"
    if isinstance(part, Trains):
        return "is a fine-tuned network, whose weights can memorise transcripts"
    if needs.predictions_file or not needs.words:
        return "has learned nothing from the words"
    if needs.main_index and needs.main_index.pairs:
        return "puts support transcripts into every prompt, so it cannot work without them"
    return "fits no weights of its own"


def _holds_rare_terms(part: Method) -> bool:
    return getattr(part, "min_people", FEWEST_SPEAKERS) < FEWEST_SPEAKERS


def _can_be_exported(method: Method) -> bool:
    return all(part.is_portable and not _holds_rare_terms(part) for part in method.parts)


def _check(stored: Finished, folder: Path) -> None:
    name = stored.method.name
    able = [method.name for method in stored.settings.methods if _can_be_exported(method)]
    choice = f" Or choose with --method: {some(able)}." if able else ""
    for part in stored.method.parts:
        if not part.is_portable:
            kinds = listed(use for use, (kind, _) in METHODS.items() if kind.is_portable)
            raise StudyError(
                f"{name} cannot be exported: {part.name} {_why_not_portable(part)}. Only {kinds} can, and their "
                f"blends, such as `recipe`. Add one to the study's methods, and run it.{choice}"
            )
    if any(map(_holds_rare_terms, stored.method.parts)):
        raise StudyError(
            f"{name} cannot be exported: its TF-IDF uses rare words, which would reveal what single people said. Write "
            f"`{{use: tfidf, min_people: {FEWEST_SPEAKERS}}}` in place of `tfidf`, or use the built-in `recipe`, and "
            f"run the study again.{choice}"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise StudyError(f"{folder} exists, and nothing was changed. Choose a new or empty folder.")


def _with_absolute_path(model: LockedModel | None) -> LockedModel | None:
    if model and model.is_folder:
        return replace(model, name=str(Path(model.name).expanduser().absolute()))
    return model


def _without_study_files(reading: Reading) -> Reading:
    """The reading settings without those that are about the study's own files and ids."""
    audio = reading.audio.model_copy(update={"segments": None}) if reading.audio else None
    return reading.model_copy(update={"speaker_file": None, "one_speaker": False, "audio": audio})


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """Yields a scratch folder, which takes the place of `folder` once all is written."""
    parent = folder.absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".export-", dir=parent) as scratch:
        new = Path(scratch, "new")
        private_folder(new)
        yield new
        keep_private(new)
        new.replace(folder)


def export(folder: Path, name: str | None = None) -> list[str]:
    """Writes the method of this name, or the study's default one, to the folder. Returns lines for the user."""
    folder = Path(folder).expanduser()
    stored = finished(name)
    _check(stored, folder)
    method = stored.method
    note = stored.run.get("note")
    parts = stored.parts(None)
    fitted = [part.fitted(None) for part in parts]
    task = fitted[0].task
    support = [row for row in schemas.read_rows(parts[0].data.support[0]) if row["id"] in task.by_id]
    mixing = mixing_of(task, method, [part.held_out for part in fitted])
    reading, recogniser = reading_of(stored)
    shown = Run(results_folder.RESULTS, "the last run")
    metrics = shown.table("metrics")
    setups = [part.data.setup for part in parts]
    manifest = exported.Export(
        da4icl=__version__,
        method=method.model_dump(mode="json"),
        setups=[setup.model_copy(update={"model": _with_absolute_path(setup.model)}) for setup in setups],
        calibration=mixing.calibration._asdict() if mixing.calibration else None,
        reading=_without_study_files(reading),
        recogniser=_with_absolute_path(recogniser),
        usual_words=novelty.usual_words(transcript.text for transcript in task.support),
        splits_characters=True,
        is_typed=novelty.is_typed(support),
        is_synthetic=bool(note),
        why_no_answers=why_no_answers(method.name, task.target, metrics, shown.table("predictions")),
    )
    arrays = [cast(Portable, part.method).portable(part.task, part.prepared) for part in fitted]
    models = [setup.model for setup in manifest.setups if setup.model]
    card = model_card(method, stored.settings, support, metrics, models, note)
    with _new_folder(folder) as new:
        exported.write(new, manifest, arrays, mixing.matrix, card, CommonWords.of(SupportWords(support)))
    return [
        f"Wrote {method.name} to {folder}. Use it with `da4icl predict PATH --from {folder}`.",
        f"Before you share it, read in {folder / exported.CARD} what can still be learned from it.",
        *([f"{manifest.why_no_answers} So it gives margins, and no answers."] if manifest.why_no_answers else []),
        *(f"It needs the model in {model.name}, which is not copied." for model in models if model.is_folder),
    ]
