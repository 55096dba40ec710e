"""What `da4icl doctor` measured of each model, kept for estimates of time and memory."""

import json
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel, PositiveFloat, TypeAdapter

from da4icl.engine.lock import LockedModel
from da4icl.files import private_folder, write_json
from da4icl.pipeline.storage.artifacts import ARTIFACTS

FILE = ARTIFACTS / "doctor.json"


class Measured(BaseModel):
    """One model on one device."""

    model: LockedModel
    in_slurm: bool
    device: str
    device_memory: int
    tokens_per_second: PositiveFloat


def _stored() -> list[Measured]:
    """All measurements, the newest first. These are only estimates, so a damaged file counts as none."""
    with suppress(OSError, ValueError):
        return TypeAdapter(list[Measured]).validate_python(json.loads(FILE.read_bytes()))
    return []


def keep(new: Measured) -> None:
    """Stores a measurement, in place of an earlier one of that model in the same kind of place."""
    others = [entry for entry in _stored() if (entry.model, entry.in_slurm) != (new.model, new.in_slurm)]
    with suppress(OSError):  # a study that is read-only
        private_folder(ARTIFACTS)
        write_json(FILE, [entry.model_dump() for entry in (new, *others)])


def in_slurm(model: LockedModel | None) -> Measured | None:
    """What was measured of this model in a SLURM job."""
    return next((entry for entry in _stored() if entry.model == model and entry.in_slurm), None)


def nearest(model: LockedModel) -> Measured | None:
    """The newest measurement of this model: here, or in a SLURM job, whose dtype is not this machine's."""
    alike = (entry for entry in _stored() if replace(entry.model, dtype=model.dtype) == model)
    return next((entry for entry in alike if entry.in_slurm or entry.model == model), None)
