"""All that the plan knows of the disk: checksums of the user's files, and the pinned models."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass

from da4icl.config.study import Settings
from da4icl.corpus.audio import corrections
from da4icl.corpus.contents import input_checksums
from da4icl.corpus.listing import input_checksum
from da4icl.engine.loading import model_folder
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.hashing import digest
from da4icl.pipeline.pins import Pins
from da4icl.pipeline.storage.artifacts import ARTIFACTS, Artifact, Damaged
from da4icl.settings import ModelSettings

# The code digests of the jobs that trained, tuned and scored BERT and LoRA in format 1.
# Their numbers are those of version 1.
_TRAINED_CODE = {
    "282360fedb012ce06eb6",
    "ab4562d21c8b88e41cbb",
    "036ccba719b79a68481e",
    "3001f2a52160f3db27c8",
    "bcd2f6e9a014569ef6bd",
    "edb349bfb63765e5a535",
}


@dataclass(frozen=True)
class Fingerprints:
    """What goes into the jobs' keys besides the settings and the code."""

    corpora: dict[str, str]  # by name, a digest of its files
    files: dict[str, str]  # by path, the checksums of the user's code, imported tables and the fold file
    models: dict[str, LockedModel]  # by `Needs.model_key`, the study's own first
    encoders: dict[str, LockedModel]  # by name
    earlier: list[Artifact]  # costly work in an older format
    recognisers: dict[str, LockedModel]  # by corpus
    corrections: dict[str, dict[str, str]]  # by corpus and path, the checksums of edited transcriptions
    unused_corrections: list[str]  # a warning for each folder that has some

    @property
    def pins(self) -> Pins:
        return Pins(self.files, self.models, self.encoders, self.recognisers)


def _encoders(settings: Settings) -> list[ModelSettings]:
    return sorted({part.needs.encoder for part in settings.parts if part.needs.encoder}, key=lambda model: model.name)


def _language_models(settings: Settings) -> dict[str, ModelSettings]:
    models = {part.needs.model_key: settings.model_of(part) for part in settings.parts if part.needs.language_model}
    return dict(sorted(models.items()))


def _recognisers(settings: Settings) -> dict[str, ModelSettings]:
    return {corpus.name: corpus.audio.recogniser(settings.model) for corpus in settings.corpora if corpus.audio}


def needed_models(settings: Settings) -> list[ModelSettings]:
    """The study's language models, encoders and recognisers."""
    return [*_language_models(settings).values(), *_encoders(settings), *dict.fromkeys(_recognisers(settings).values())]


def _pin_recogniser(wanted: ModelSettings, settings: Settings, lock: ModelLock, cluster: bool) -> LockedModel:
    """On a cluster `auto` means bfloat16, unless the study's model is in float16, as on cards that lack bfloat16."""
    return lock.pin(wanted, cluster, lacks_bfloat16=cluster and settings.model.dtype == "float16")


def _trained_in_format_1() -> list[Artifact]:
    """The artifacts in format 1 that hold trained weights, or margins from those."""
    artifacts = []
    for stage in ("train", "score", "tune"):
        for folder in sorted((ARTIFACTS / stage).glob("*/")):
            with suppress(Damaged):
                artifact = Artifact(stage, folder.name)
                if re.fullmatch("[0-9a-f]+", folder.name) and artifact.record()["node"]["code"] in _TRAINED_CODE:
                    artifacts.append(artifact)
    return artifacts


def take_fingerprints(settings: Settings, lock: ModelLock, cluster: bool = False) -> Fingerprints:
    """Hashes the user's files, and pins each model in the lock, which it does not save."""
    files = [*(name for part in settings.parts for name in part.input_files), settings.fold_file]
    recognisers = _recognisers(settings)
    return Fingerprints(
        corpora={corpus.name: digest(input_checksums(corpus)) for corpus in settings.corpora},
        files={name: input_checksum(name) for name in files if name},
        models={key: lock.pin(model, cluster) for key, model in _language_models(settings).items()},
        encoders={encoder.name: lock.pin(encoder) for encoder in _encoders(settings)},
        earlier=_trained_in_format_1(),
        recognisers={name: _pin_recogniser(model, settings, lock, cluster) for name, model in recognisers.items()},
        corrections={corpus.name: corrections.checksums(corpus) for corpus in settings.corpora},
        unused_corrections=list(corrections.unused_warnings(settings.corpora)),
    )


def fetch(settings: Settings, update: bool = False) -> None:
    """Downloads every model of the study."""
    lock = ModelLock()
    for wanted in needed_models(settings):
        model = lock.pin_revision(wanted, update)
        print(f"{model.name} at {model.revision}: {model_folder(model, weights=True)}", file=sys.stderr)
    lock.save()
