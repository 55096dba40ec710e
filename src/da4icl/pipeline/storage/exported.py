"""The format of an exported method: JSON and plain arrays, so that opening one runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load_file, save

from da4icl.checks.common_words import CommonWords
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError
from da4icl.files import write_json
from da4icl.hashing import checksum
from da4icl.methods.abilities import Arrays
from da4icl.methods.base import Method
from da4icl.methods.fitting.calibration import stored_fit
from da4icl.methods.fitting.mixing import Mixing
from da4icl.methods.registry import method_from
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage.artifacts import sealed
from da4icl.settings import Reading

FORMAT = 3
MANIFEST = "export.json"
WEIGHTS = "weights.safetensors"
CARD = "README.md"
MIXING = "mixing"  # among the arrays, beside each part's
COMMON_WORDS = "common_words"  # likewise, unless the support set has too few people


class Export(BaseModel):
    """The manifest: all of an export but its arrays."""

    da4icl: str  # the version that wrote it
    method: dict[str, Any]
    setups: list[JobSettings]  # for each part
    calibration: dict[str, Any] | None
    reading: Reading
    recogniser: LockedModel | None
    usual_words: tuple[float, float]  # the lengths between which most support transcripts lie
    splits_characters: bool = False  # whether `usual_words` counts each Chinese character; format 1 counts clauses
    is_typed: bool  # no support transcript came from a recording
    is_synthetic: bool  # the support set was the bundled example
    why_no_answers: str | None = None  # how it failed in its own study; formats 1 and 2 do not say

    @property
    def fitted_method(self) -> Method:
        return method_from(self.method)


def _under(arrays: Arrays, heading: str) -> Arrays:
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{heading}/")}


def of_part(arrays: Arrays, number: int) -> Arrays:
    """The arrays of the part with this number."""
    return _under(arrays, str(number))


def common_words(arrays: Arrays) -> CommonWords | None:
    """The support set's common words, if the export holds them."""
    fields = _under(arrays, COMMON_WORDS)
    return CommonWords(**fields) if fields else None


def mixing(export: Export, arrays: Arrays) -> Mixing:
    """How an export makes one score from its parts' values."""
    fit = export.calibration
    return Mixing(arrays[MIXING], stored_fit(fit) if fit else None)


def write(
    folder: Path, export: Export, parts: list[Arrays], matrix: np.ndarray, card: str, words: CommonWords | None
) -> None:
    """Writes an export: each part's arrays, the matrix that mixes their values, the model card and the manifest."""
    arrays = {f"{number}/{name}": array for number, part in enumerate(parts) for name, array in part.items()}
    if words:
        arrays |= {f"{COMMON_WORDS}/{name}": array for name, array in words._asdict().items()}
    contiguous = {name: np.array(array, order="C") for name, array in (arrays | {MIXING: matrix}).items()}
    (folder / WEIGHTS).write_bytes(save(contiguous))  # `save_file` would shut the user's group out
    (folder / CARD).write_text(card, encoding="utf-8")
    head = {"format_version": FORMAT, "weights_sha256": checksum(folder / WEIGHTS)}
    write_json(folder / MANIFEST, sealed(head | export.model_dump(mode="json")))


def read(folder: Path) -> tuple[Export, Arrays]:
    """An export in any format up to today's, once it is seen to be whole."""
    again = "Copy the folder again, or export it again."
    if not (folder / MANIFEST).is_file():
        raise StudyError(f"{folder} has no {MANIFEST}. Give a folder that `da4icl export` wrote.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT:
            raise StudyError(f"{folder} was written by a newer da4icl. Upgrade da4icl.")
        export = Export.model_validate(manifest)
        parts = export.fitted_method.parts
        is_usable = len(parts) == len(export.setups) and all(part.is_portable for part in parts)
        if manifest != sealed(manifest) or not is_usable:
            raise ValueError
        if not (folder / WEIGHTS).is_file() or checksum(folder / WEIGHTS) != manifest["weights_sha256"]:
            raise StudyError(f"{folder / WEIGHTS} is missing or damaged. {again}")
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StudyError(f"{folder / MANIFEST} is damaged, or was edited. {again}") from None
    return export, load_file(folder / WEIGHTS)
