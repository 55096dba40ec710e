"""A method that another study exported, to be validated on this study's people."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from da4icl.methods.base import External, Needs
from da4icl.settings.types import ModelSettings, Name
from da4icl.target import Target

MANIFEST = "export.json"  # which has the checksum of the weights
FIXED = {"seeds": 1, "calibrate": False, "min_sensitivity": None}  # whatever the study's defaults are


class Exported(External):
    """A fixed method that another study exported, with its own model, prompt and threshold."""

    path: Name
    """A folder that `da4icl export` wrote."""
    model: ModelSettings | None = None
    """Where the export's language model lies now, if that came from a folder."""

    @model_validator(mode="after")
    def _is_fixed(self) -> Self:
        if changed := [key for key, value in FIXED.items() if getattr(self, key) != value]:
            raise ValueError(f"an exported method is fixed, and so is its threshold. Remove `{changed[0]}`.")
        return self

    @property
    def needs(self) -> Needs:
        return Needs(gpu=True)

    @property
    def files(self) -> list[str]:
        return [str(Path(self.path, MANIFEST))]

    def description(self, target: Target) -> str:
        return "a fixed model that was developed in another study"
