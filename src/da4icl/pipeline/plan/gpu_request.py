"""How a job asks for its GPUs, in the resources that Snakemake's SLURM plugin turns into options of sbatch."""

import re
from collections.abc import Collection, Mapping

Resources = Mapping[str, str | int | None]  # None is not set

RESOURCES = ("gpu", "gpu_model", "gres", "slurm_partition", "gpu_partition")
# A card or a share of one, as in gpu, gpu:2, gpu:a100:2 or shard:1. Sites have other generic resources too.
GPU_GRES = re.compile(r"(?P<name>\w*gpu\w*|shard|mps)(?::(?P<model>(?!\d+$)[\w.]+))?(?::(?P<count>\d+))?")


def gpu_request(of_rule: Resources, set_for_rule: Collection[str], needs_gpu: bool, cluster: bool) -> Resources:
    """A job's resources, from those of its rule. What is `set_for_rule` goes over the user's defaults."""
    request = dict(of_rule) | {"gpu_partition": None}
    gres = GPU_GRES.fullmatch(str(of_rule["gres"]))
    if not (needs_gpu and of_rule["gpu"]):
        return request | {"gpu": 0, "gpu_model": None, "gres": None if gres else of_rule["gres"]}

    def is_overridden(default: str, by: str) -> bool:
        return by in set_for_rule and default not in set_for_rule

    if of_rule["gpu_partition"] and not is_overridden("gpu_partition", by="slurm_partition"):
        request["slurm_partition"] = of_rule["gpu_partition"]
    if gres and cluster:  # elsewhere `gpu` is the counter that keeps model jobs from running at once
        # The plugin would send `gpu` and `gpu_model` as --gpus, beside --gres.
        model = of_rule["gpu_model"]
        if gres["model"] and not is_overridden("gres", by="gpu_model"):
            model = gres["model"]
        count = of_rule["gpu"]
        if gres["count"] and not is_overridden("gres", by="gpu"):
            count = gres["count"]
        joined = ":".join(str(part) for part in (gres["name"], model, count) if part)
        request |= {"gpu": 0, "gpu_model": None, "gres": joined}
    return request
