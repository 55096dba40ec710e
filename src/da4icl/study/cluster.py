"""What a job asks of a cluster, in the resources that Snakemake's SLURM plugin turns into options of sbatch."""

import re
from collections.abc import Mapping
from typing import Any

from da4icl.fitting.models import Setup
from da4icl.study.estimates import GPU_SPEED, Sizes, Speed, cpu_speed, job_seconds, measurement
from da4icl.study.keys import Job

# A time limit is these minutes, for starting and loading, and the estimate times this margin.
BASE_MINUTES = 15
MARGIN = 2  # the job's node may be slower than the one that was measured or assumed
# Many partitions leave a longer job pending for ever. One that runs out of time goes on from the cache.
MOST_MINUTES = 240
NODE_THREADS = 2  # the fewest that a job on a cluster's CPUs is assumed to get

DOCTOR_MINUTES = 30

GPU_RESOURCES = ("gpu", "gpu_model", "gres", "slurm_partition", "gpu_partition")
Resources = Mapping[str, Any]  # None is not set

# A GPU or a share of one, as in gpu, gpu:2, gpu:a100:2 or shard:1. Sites have other generic resources too.
GPU_GRES = re.compile(r"(?P<name>\w*gpu\w*|shard|mps)(?::(?P<model>(?!\d+$)[\w.]+))?(?::(?P<count>\d+))?")


def speed_on_cluster(setup: Setup) -> Speed:
    """The speed that is assumed of a job: what `da4icl doctor --slurm` measured, or else a cautious guess."""
    speed = cpu_speed(setup.threads or NODE_THREADS) if setup.device == "cpu" else GPU_SPEED
    measured = measurement(setup.model, in_slurm=True)
    return speed._replace(tokens_per_second=measured.tokens_per_second) if measured else speed


def minutes(job: Job, sizes: Sizes, attempt: int = 1) -> int:
    """A job's time limit, which doubles with each attempt up to `MOST_MINUTES`."""
    needed = BASE_MINUTES + MARGIN * job_seconds(job, sizes, speed_on_cluster(job.settings["setup"])) / 60
    return min(round(needed * 2 ** (attempt - 1)), MOST_MINUTES)


def gpu_request(defaults: Resources, for_rule: Resources, needs_gpu: bool) -> Resources:
    """A job's `gpu`, `gpu_model`, `gres` and `slurm_partition`, from the user's default resources.

    Snakemake puts those that the user has set `for_rule` over these.
    """
    given = {**defaults, **for_rule}
    gres = GPU_GRES.fullmatch(str(given.get("gres")))
    other_gres = None if gres else given.get("gres")
    if not needs_gpu:
        return {"gpu": 0, "gpu_model": None, "gres": other_gres, "slurm_partition": given.get("slurm_partition")}
    request = {"slurm_partition": given.get("gpu_partition") or given.get("slurm_partition")}
    model = (gres and gres["model"]) or given.get("gpu_model")
    # The plugin sends `gpu` and `gpu_model` as --gpus, which must not stand beside a GPU in --gres.
    if gres and not for_rule.keys() & {"gpu", "gpu_model"}:
        joined = ":".join(str(part) for part in (gres["name"], model, gres["count"] or 1) if part)
        return request | {"gpu": 0, "gpu_model": None, "gres": joined}
    return request | {"gpu": 1, "gpu_model": model, "gres": other_gres}
