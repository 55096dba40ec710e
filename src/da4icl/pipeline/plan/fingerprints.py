"""All that the plan knows of the disk: checksums of the user's files, and the pinned models."""

import sys
from dataclasses import dataclass
from pathlib import Path

from da4icl.config.study import Settings
from da4icl.corpus.audio import corrections
from da4icl.corpus.contents import input_checksums
from da4icl.corpus.listing import file_checksum
from da4icl.engine.loading import model_folder
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.hashing import digest
from da4icl.pipeline.storage.artifacts import Artifact
from da4icl.pipeline.storage.migration import trained_in_format_1
from da4icl.settings import ModelSettings


@dataclass(frozen=True)
class Fingerprints:
    corpora: dict[str, str]  # by name, a digest of its files
    files: dict[str, str]  # by path, the checksums of retrieval functions, imported tables and the fold file
    models: dict[str, LockedModel]  # by `Method.model_key`, the study's own first
    encoders: dict[str, LockedModel]  # by name
    earlier: list[Artifact]  # costly work in an older format
    recognisers: dict[str, LockedModel]  # by corpus
    corrections: dict[str, dict[str, str]]  # by corpus and path, the checksums of edited transcriptions
    unused_corrections: list[str]  # a warning for each folder that has some


def _encoders(settings: Settings) -> list[ModelSettings]:
    return sorted({part.needs.encoder for part in settings.parts if part.needs.encoder}, key=lambda model: model.name)


def _language_models(settings: Settings) -> dict[str, ModelSettings]:
    return dict(
        sorted(
            {
                part.needs.model_key: settings.model_of(part) for part in settings.parts if part.needs.language_model
            }.items()
        )
    )


def _recognisers(settings: Settings) -> dict[str, ModelSettings]:
    return {corpus.name: corpus.audio.recogniser(settings.model) for corpus in settings.corpora if corpus.audio}


def needed_models(settings: Settings) -> list[ModelSettings]:
    return [*_language_models(settings).values(), *_encoders(settings), *dict.fromkeys(_recognisers(settings).values())]


def _pin_recogniser(wanted: ModelSettings, settings: Settings, lock: ModelLock, cluster: bool) -> LockedModel:
    """On a cluster `auto` means bfloat16, unless the study's model is in float16, as on cards that lack bfloat16."""
    locked = lock.pin(wanted, cluster)
    if not (cluster and settings.model.dtype == "float16" and wanted.dtype == "auto" and locked.dtype == "bfloat16"):
        return locked
    # The pin must stay one for `auto`. Jobs and later commands ask for that, and would otherwise choose anew.
    entry = lock._entry(wanted, locked.is_folder)
    for pin in (entry, *entry.get("also", {}).values()):
        if pin.get("chosen_for") == {"device": wanted.device, "dtype": "auto"}:
            pin["dtype"] = "float16"
    return lock.pin(wanted, cluster)


def take_fingerprints(settings: Settings, lock: ModelLock, cluster: bool = False) -> Fingerprints:
    files = [*(name for part in settings.parts for name in part.needs.files), settings.fold_file]
    return Fingerprints(
        {corpus.name: digest(input_checksums(corpus)) for corpus in settings.corpora},
        {name: file_checksum(Path(name).expanduser()) for name in files if name},
        {key: lock.pin(model, cluster) for key, model in _language_models(settings).items()},
        {encoder.name: lock.pin(encoder) for encoder in _encoders(settings)},
        trained_in_format_1(),
        {name: _pin_recogniser(model, settings, lock, cluster) for name, model in _recognisers(settings).items()},
        {corpus.name: corrections.checksums(corpus) for corpus in settings.corpora},
        list(corrections.unused_warnings(settings.corpora)),
    )


def fetch(settings: Settings, update: bool = False) -> None:
    """Downloads every model of the study."""
    lock = ModelLock()
    for wanted in needed_models(settings):
        model = lock.pin_revision(wanted, update)
        print(f"{model.name} at {model.revision}: {model_folder(model, weights=True)}", file=sys.stderr)
    lock.save()
