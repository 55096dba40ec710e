"""`model.lock`: pins each model's commit, or its folder's checksums, and a concrete precision."""

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from da4icl.engine.memo import memo_name
from da4icl.engine.model_files import check_weights, hub_errors
from da4icl.errors import StudyError
from da4icl.files import write_json
from da4icl.hashing import checksum, digest
from da4icl.settings import ModelSettings
from da4icl.study_folder import in_study

LOCK = Path("model.lock")
FORMAT = 1
MEMO = Path("artifacts/memo")
MODEL_FILES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken"}


@dataclass(frozen=True)
class LockedModel:
    """A model with its exact weights and the precision in which it runs."""

    name: str
    revision: str  # a commit, or the digest of a folder's files
    dtype: str
    is_folder: bool
    quantize: str = "none"

    @property
    def identity(self) -> list[str]:
        """All that decides the model's weights and their precision."""
        if self.quantize == "none":
            return [self.revision, self.dtype]
        return [self.revision, self.dtype, self.quantize]

    @property
    def precision(self) -> str:
        """The dtype and any quantisation, in words for a message."""
        return self.dtype if self.quantize == "none" else f"{self.dtype} and {self.quantize}"

    @property
    def rounds_coarsely(self) -> bool:
        """Whether rounding is so coarse that the way a prompt is split or packed moves its margin."""
        return self.dtype != "float32" or self.quantize == "8bit"


class _File(BaseModel):
    """The schema of one of a folder's files in the lock."""

    sha256: str
    stat: list[int]  # its size and both its times, when the checksum was taken


class _Entry(BaseModel):
    """The schema of a model's entry in the lock."""

    revision: str = ""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    provisional: bool = False  # nothing has been computed in this dtype, so the next run chooses again
    files: dict[str, _File] = {}
    also: dict[str, "_Entry"] = {}  # the dtypes of methods that run the model in other ways


def _commit(name: str, revision: str) -> str:
    """The commit that a branch or a tag on the hub stands for."""
    from huggingface_hub import hf_hub_download

    with hub_errors(name):
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


@cache
def _checksum(path: Path, *stat: int) -> str:
    """A file's checksum. Where no lock is saved, as for an estimator, a model's gigabytes are still read only once."""
    return checksum(path)


def _folder_files(folder: Path, known: dict[str, Any]) -> dict[str, Any]:
    """Checksums of a model's files. One is read again when its size or either of its times has moved."""
    if not (folder / "config.json").is_file():
        raise StudyError(f"{folder} has no config.json. Point model.name at a folder that `save_pretrained` wrote.")
    check_weights(folder)
    files = {}
    for path in sorted(folder.iterdir()):
        if path.suffix in MODEL_FILES and path.is_file() and not path.name.startswith("."):
            stat = path.stat()
            state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            record = known.get(path.name, {})
            if record.get("stat") != state:
                record = {"sha256": _checksum(path.absolute(), *state), "stat": state}
            files[path.name] = record
    return files


def _folder_revision(files: dict[str, Any]) -> str:
    return digest({name: file["sha256"] for name, file in files.items()})


def _choose_dtype(model: ModelSettings, cluster: bool) -> str:
    """The dtype that the settings name, or for `auto` the best on the device that will run the model."""
    if model.dtype != "auto":
        return model.dtype
    if model.device == "cpu":
        return "float32"
    if cluster:
        return "bfloat16"
    from da4icl.engine.devices import best_dtype, pick_device

    try:
        return best_dtype(pick_device(model.device))
    except StudyError:  # a login node, for example; a job that runs here says that the device is missing
        return "float16" if model.device == "mps" else "bfloat16"


def _has_computed(model: LockedModel) -> bool:
    """Whether the study's cache has this model's passes or transcriptions, or any trained weights."""
    folders = memo_name(model.identity), f"transcriptions/{digest(model.identity)}", "weights"
    return any(file.is_file() for folder in folders for file in in_study(MEMO / folder).rglob("*"))


