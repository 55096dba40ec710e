"""`da4icl export`: a fitted method in a folder of its own, without the transcripts that it was fitted on."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from da4icl import __version__
from da4icl.checks import novelty
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError, some
from da4icl.files import keep_private
from da4icl.methods.abilities import Portable, Trains
from da4icl.methods.base import Method
from da4icl.methods.fitting.mixing import mixing_of
from da4icl.methods.registry import METHODS
from da4icl.pipeline.storage import exported, results_folder, schemas
from da4icl.pipeline.storage.finished import Finished
from da4icl.pipeline.storage.stored_run import finished, reading_of
from da4icl.report.card import model_card


def _why_not_portable(part: Method) -> str:
    """The rest of a sentence that begins with the part's name."""
    needs = part.needs
    if isinstance(part, Trains):
        return "is a fine-tuned network, whose weights can memorise transcripts"
    if needs.predictions_file or not needs.words:
        return "has learned nothing from the words"
    if needs.main_index and needs.main_index.pairs:
        return "puts support transcripts into every prompt, so it cannot work without them"
    return "fits no weights of its own"


def _check(stored: Finished, folder: Path) -> None:
    if refused := [part for part in stored.method.parts if not part.is_portable]:
        part, able = refused[0], [m.name for m in stored.settings.methods if all(p.is_portable for p in m.parts)]
        kinds = " and ".join(name for name, (kind, _) in METHODS.items() if kind.is_portable)
        raise StudyError(
            f"{stored.method.name} cannot be exported: {part.name} {_why_not_portable(part)}. Only {kinds} and their "
            "blends can. " + (f"Choose with --method: {some(able)}." if able else "Add one to the study, and run it.")
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise StudyError(f"{folder} exists, and nothing was changed. Choose a new or empty folder.")


def _anywhere(model: LockedModel | None) -> LockedModel | None:
    return replace(model, name=str(Path(model.name).expanduser().absolute())) if model and model.is_folder else model


def export(folder: Path, name: str | None = None) -> list[str]:
    """Gives lines for the user."""
    folder = Path(folder).expanduser()
    stored = finished(name)
    _check(stored, folder)
    parts, (reading, recogniser) = stored.parts(None), reading_of(stored)
    fitted = [part.fitted(None) for part in parts]
    task, mixing = fitted[0].task, mixing_of(fitted[0].task, stored.method, [part.held_out for part in fitted])
    rows = [row for row in schemas.read_rows(parts[0].data.support[0]) if row["id"] in task.by_id]
    # These name the study's own files and ids.
    audio = reading.audio and reading.audio.model_copy(update={"segments": None})
    made = exported.Export(
        da4icl=__version__,
        method=stored.method.model_dump(mode="json"),
        setups=[part.data.setup.model_copy(update={"model": _anywhere(part.data.setup.model)}) for part in parts],
        calibration=mixing.calibration and mixing.calibration._asdict(),
        reading=reading.model_copy(update={"speaker_file": None, "audio": audio}),
        recogniser=_anywhere(recogniser),
        usual_words=novelty.usual_words(transcript.text for transcript in task.support),
        splits_characters=True,
        is_typed=novelty.is_typed(rows),
        is_synthetic=bool(stored.run["note"]),
    )
    arrays = [cast(Portable, part.method).portable(part.task, part.prepared) for part in fitted]
    models = [setup.model for setup in made.setups if setup.model]
    card = model_card(
        stored.method, stored.settings, rows, results_folder.read_table("metrics"), models, stored.run["note"]
    )
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".export-", dir=folder.absolute().parent) as scratch:
        (new := Path(scratch, "new")).mkdir()
        exported.write(new, made, arrays, mixing.matrix, card)
        keep_private(new)
        new.replace(folder)
    return [
        f"Wrote {stored.method.name} to {folder}. Use it with `da4icl predict PATH --from {folder}`.",
        f"Before you share it, read in {folder / exported.CARD} what can still be learned from it.",
        *(f"It needs the model in {model.name}, which is not copied." for model in models if model.is_folder),
    ]
