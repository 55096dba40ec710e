"""The format of an exported method: JSON and plain arrays, so that opening one runs no code."""

import json
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load_file, save

from da4icl.checks.novelty import CommonWords
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError
from da4icl.files import sealed, write_json
from da4icl.fitting.fitted import Fitted, under
from da4icl.hashing import checksum
from da4icl.methods.base import Portable
from da4icl.methods.registry import method_from
from da4icl.settings.study import Reading

FORMAT = 3
MANIFEST = "export.json"
WEIGHTS = "weights.safetensors"
CARD = "README.md"
COMMON_WORDS = "common_words"  # among the arrays, unless the support set has too few people


class Export(BaseModel):
    """What an export's manifest has besides the settings of its `Fitted` method."""

    da4icl: str  # the version that wrote it
    reading: Reading
    recogniser: LockedModel | None
    usual_words: tuple[float, float]  # the lengths between which most support transcripts lie
    splits_characters: bool = False  # whether `usual_words` counts each Chinese character; format 1 counts clauses
    is_typed: bool  # no support transcript came from a recording
    is_synthetic: bool  # the support set was the bundled example
    why_no_answers: str | None = None  # how it failed in its own study; formats 1 and 2 do not say


def write(folder: Path, export: Export, fitted: Fitted, words: CommonWords | None, card: str) -> None:
    """Writes the arrays, the model card and the manifest."""
    settings, arrays = fitted.save()
    if words:
        arrays |= {f"{COMMON_WORDS}/{name}": array for name, array in words._asdict().items()}
    contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
    (folder / WEIGHTS).write_bytes(save(contiguous))  # `save_file` would shut the user's group out
    (folder / CARD).write_text(card, encoding="utf-8")
    head = {"format_version": FORMAT, "weights_sha256": checksum(folder / WEIGHTS)}
    write_json(folder / MANIFEST, sealed(head | settings | export.model_dump(mode="json")))


def read(folder: Path) -> tuple[Export, Fitted, CommonWords | None]:
    """An export in any format up to today's, once it is seen to be whole."""
    again = "Copy the folder again, or export it again."
    if not (folder / MANIFEST).is_file():
        raise StudyError(f"{folder} has no {MANIFEST}. Give a folder that `da4icl export` wrote.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT:
            raise StudyError(f"{folder} was written by a newer da4icl. Upgrade da4icl.")
        export = Export.model_validate(manifest)
        method = method_from(manifest["method"])
        if manifest != sealed(manifest) or not all(isinstance(part, Portable) for part in method.parts):
            raise ValueError
        if not (folder / WEIGHTS).is_file() or checksum(folder / WEIGHTS) != manifest["weights_sha256"]:
            raise StudyError(f"{folder / WEIGHTS} is missing or damaged. {again}")
        arrays = load_file(folder / WEIGHTS)
        fitted = Fitted.load(method, manifest, arrays)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StudyError(f"{folder / MANIFEST} is damaged, or was edited. {again}") from None
    words = under(arrays, COMMON_WORDS)
    return export, fitted, CommonWords(**words) if words else None