def _read_entries(file: Path) -> dict[str, Any]:
    """The entries of a lock file, by model. They are checked against `_Entry`, and kept as they were written."""
    if not file.exists():
        return {}
    try:
        lock = json.loads(file.read_bytes())
        if lock["format"] > FORMAT:
            raise StudyError(f"{file} was written by a newer da4icl. Upgrade da4icl.")
        TypeAdapter(dict[str, _Entry]).validate_python(lock["models"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StudyError(f"{file} is damaged. Restore it, or delete it to pin the models anew.") from None
    return lock["models"]


class ModelLock:
    """The study's `model.lock`. Pins stay when the config names another model, so going back finds them again."""

    def __init__(self) -> None:
        self._file = in_study(LOCK)
        self._models = _read_entries(self._file)
        self._saved_digest = digest(self._models)
        self._first_requests: dict[int, object] = {}  # by the id of an entry, the first way in which it was asked for
        self._pinned: list[tuple[Any, LockedModel]] = []  # each with its entry

    def _entry(self, model: ModelSettings, is_folder: bool) -> Any:
        """A model's entry, which is new and empty if the lock has none."""
        name = model.name if is_folder else f"{model.name}@{model.revision}"
        return self._models.setdefault(name, {})

    def pin_revision(self, model: ModelSettings, update: bool = False) -> LockedModel:
        """Pins enough to download the model, anew with `update`. Its dtype is left for the first run to choose."""
        folder = in_study(model.name)
        is_folder = folder.is_dir()
        entry = self._entry(model, is_folder)
        if is_folder:
            entry["files"] = _folder_files(folder, entry.get("files", {}))
            entry["revision"] = _folder_revision(entry["files"])
        elif update or "revision" not in entry:
            entry["revision"] = _commit(model.name, model.revision)
        return LockedModel(model.name, entry["revision"], "", is_folder)

    def pin(self, model: ModelSettings, cluster: bool = False, lacks_bfloat16: bool = False) -> LockedModel:
        """Pins a model's revision and dtype. A dtype that this machine chose holds once something is computed in it.

        With `cluster`, this machine's hardware says nothing about the jobs'. With `lacks_bfloat16` their cards are
        known to be without it, and `auto` comes to float16.
        """
        locked = self.pin_revision(model)
        entry = self._entry(model, locked.is_folder)
        request = {"device": model.device, "dtype": model.dtype}
        request |= model.model_dump(include={"quantize"}, exclude_defaults=True)
        first_request = self._first_requests.setdefault(id(entry), request)
        if request != first_request:  # a method runs the model in another way
            other_ways = entry.setdefault("also", {})
            entry = other_ways.setdefault(" ".join(request.values()), {})
        is_chosen = "dtype" in entry and entry.get("chosen_for") == request
        if is_chosen and entry.get("provisional"):
            is_chosen = _has_computed(replace(locked, dtype=entry["dtype"], quantize=model.quantize))
        is_new_to_cluster = cluster and not entry.get("cluster")
        if not is_chosen or is_new_to_cluster:
            entry |= {"dtype": _choose_dtype(model, cluster), "chosen_for": request, "cluster": cluster}
            # A cluster's jobs plan again on other machines, and must find the same dtype there.
            entry["provisional"] = model.dtype == "auto" and not cluster
        if lacks_bfloat16 and model.dtype == "auto" and entry["dtype"] == "bfloat16":
            entry["dtype"] = "float16"
        locked = replace(locked, dtype=entry["dtype"], quantize=model.quantize)
        self._pinned.append((entry, locked))
        return locked

    def save(self) -> None:
        """Writes the lock, if a pin has changed or has been used for the first time."""
        for entry, locked in self._pinned:
            if not entry.get("provisional") or _has_computed(locked):
                entry.pop("provisional", None)
        if digest(self._models) != self._saved_digest:
            write_json(self._file, {"format": FORMAT, "models": self._models})
            self._saved_digest = digest(self._models)

    def checked_folder(self, model: LockedModel) -> Path:
        """The folder of a local model, whose files must still be those that were pinned."""
        folder = in_study(model.name)
        files = _folder_files(folder, self._models.get(model.name, {}).get("files", {}))
        if _folder_revision(files) != model.revision:
            raise StudyError(f"The files in {folder} changed after this run was planned. Run the study again.")
        return folder
