"""A model's files: `model.lock` pins their commit or checksums and a precision, and the hub supplies them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from da4icl.engine.cache import store_name
from da4icl.errors import StudyError
from da4icl.files import in_study, write_json
from da4icl.hashing import checksum, digest
from da4icl.settings import ModelSettings

LOCK = Path("model.lock")
FORMAT = 1
CACHE = Path("artifacts/memo")
MODEL_FILES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken"}
SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]  # the second only for a model that lacks the first
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # either may be in parts, which an index then lists
LFS_POINTER = b"version https://git-lfs"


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


def _hubs_reason(error: BaseException) -> str:
    """A sentence with the server's own words, if it gave any. For a 403 they are only in the error's cause."""
    reasons = (getattr(source, "server_message", None) for source in (error, error.__cause__))
    reason = " ".join(next(filter(None, reasons), "").split())
    return f' The hub says: "{reason}"' if reason else ""


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    """Surrounds every call to the hub. It sends no telemetry, and a failure becomes an error that says what to do."""
    from huggingface_hub import constants, errors

    constants.HF_HUB_DISABLE_TELEMETRY = True  # the variable of that name is read only when the library is imported
    try:
        yield
    except errors.GatedRepoError as error:
        raise StudyError(
            f"The model {name} is gated. Accept its licence at https://huggingface.co/{name}, then log in with "
            "`hf auth login` or set HF_TOKEN. A folder that holds the model works as model.name too."
            + _hubs_reason(error)
        ) from None
    except errors.RevisionNotFoundError:
        raise StudyError(f"The model {name} has no such revision. Correct model.revision.") from None
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError, errors.HFValidationError) as error:
        raise StudyError(
            f"The model {name} is not a folder here and cannot be had from the Hugging Face Hub "
            f"({type(error.__cause__ or error).__name__}). Check model.name. For a gated or private model, get access "
            "and run `hf auth login`. On a machine without internet, first run `da4icl fetch` on one that shares its "
            f"HF_HOME.{_hubs_reason(error)}"
        ) from None
    except Exception as error:  # each of the hub's transports fails in ways of its own
        raise StudyError(
            f"The download of {name} broke off or could not start, so its weights or other files are missing "
            f"({type(error).__name__}: {error}). Check the network and the free space under HF_HOME, and run "
            "`da4icl fetch`, which keeps the files that are whole."
        ) from None


def _fault_of(file: Path) -> str | None:
    """What is wrong with a file of weights, as far as its first bytes show."""
    from safetensors import SafetensorError, safe_open

    if not file.is_file():
        return "is missing"
    with file.open("rb") as opened:
        if opened.read(len(LFS_POINTER)) == LFS_POINTER:
            return "is only a Git LFS pointer (`git lfs pull` in that folder gets the file)"
    if file.suffix == ".safetensors":
        try:
            safe_open(file, "numpy")
        except SafetensorError:
            return "is cut short or damaged"
    return None


def _parts(folder: Path, name: str) -> list[Path]:
    """The files that hold the weights of this name."""
    index = folder / f"{name}.index.json"
    if (folder / name).exists() or not index.exists():
        return [folder / name]
    try:
        return sorted({folder / part for part in json.loads(index.read_bytes())["weight_map"].values()})
    except (ValueError, KeyError):
        raise StudyError(f"{index} is damaged. Download or save the model again.") from None


def _has_weights(folder: Path) -> bool:
    """Whether a folder has a file for each part of a model's weights."""
    return any(all(part.exists() for part in _parts(folder, name)) for name in WEIGHT_FILES)


def _check_weights(folder: Path) -> None:
    """Raises unless a model's folder has whole weights. It loads none."""
    forms = [_parts(folder, name) for name in WEIGHT_FILES]
    weights = next((parts for parts in forms if any(map(Path.exists, parts))), forms[0])
    for part in (*weights, *folder.glob("tokenizer.json")):  # which is large enough to be kept in Git LFS too
        if fault := _fault_of(part):
            raise StudyError(
                f"Cannot read the weights in {folder}: {part.name} {fault}. Download or save the model again, with "
                "its weights in Transformers' format."
            )


def _complete_download(model: LockedModel) -> Path | None:
    """The model's folder in the hub's cache, if that has all its files."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(model.name, "config.json", revision=model.revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    has_tokenizer = all((folder / name).exists() for name in ("tokenizer.json", "tokenizer_config.json"))
    # Weights come last, so with them the small files are complete.
    return folder if has_tokenizer and _has_weights(folder) else None


def _download(model: LockedModel, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with _hub_errors(model.name):
        folder = snapshot_download(model.name, revision=model.revision, allow_patterns=patterns, ignore_patterns="*/*")
        return Path(folder)


def model_folder(model: LockedModel, weights: bool) -> Path:
    """The folder with the model's files. The network is used only if some are missing, and is sent only their names."""
    if model.is_folder:
        return ModelLock().checked_folder(model)
    folder = _complete_download(model) or _download(model, SMALL_FILES)
    if weights:
        for pattern in WEIGHTS:
            if not _has_weights(folder):
                _download(model, [pattern])
        if not _has_weights(folder):  # without a network, the hub's library gives what it has and no error
            check_can_be_fetched(model)
        _check_weights(folder)
    return folder


def check_can_be_fetched(model: LockedModel) -> None:
    """Raises unless the model's weights are on this machine, or the hub offers them. It downloads none."""
    from huggingface_hub import list_repo_files

    folder = model_folder(model, weights=False)
    if _has_weights(folder):
        _check_weights(folder)
        return
    with _hub_errors(model.name):
        names = list_repo_files(model.name, revision=model.revision)
    if not any(fnmatch(name, pattern) for name in names for pattern in WEIGHTS):
        raise StudyError(
            f"{model.name} has no weights in Transformers' format, such as model.safetensors. Name a model that has."
        )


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

    with _hub_errors(name):
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


@cache
def _checksum(path: Path, *stat: int) -> str:
    """A file's checksum. Where no lock is saved, as for an estimator, a model's gigabytes are still read only once."""
    return checksum(path)


def _folder_files(folder: Path, known: dict[str, Any]) -> dict[str, Any]:
    """Checksums of a model's files. One is read again when its size or either of its times has moved."""
    if not (folder / "config.json").is_file():
        raise StudyError(f"{folder} has no config.json. Point model.name at a folder that `save_pretrained` wrote.")
    _check_weights(folder)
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
    folders = store_name(model.identity), f"transcriptions/{digest(model.identity)}", "weights"
    return any(file.is_file() for folder in folders for file in in_study(CACHE / folder).rglob("*"))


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

        With `cluster`, this machine's hardware says nothing about the jobs'. With `lacks_bfloat16` their GPUs are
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
