"""The hardware that a job may use."""

import ctypes
import logging
import platform
from contextlib import AbstractContextManager
from functools import cache

import joblib
import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from da4icl.engine import drivers
from da4icl.errors import StudyError

log = logging.getLogger(__name__)

OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "_STATUS_ALLOC_FAILED")  # the last is cuBLAS's and cuDNN's


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def pick_device(wanted: str) -> torch.device:
    if wanted not in ("cpu", "mps") and (problem := drivers.unusable_card()):
        if wanted != "auto" or drivers.slurm_gave_a_card():
            raise StudyError(f"{problem} To run on the CPU all the same, set model.device to cpu.")
        _warn_once(f"{problem} The model runs on the CPU, which is far slower; `model.device: cpu` ends this warning.")
    present = {"cuda": drivers.has_usable_cuda(), "mps": torch.backends.mps.is_available(), "cpu": True}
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


def lacks_bfloat16(device: torch.device) -> bool:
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
    """What affinity and cgroups really allow."""
    allowed = min(joblib.cpu_count(), psutil.cpu_count(logical=False) or joblib.cpu_count())
    return int(min(allowed, most or allowed))


def use_cpus(most: int | None) -> int:
    """Snakemake sets OMP_NUM_THREADS from --cores, and a model job takes more."""
    torch.set_num_threads(allowed_cpus(most))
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


def total_memory(device: torch.device) -> int:
    """It opens a context on no card: each would take half a gigabyte there, and fail on one that is busy."""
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
    return isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in OUT_OF_MEMORY)


def attention_for_any_length() -> AbstractContextManager[None]:
    """From Hopper on, torch prefers cuDNN's attention, which plans anew for each length of prompt."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def cpu_has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def device_name(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
