"""Says why a model's files cannot be had: from the Hugging Face Hub, or from a folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from da4icl.errors import StudyError

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # either may be in parts, which an index then lists
LFS_POINTER = b"version https://git-lfs"


def _hubs_reason(error: BaseException) -> str:
    """A sentence with the server's own words, if it gave any. For a 403 they are only in the error's cause."""
    reasons = (getattr(source, "server_message", None) for source in (error, error.__cause__))
    reason = " ".join(next(filter(None, reasons), "").split())
    return f' The hub says: "{reason}"' if reason else ""


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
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


def has_weights(folder: Path) -> bool:
    """Whether a folder has a file for each part of a model's weights."""
    return any(all(part.exists() for part in _parts(folder, name)) for name in WEIGHT_FILES)


def check_weights(folder: Path) -> None:
    """Raises unless a model's folder has whole weights. It loads none."""
    forms = [_parts(folder, name) for name in WEIGHT_FILES]
    weights = next((parts for parts in forms if any(map(Path.exists, parts))), forms[0])
    for part in (*weights, *folder.glob("tokenizer.json")):  # which is large enough to be kept in Git LFS too
        if fault := _fault_of(part):
            raise StudyError(
                f"Cannot read the weights in {folder}: {part.name} {fault}. Download or save the model again, with "
                "its weights in Transformers' format."
            )
