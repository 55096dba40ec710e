"""The hardware that a job may use."""

import ctypes
import platform

import joblib
import psutil
import torch

from da4icl.errors import StudyError


def pick_device(wanted: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = torch.device(next(kind for kind in present if present[kind]) if wanted == "auto" else wanted)
    if not present[device.type] or (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()):
        raise StudyError(
            f"model.device is {wanted}, but torch {torch.__version__} finds no such device here. "
            "Run on a machine that has one, install a torch build for it, or set model.device to auto."
        )
    return device


def best_dtype(device: torch.device) -> str:
    if device.type == "cuda":
        # Older cards emulate bfloat16, many times slower.
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float16"
    return "float16" if device.type == "mps" else "float32"


def use_cpus(most: int | None) -> int:
    """Snakemake sets OMP_NUM_THREADS from --cores. A model job takes what affinity and cgroups really allow."""
    allowed = min(joblib.cpu_count(), psutil.cpu_count(logical=False) or joblib.cpu_count())
    torch.set_num_threads(min(allowed, most or allowed))
    return torch.get_num_threads()


def keep_freed_memory() -> None:
    """glibc returns each freed tensor to the system, and faulting it in again costs a tenth of a CPU pass."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**28)
        libc.mallopt(mmap_threshold, 2**25)


def cards(device: torch.device) -> list[int]:
    """The GPUs that a model may spread over: the one named, or all that are visible."""
    return [device.index] if device.index is not None else list(range(torch.cuda.device_count()))


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return sum(torch.cuda.mem_get_info(card)[0] for card in cards(device))
    return torch.mps.recommended_max_memory() if device.type == "mps" else psutil.virtual_memory().total


def device_name(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
