"""The hardware that a job may use."""

import ctypes
import logging
import os
import platform
from contextlib import AbstractContextManager
from functools import cache

import joblib
import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from da4icl.engine import USERS_THREADS, drivers
from da4icl.errors import StudyError

log = logging.getLogger(__name__)

OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "_STATUS_ALLOC_FAILED")  # the last is cuBLAS's and cuDNN's
# Parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def _check_for_unusable_card(wanted: str) -> None:
    """Raises if torch cannot use a card that was asked for. Where the CPU may stand in for it, it only warns."""
    problem = drivers.unusable_card()
    if not problem:
        return
    if wanted != "auto" or drivers.slurm_gave_a_card():
        raise StudyError(f"{problem} To run on the CPU all the same, set model.device to cpu.")
    _warn_once(f"{problem} The model runs on the CPU, which is far slower; `model.device: cpu` ends this warning.")


def pick_device(wanted: str) -> torch.device:
    """The device that `model.device` names, or for `auto` the fastest that is here."""
    if wanted not in ("cpu", "mps"):
        _check_for_unusable_card(wanted)
    is_present = {"cuda": drivers.has_usable_cuda(), "mps": torch.backends.mps.is_available(), "cpu": True}
    fastest = next(kind for kind in is_present if is_present[kind])
    device = torch.device(fastest if wanted == "auto" else wanted)
    if not is_present[device.type] or (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()):
        raise StudyError(
            f"model.device is {wanted}, but torch {torch.__version__} finds no such device here. "
            "Run on a machine that has one, install a torch build for it, or set model.device to auto."
        )
    return device


def best_dtype(device: torch.device) -> str:
    """The precision that `model.dtype: auto` stands for on a device."""
    if device.type == "cuda":
        # Older cards emulate bfloat16, many times slower.
        major, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if major >= 8 else "float16"
    return "float16" if device.type == "mps" else "float32"


def lacks_bfloat16(device: torch.device) -> bool:
    """Whether the device is a card from before Ampere."""
    return device.type == "cuda" and best_dtype(device) != "bfloat16"


def overflow_advice(net: torch.nn.Module, otherwise: str) -> str:
    """What to do when a network's numbers overflow. Only float16 has less range than the other precisions."""
    weight = next(net.parameters())
    if weight.dtype != torch.float16:
        return otherwise
    if lacks_bfloat16(weight.device):
        wider = (
            "Set model.dtype to float32, with model.quantize if the weights then do not fit, "
            "or to auto on an Ampere or later GPU."
        )
    else:
        wider = "Set model.dtype to bfloat16 or float32."
    return f"{wider} Or {otherwise[0].lower()}{otherwise[1:]}"


def allowed_cpus(most: int | None) -> int:
    """The number of cores that affinity and cgroups really allow, up to `most` and the user's OMP_NUM_THREADS."""
    logical = joblib.cpu_count()
    physical = psutil.cpu_count(logical=False) or logical
    asked, _, _ = os.environ.get(USERS_THREADS, os.environ.get("OMP_NUM_THREADS", "")).partition(",")
    limits = logical, physical, most, int(asked) if asked.strip().isdecimal() else None
    return int(min(filter(None, limits)))


def use_cpus(most: int | None) -> int:
    """Gives torch the allowed cores, and returns their number. Snakemake's --cores would leave a model job fewer."""
    torch.set_num_threads(allowed_cpus(most))
    return torch.get_num_threads()


def keep_freed_memory() -> None:
    """Stops glibc from returning each freed tensor to the system: faulting it in again costs a tenth of a CPU pass."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)


def cards(device: torch.device) -> list[int]:
    """The GPUs that a model may spread over: the one named, or all that are visible."""
    return [device.index] if device.index is not None else list(range(torch.cuda.device_count()))


def total_memory(device: torch.device) -> int:
    """The bytes that a device has, over all its cards.

    It opens a context on no card: each would take half a gigabyte there, and fail on one that is busy.
    """
    if device.type == "cuda":
        return sum(torch.cuda.get_device_properties(card).total_memory for card in cards(device))
    return torch.mps.recommended_max_memory() if device.type == "mps" else psutil.virtual_memory().total


def free_memory(device: torch.device) -> int:
    """The bytes that a model could take. Only the first card, which it will use in any case, is asked about others."""
    if device.type != "cuda":
        return total_memory(device)
    first = cards(device)[0]
    free, total = torch.cuda.mem_get_info(first)
    # The driver counts all that torch has reserved as taken, though torch hands out what no tensor uses.
    taken_by_others = total - free - torch.cuda.memory_reserved(first)
    taken_by_tensors = sum(torch.cuda.memory_allocated(card) for card in cards(device))
    return total_memory(device) - taken_by_others - taken_by_tensors


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error says that memory ran out, in the words of any device or library."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in str(error) for words in OUT_OF_MEMORY
    )


def attention_for_any_length() -> AbstractContextManager[None]:
    """Keeps torch from cuDNN's attention, which it prefers from Hopper on, and which plans anew for each length."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def cpu_has_bfloat16() -> bool:
    """Whether this CPU computes in bfloat16 natively."""
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def device_name(device: torch.device) -> str:
    """The kind of device, with a card's make, for logs and records."""
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
