"""A study as its jobs see it: its settings, its pinned models, and the checksums of its input."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import NamedTuple, Self

from da4icl.config.study import Settings
from da4icl.corpus.audio import corrections
from da4icl.corpus.files import input_checksum
from da4icl.corpus.folders import input_checksums
from da4icl.engine.lock import LockedModel, ModelLock, model_folder
from da4icl.fitting.export import Export
from da4icl.fitting.models import Setup
from da4icl.hashing import digest, package_checksum
from da4icl.methods.base import Method, OnModel
from da4icl.methods.exported import Exported
from da4icl.settings.types import ModelSettings


class Fold(NamedTuple):
    """The part of the support corpus that a task holds out. Where a fold is expected, None is the whole support set."""

    number: int
    repeat: int | None = None  # the seed that drew it and alone runs in it; None where it serves every seed


def fold_name(fold: Fold | None) -> str:
    """The name of the task in which this fold is held out, or none is."""
    if fold is None:
        return "whole"
    return f"fold{fold.number}" if fold.repeat is None else f"draw{fold.repeat}-fold{fold.number}"


def outer_folds(settings: Settings, repeats: int) -> list[Fold | None]:
    """The whole support set, which is a task even with no query, and then each fold of this many repeats."""
    folds = range(settings.folds or 0)
    return [None, *(Fold(number, repeat) for repeat in settings.repeats[:repeats] for number in folds)]


@dataclass(eq=False)
class Part:
    """What is scored: a method, or one part of a blend. Methods that would give the same scores share it."""

    method: Method  # named by its key, so that renaming a method reruns nothing
    setup: Setup
    repeats: int = 0  # of the cross-validation, in which it is scored
    tuned_repeats: int = 0  # and in how many of those it also scores the support set out of fold


@dataclass
class Study:
    """All that the keys of a study's jobs are made from."""

    settings: Settings
    parts: dict[str, list[Part]]  # by the name of a method
    recognisers: dict[str, LockedModel]  # by corpus
    corpora: dict[str, str]  # by name, a digest of its files
    corrections: dict[str, dict[str, str]]  # by corpus and path, the checksums of edited transcriptions
    unused_corrections: list[str]  # a warning for each folder that has some
    files: dict[str, str]  # by path, the checksums of the user's code, imported tables and the fold file
    code: str  # the package's checksum
    scikit_learn: str  # the version that draws the folds; under --sdm conda a job may see another

    @classmethod
    def of(cls, settings: Settings, lock: ModelLock, cluster: bool = False) -> Self:
        """Hashes the user's files, and pins each model in the lock, which it does not save."""
        pins = {model: lock.pin(model, cluster) for model in _models_of_methods(settings)}
        # On a cluster `auto` means bfloat16, unless the study's model is in float16, as on GPUs that lack bfloat16.
        lacks_bfloat16 = cluster and settings.model.dtype == "float16"
        files = [*(name for part in settings.parts for name in part.files), settings.fold_file]
        return cls(
            settings,
            parts=_parts(settings, pins),
            recognisers={
                name: lock.pin(model, cluster, lacks_bfloat16) for name, model in _recognisers(settings).items()
            },
            corpora={corpus.name: digest(input_checksums(corpus)) for corpus in settings.corpora},
            corrections={corpus.name: corrections.checksums(corpus) for corpus in settings.corpora},
            unused_corrections=list(corrections.unused_warnings(settings.corpora)),
            files={name: input_checksum(name) for name in files if name},
            code=package_checksum(),
            scikit_learn=version("scikit-learn"),
        )

    @property
    def all_parts(self) -> list[Part]:
        """Each part once, in an order that does not depend on the config's."""
        return sorted(
            {part: None for parts in self.parts.values() for part in parts}, key=lambda part: part.method.name
        )

    def language_models(self) -> dict[ModelSettings, Setup]:
        """The setup for each language model that the config names, the study's own first, and then exports'."""
        setups = {}
        for method in self.settings.methods:
            for entry, part in zip(method.parts, self.parts[method.name], strict=True):
                if isinstance(entry, OnModel):
                    setups[entry.model or self.settings.model] = part.setup
        setups = {model: setups[model] for model in _models_of_methods(self.settings) if model in setups}
        for part in self.all_parts:
            if isinstance(part.method, Exported) and (model := part.setup.model):
                pinned = {key: getattr(model, key) for key in ("name", "revision", "dtype", "quantize")}
                setups.setdefault(ModelSettings(**pinned, device=part.setup.device), part.setup)
        return setups


def _parts(settings: Settings, pins: Mapping[ModelSettings, LockedModel]) -> dict[str, list[Part]]:
    setups: dict[str, Setup] = {}  # the methods on one model share its jobs, and so its device
    shared: dict[tuple[str, Setup], Part] = {}
    parts = defaultdict(list)
    for method in settings.methods:
        for entry in method.parts:
            if isinstance(entry, Exported):
                setup = Export.named_by(entry, settings).setup
            else:
                setup = Setup.of(settings, entry, pins.__getitem__)
            setup = setups.setdefault(setup.model_dump_json(), setup)
            scored = entry.for_scoring().model_copy(update={"name": entry.key})
            part = shared.setdefault((scored.name, setup), Part(scored, setup))
            repeats = len(settings.repeats_of(method))
            part.repeats = max(part.repeats, repeats)
            if method.holds_out:
                part.tuned_repeats = max(part.tuned_repeats, repeats)
            parts[method.name].append(part)
    return dict(parts)


def _models_of_methods(settings: Settings) -> list[ModelSettings]:
    """The language models and encoders. The study's own is first, since the lock has its entry for the first."""
    models = {model for part in settings.parts if (model := settings.model_of(part))}
    return sorted(models, key=lambda model: (model != settings.model, model.key))


def _recognisers(settings: Settings) -> dict[str, ModelSettings]:
    return {corpus.name: corpus.audio.recogniser(settings.model) for corpus in settings.corpora if corpus.audio}


def fetch(settings: Settings, update: bool = False) -> None:
    """Downloads every model of the study."""
    lock = ModelLock()
    wanted = dict.fromkeys([*_models_of_methods(settings), *_recognisers(settings).values()])
    models = [lock.pin_revision(model, update) for model in wanted]
    for method in settings.methods:
        if isinstance(method, Exported):
            models += [setup.model for setup in Export.named_by(method, settings).setups if setup.model]
    for model in dict.fromkeys(models):
        print(f"{model.name} at {model.revision}: {model_folder(model, weights=True)}", file=sys.stderr)
    lock.save()
