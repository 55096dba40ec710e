"""The exact models and files of a run, for its record."""

from dataclasses import dataclass

from da4icl.engine.lock import LockedModel


@dataclass(frozen=True)
class Pins:
    """The part of the `Fingerprints` that `run.json` gives."""

    files: dict[str, str]  # by path, the checksums of the user's code, imported tables and the fold file
    models: dict[str, LockedModel]  # by `Needs.model_key`, the study's own first
    encoders: dict[str, LockedModel]  # by name
    recognisers: dict[str, LockedModel]  # by corpus
