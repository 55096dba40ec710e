"""`model.lock`: pins each model's commit, or its folder's checksums, and a concrete precision."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from da4icl.errors import StudyError
from da4icl.files import write_json
from da4icl.hashing import checksum, digest
from da4icl.settings import ModelSettings
from da4icl.study_folder import in_study

LOCK = Path("model.lock")
FORMAT = 1
MODEL_FILES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken"}


@dataclass(frozen=True)
class LockedModel:
    name: str
    revision: str  # a commit, or the digest of a folder's files
    dtype: str
    is_folder: bool
    quantize: str = "none"

    @property
    def identity(self) -> list[str]:
        """All that decides its weights and their precision."""
        return [self.revision, self.dtype, *[self.quantize] * (self.quantize != "none")]

    @property
    def precision(self) -> str:
        return " and ".join(self.identity[1:])

    @property
    def rounds_coarsely(self) -> bool:
        """So that the way a prompt is split or packed moves its margin."""
        return self.dtype != "float32" or self.quantize == "8bit"


class _File(BaseModel):
    sha256: str
    stat: list[int]


class _Entry(BaseModel):
    revision: str = ""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    files: dict[str, _File] = {}
    also: dict[str, "_Entry"] = {}


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise StudyError(
            f"The model {name} is gated. Accept its licence at https://huggingface.co/{name}, then log in with "
            "`hf auth login` or set HF_TOKEN. A folder that holds the model works as model.name too."
        ) from None
    except errors.RevisionNotFoundError:
        raise StudyError(f"The model {name} has no such revision. Correct model.revision.") from None
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError, errors.HFValidationError) as error:
        raise StudyError(
            f"The model {name} is not a folder here and cannot be had from the Hugging Face Hub "
            f"({type(error).__name__}). Check model.name. For a gated or private model, get access and run "
            "`hf auth login`. On a machine without internet, first run `da4icl fetch` on one that shares its HF_HOME."
        ) from None
    except Exception as error:  # each of the hub's transports fails in ways of its own
        raise StudyError(
            f"The download of {name} broke off ({type(error).__name__}: {error}). Check the network and the free "
            "space under HF_HOME, and run `da4icl fetch`, which keeps the files that are whole."
        ) from None


def _commit(name: str, revision: str) -> str:
    from huggingface_hub import hf_hub_download

    with hub_errors(name):
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


@cache
def _checksum(path: Path, *stat: int) -> str:
    """Where no lock is saved, as for an estimator, a model's gigabytes are still read only once."""
    return checksum(path)


def _folder_files(folder: Path, known: dict[str, Any]) -> dict[str, Any]:
    """Checksums of a model's files. One is read again when its size or either of its times has moved."""
    if not (folder / "config.json").is_file():
        raise StudyError(f"{folder} has no config.json. Point model.name at a folder that `save_pretrained` wrote.")
    files = {}
    for path in sorted(folder.iterdir()):
        if path.suffix in MODEL_FILES and path.is_file() and not path.name.startswith("."):
            stat, before = path.stat(), known.get(path.name, {})
            state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            files[path.name] = (
                before if before.get("stat") == state else {"sha256": _checksum(path.absolute(), *state), "stat": state}
            )
    return files


def _folder_revision(files: dict[str, Any]) -> str:
    return digest({name: file["sha256"] for name, file in files.items()})


def _dtype(model: ModelSettings, cluster: bool) -> str:
    if model.dtype != "auto":
        return model.dtype
    if cluster or model.device == "cpu":
        return "float32" if model.device == "cpu" else "bfloat16"
    from da4icl.engine.devices import best_dtype, pick_device

    try:
        return best_dtype(pick_device(model.device))
    except StudyError:  # a login node, for example; a job that runs here says that the device is missing
        return "float16" if model.device == "mps" else "bfloat16"


class ModelLock:
    """Pins stay when the config moves to another model, so that going back finds the same commit."""

    def __init__(self) -> None:
        self._file = file = in_study(LOCK)
        try:
            stored: Any = json.loads(file.read_bytes()) if file.exists() else {"format": FORMAT, "models": {}}
            if stored["format"] > FORMAT:
                raise StudyError(f"{file} was written by a newer da4icl. Upgrade da4icl.")
            TypeAdapter(dict[str, _Entry]).validate_python(stored["models"])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise StudyError(f"{file} is damaged. Restore it, or delete it to pin the models anew.") from None
        self._models: dict[str, Any] = stored["models"]
        self._saved = digest(self._models)
        self._first_requests: dict[int, object] = {}

    def _entry(self, model: ModelSettings, is_folder: bool) -> Any:
        return self._models.setdefault(model.name if is_folder else f"{model.name}@{model.revision}", {})

    def pin_revision(self, model: ModelSettings, update: bool = False) -> LockedModel:
        """Enough to download the model. Its dtype is left for the first run to choose."""
        folder = in_study(model.name)
        is_folder = folder.is_dir()
        entry = self._entry(model, is_folder)
        if is_folder:
            entry["files"] = _folder_files(folder, entry.get("files", {}))
            entry["revision"] = _folder_revision(entry["files"])
        elif update or "revision" not in entry:
            entry["revision"] = _commit(model.name, model.revision)
        return LockedModel(model.name, entry["revision"], "", is_folder)

    def pin(self, model: ModelSettings, cluster: bool = False) -> LockedModel:
        """With `cluster`, this machine's hardware says nothing about the jobs'."""
        locked = self.pin_revision(model)
        entry = self._entry(model, locked.is_folder)
        request = {"device": model.device, "dtype": model.dtype} | model.model_dump(
            include={"quantize"}, exclude_defaults=True
        )
        if self._first_requests.setdefault(id(entry), request) != request:  # a method runs it in another way
            entry = entry.setdefault("also", {}).setdefault(" ".join(request.values()), {})
        if entry.get("chosen_for") != request or "dtype" not in entry or (cluster and not entry.get("cluster")):
            entry |= {"dtype": _dtype(model, cluster), "chosen_for": request, "cluster": cluster}
        return replace(locked, dtype=entry["dtype"], quantize=model.quantize)

    def save(self) -> None:
        if digest(self._models) != self._saved:
            write_json(self._file, {"format": FORMAT, "models": self._models})

    def checked_folder(self, model: LockedModel) -> Path:
        folder = in_study(model.name)
        files = _folder_files(folder, self._models.get(model.name, {}).get("files", {}))
        if _folder_revision(files) != model.revision:
            raise StudyError(f"The files in {folder} changed after this run was planned. Run the study again.")
        return folder
