"""An export: a fitted method in a folder of its own. It holds JSON and plain arrays, so opening it runs no code."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load_file, save

from da4icl import __version__
from da4icl.config.study import Settings
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.errors import StudyError
from da4icl.files import in_study, sealed, write_json
from da4icl.findings import stop_on
from da4icl.fitting.fitted import Fitted, under
from da4icl.fitting.models import Models, Setup
from da4icl.hashing import checksum
from da4icl.methods.base import Portable
from da4icl.methods.exported import MANIFEST, Exported
from da4icl.methods.registry import method_from
from da4icl.methods.task import ANY_SEED, Arrays, Score
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings, Reading

FORMAT = 3
WEIGHTS = "weights.safetensors"
COMMON_WORDS = "common_words"  # among the arrays, unless the support set has too few people


class StudyFacts(BaseModel):
    """What others must know of the study that a method was fitted in. An export's manifest has these keys."""

    reading: Reading
    recogniser: LockedModel | None
    usual_words: tuple[float, float]  # the lengths between which most support transcripts lie
    splits_characters: bool = False  # whether `usual_words` counts each Chinese character; format 1 counts clauses
    is_typed: bool  # no support transcript came from a recording
    is_synthetic: bool  # the support set was the bundled example
    # Formats 1 and 2 lack these.
    why_no_answers: str | None = None  # how it failed in its own study
    profile: dict[str, str] = {}  # its task, its population and its main figures, each as a reader sees it


def _located(setup: Setup, elsewhere: str | os.PathLike[str] | None, option: str) -> Setup:
    """An export's setup on this machine. A model's folder must be there again, or `elsewhere`, with the same files."""
    model = setup.model
    if not (model and model.is_folder):
        if model and elsewhere:
            raise StudyError(f"This export takes {model.name} from the hub or from HF_HOME. Leave {option} out.")
        return setup
    folder = Path(elsewhere or model.name).expanduser()
    is_there = in_study(str(folder)).is_dir()
    if not is_there or ModelLock().pin_revision(ModelSettings(name=str(folder))).revision != model.revision:
        raise StudyError(
            f"{folder} does not hold the model that this method was fitted with. Give its folder with {option}."
        )
    return setup.model_copy(update={"model": replace(model, name=str(folder))})


class Export(NamedTuple):
    """The contents of an export's folder, but for its model card."""

    facts: StudyFacts
    fitted: Fitted
    common_words: Arrays

    def write(self, folder: Path) -> None:
        settings, arrays = self.fitted.save()
        arrays |= {f"{COMMON_WORDS}/{name}": array for name, array in self.common_words.items()}
        contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
        (folder / WEIGHTS).write_bytes(save(contiguous))  # `save_file` would shut the user's group out
        head = {"format_version": FORMAT, "da4icl": __version__, "weights_sha256": checksum(folder / WEIGHTS)}
        write_json(folder / MANIFEST, sealed(head | settings | self.facts.model_dump(mode="json")))

    @classmethod
    def read(cls, folder: Path) -> Self:
        """An export in any format up to today's, once it is seen to be whole."""
        again = "Copy the folder again, or export it again."
        if not (folder / MANIFEST).is_file():
            raise StudyError(f"{folder} has no {MANIFEST}. Give a folder that `da4icl export` wrote.")
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format_version"] > FORMAT:
                raise StudyError(f"{folder} was written by a newer da4icl. Upgrade da4icl.")
            facts = StudyFacts.model_validate(manifest)
            method = method_from(manifest["method"])
            if manifest != sealed(manifest) or not all(isinstance(part, Portable) for part in method.parts):
                raise ValueError
            if not (folder / WEIGHTS).is_file() or checksum(folder / WEIGHTS) != manifest["weights_sha256"]:
                raise StudyError(f"{folder / WEIGHTS} is missing or damaged. {again}")
            arrays = load_file(folder / WEIGHTS)
            fitted = Fitted.load(method, manifest, arrays)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise StudyError(f"{folder / MANIFEST} is damaged, or was edited. {again}") from None
        return cls(facts, fitted, under(arrays, COMMON_WORDS))

    @classmethod
    def named_by(cls, method: Exported, settings: Settings) -> Self:
        """The export that one of a study's methods names, ready to run on the study's device."""
        elsewhere = method.model.name if method.model else None
        export = cls.read(in_study(method.path)).located(elsewhere, "the method's `model`")
        where = (method.model or settings.model).model_dump(include={"device", "threads"})
        setups = (setup.model_copy(update=where) for setup in export.setups)
        return export._replace(fitted=export.fitted.with_setups(setups))

    @property
    def setups(self) -> list[Setup]:
        return [part.setup for part in self.fitted.parts]

    @property
    def setup(self) -> Setup:
        """That of the first part with a language model, or else of the first part."""
        return max(self.setups, key=lambda setup: setup.model is not None)

    def located(self, model: str | os.PathLike[str] | None, option: str) -> Self:
        """The export with its model's folder where that lies now. `option` is how a user names that folder."""
        return self._replace(fitted=self.fitted.with_setups(_located(setup, model, option) for setup in self.setups))

    def score(self, queries: Sequence[Transcript], models: Models) -> list[Score]:
        """A study's queries' scores, which hold for every seed."""
        texts_alone = [replace(query, embedding=None, states=None) for query in queries]  # those are of another prompt
        scores = self.fitted.score(texts_alone, models, lambda too_long: stop_on(too_long.values()), keep=True)
        return [score._replace(seed=ANY_SEED) for score in scores]
