"""Why torch cannot use an NVIDIA card that is there, and which build of it could."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import torch

DEVICE_FILES = Path("/dev")
GIVEN_BY_SLURM = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "CUDA_VISIBLE_DEVICES")


class Card(NamedTuple):
    """An NVIDIA card. The defaults stand for one whose driver gives no answer."""

    name: str = "an NVIDIA card"
    driver: str = ""
    capability: float = 0.0


def nvidia_card() -> Card | None:
    """The machine's first card as its driver sees it, with no help from torch."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):  # old drivers lack the last field
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            output = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
        except (OSError, subprocess.SubprocessError):
            continue
        if match := re.match(r"(.+?), (\d+\.[\d.]+)(?:, (\d+\.\d+))?", output):
            name, driver, capability = match.groups()
            return Card(name, driver, float(capability or 0))
    return Card() if any(DEVICE_FILES.glob("nvidia[0-9]*")) else None


def has_usable_cuda() -> bool:
    """Whether torch can run on the first card. A build without kernels for the card still calls it available."""
    if not torch.cuda.is_available():
        return False
    card_major, card_minor = torch.cuda.get_device_capability(0)
    architectures = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not architectures:
        return True
    for kind, major, minor in architectures:
        is_old_enough = (int(major), int(minor)) <= (card_major, card_minor)
        # Machine code (sm) runs only within its generation; the driver compiles the other kind for any later one.
        if is_old_enough and (kind == "compute" or int(major) == card_major):
            return True
    return False


def slurm_gave_a_card() -> bool:
    """Whether this is a SLURM job that was given a GPU."""
    is_job = "SLURM_JOB_ID" in os.environ or "SLURM_JOBID" in os.environ
    return is_job and any(os.environ.get(name, "") not in ("", "NoDevFiles") for name in GIVEN_BY_SLURM)


def _suitable_builds(driver: int, capability: float) -> list[str]:
    """The CUDA versions of torch 2.13's builds that can use a card, the one to recommend first."""
    if 0 < capability < 7.5:  # later builds have no kernels for cards before Turing
        return ["12.6"]
    builds = ["12.9"] if capability >= 10 else ["12.6", "12.9"]  # 12.6 has none for Blackwell
    return ["13.0", "13.2", *builds] if driver >= 580 else builds


def _remedy(card: Card) -> str:
    """What to do so that torch can use a card."""
    if not card.driver:
        return "`nvidia-smi` gives no answer either: ask whoever runs this machine to mend its driver."
    driver = int(card.driver.split(".")[0])
    least = 570 if card.capability >= 10 else 525
    if driver < least:
        return f"No build of torch 2.11 or later suits that: the driver must be {least} or newer."
    builds = _suitable_builds(driver, card.capability)
    if torch.version.cuda in builds:
        return "That build suits it, so check CUDA_VISIBLE_DEVICES, the loaded modules, and a container's --nv."
    build = builds[0]
    return f"Install torch's build for CUDA {build} (cu{build.replace('.', '')}); pytorch.org has the command."


def unusable_card() -> str | None:
    """What to tell someone whose card torch cannot use. None where there is no card, or they have hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or has_usable_cuda():
        return None
    card = nvidia_card()
    if card is None:
        return None
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
    driver = f" with driver {card.driver}" if card.driver else ""
    return f"torch {torch.__version__}, built for {build}, cannot use {card.name}{driver}. {_remedy(card)}"
