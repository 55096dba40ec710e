"""What `da4icl doctor` measured of each model, kept for estimates of time and memory."""

import json
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel, PositiveFloat, TypeAdapter

from da4icl.engine.lock import LockedModel
from da4icl.files import write_json
from da4icl.pipeline.storage.artifacts import ARTIFACTS

FILE = ARTIFACTS / "doctor.json"


class Measured(BaseModel):
    model: LockedModel
    in_slurm: bool
    device: str
    device_memory: int
    tokens_per_second: PositiveFloat


def _stored() -> list[Measured]:
    """The newest first. These are only estimates, so a damaged file counts as none."""
    with suppress(OSError, ValueError):
        return TypeAdapter(list[Measured]).validate_python(json.loads(FILE.read_bytes()))
    return []


def keep(new: Measured) -> None:
    others = (each for each in _stored() if (each.model, each.in_slurm) != (new.model, new.in_slurm))
    with suppress(OSError):  # a study that is read-only
        write_json(FILE, [each.model_dump() for each in (new, *others)])


def in_slurm(model: LockedModel | None) -> Measured | None:
    return next((each for each in _stored() if each.model == model and each.in_slurm), None)


def nearest(model: LockedModel) -> Measured | None:
    """The newest, here or in a SLURM job, which does not take its dtype from this machine."""
    alike = (each for each in _stored() if replace(each.model, dtype=model.dtype) == model)
    return next((each for each in alike if each.in_slurm or each.model == model), None)
