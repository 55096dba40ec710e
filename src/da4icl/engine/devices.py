"""The hardware that a job may use, and why torch cannot use an NVIDIA GPU that is there."""

import ctypes
import logging
import os
import platform
import re
import subprocess
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from da4icl.engine import USERS_THREADS
from da4icl.errors import StudyError

log = logging.getLogger(__name__)
_warn_once = cache(log.warning)

DEVICE_FILES = Path("/dev")
GIVEN_BY_SLURM = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "CUDA_VISIBLE_DEVICES")
OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "_STATUS_ALLOC_FAILED")  # the last is cuBLAS's and cuDNN's
# Parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


class Gpu(NamedTuple):
    """An NVIDIA GPU. The defaults stand for one whose driver gives no answer."""

    name: str = "an NVIDIA GPU"
    driver: str = ""
    capability: float = 0.0


def nvidia_gpu() -> Gpu | None:
    """The machine's first GPU as its driver sees it, with no help from torch."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):  # old drivers lack the last field
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            output = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
        except (OSError, subprocess.SubprocessError):
            continue
        if match := re.match(r"(.+?), (\d+\.[\d.]+)(?:, (\d+\.\d+))?", output):
            name, driver, capability = match.groups()
            return Gpu(name, driver, float(capability or 0))
    return Gpu() if any(DEVICE_FILES.glob("nvidia[0-9]*")) else None


def _has_usable_cuda() -> bool:
    """Whether torch can run on the first GPU. A build without kernels for the GPU still calls it available."""
    if not torch.cuda.is_available():
        return False
    gpu_major, gpu_minor = torch.cuda.get_device_capability(0)
    architectures = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not architectures:
        return True
    for kind, major, minor in architectures:
        is_old_enough = (int(major), int(minor)) <= (gpu_major, gpu_minor)
        # Machine code (sm) runs only within its generation; the driver compiles the other kind for any later one.
        if is_old_enough and (kind == "compute" or int(major) == gpu_major):
            return True
    return False


def _slurm_gave_a_gpu() -> bool:
    """Whether this is a SLURM job that was given a GPU."""
    is_job = "SLURM_JOB_ID" in os.environ or "SLURM_JOBID" in os.environ
    return is_job and any(os.environ.get(name, "") not in ("", "NoDevFiles") for name in GIVEN_BY_SLURM)


def _suitable_builds(driver: int, capability: float) -> list[str]:
    """The CUDA versions of torch 2.13's builds that can use a GPU, the one to recommend first."""
    if 0 < capability < 7.5:  # later builds have no kernels for GPUs before Turing
        return ["12.6"]
    builds = ["12.9"] if capability >= 10 else ["12.6", "12.9"]  # 12.6 has none for Blackwell
    return ["13.0", "13.2", *builds] if driver >= 580 else builds


def _remedy(gpu: Gpu) -> str:
    """What to do so that torch can use a GPU."""
    if not gpu.driver:
        return "`nvidia-smi` gives no answer either: ask whoever runs this machine to fix its driver."
    driver = int(gpu.driver.split(".")[0])
    least = 570 if gpu.capability >= 10 else 525
    if driver < least:
        return f"No build of torch 2.11 or later suits that: the driver must be {least} or newer."
    builds = _suitable_builds(driver, gpu.capability)
    if torch.version.cuda in builds:
        return "That build suits it, so check CUDA_VISIBLE_DEVICES, the loaded modules, and a container's --nv."
    build = builds[0]
    return f"Install torch's build for CUDA {build} (cu{build.replace('.', '')}); pytorch.org has the command."


def unusable_gpu() -> str | None:
    """What to tell someone whose GPU torch cannot use. None where there is no GPU, or they have hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or _has_usable_cuda():
        return None
    gpu = nvidia_gpu()
    if gpu is None:
        return None
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
    driver = f" with driver {gpu.driver}" if gpu.driver else ""
    return f"torch {torch.__version__}, built for {build}, cannot use {gpu.name}{driver}. {_remedy(gpu)}"


def pick_device(wanted: str) -> torch.device:
    """The device that `model.device` names, or for `auto` the fastest that is here."""
    if wanted not in ("cpu", "mps") and (problem := unusable_gpu()):
        if wanted != "auto" or _slurm_gave_a_gpu():
            raise StudyError(f"{problem} To run on the CPU all the same, set model.device to cpu.")
        _warn_once(f"{problem} The model runs on the CPU, which is far slower; `model.device: cpu` ends this warning.")
    is_present = {"cuda": _has_usable_cuda(), "mps": torch.backends.mps.is_available(), "cpu": True}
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
        # Older GPUs emulate bfloat16, many times slower.
        major, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if major >= 8 else "float16"
    return "float16" if device.type == "mps" else "float32"


def lacks_bfloat16(device: torch.device) -> bool:
    """Whether the device is a GPU from before Ampere."""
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


def gpus(device: torch.device) -> list[int]:
    """The GPUs that a model may spread over: the one named, or all that are visible."""
    return [device.index] if device.index is not None else list(range(torch.cuda.device_count()))


def total_memory(device: torch.device) -> int:
    """The bytes that a device has, over all its GPUs.

    It opens a context on no GPU: each would take half a gigabyte there, and fail on one that is busy.
    """
    if device.type == "cuda":
        return sum(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus(device))
    return torch.mps.recommended_max_memory() if device.type == "mps" else psutil.virtual_memory().total


def free_memory(device: torch.device) -> int:
    """The bytes that a model could take. Only the first GPU, which it will use in any case, is asked about others."""
    if device.type != "cuda":
        return total_memory(device)
    first = gpus(device)[0]
    free, total = torch.cuda.mem_get_info(first)
    # The driver counts all that torch has reserved as taken, though torch hands out what no tensor uses.
    taken_by_others = total - free - torch.cuda.memory_reserved(first)
    taken_by_tensors = sum(torch.cuda.memory_allocated(gpu) for gpu in gpus(device))
    return total_memory(device) - taken_by_others - taken_by_tensors


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error says that memory ran out, in the words of any device or library."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in str(error) for words in OUT_OF_MEMORY
    )


def attention_for_any_length() -> AbstractContextManager[None]:
    """Keeps torch from cuDNN's attention, which it prefers from Hopper on, and which plans anew for each length."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def _is_plain_float32(tensor: torch.Tensor) -> bool:
    """A quantised weight may be of a subclass that only passes for float32."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and tensor.dtype == torch.float32 and tensor.ndim > 1 and tensor.numel() > 0


class _ProductsByOneDnn(TorchFunctionMode):
    """Gives float32 linear layers to oneDNN, which comes with torch, in place of MKL."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is linear and len(args) == 3 and all(map(_is_plain_float32, args[:2])):
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return function(*args, **(kwargs or {}))


def mkl_is_slow(device: torch.device) -> bool:
    """Whether the device is a CPU of AMD's, on which MKL's float32 products run at half of oneDNN's rate."""
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return device.type == "cpu" and has_both and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


def fastest_products(device: torch.device) -> AbstractContextManager[Any]:
    """While it is open, `linear` with three arguments uses the device's fastest library, and may give no gradient."""
    return _ProductsByOneDnn() if mkl_is_slow(device) else nullcontext()


def cpu_has_bfloat16() -> bool:
    """Whether this CPU computes in bfloat16 natively."""
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def device_name(device: torch.device) -> str:
    """The kind of device, with a GPU's make, for logs and records."""
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
