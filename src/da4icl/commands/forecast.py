"""What a run would take, and whether its models fit, for `da4icl check`."""

import shutil
from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

from da4icl.corpus.audio.recordings import hours
from da4icl.engine.loading import ways_to_shrink
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.errors import StudyError
from da4icl.fitting.models import Setup
from da4icl.study.cluster import minutes, speed_on_cluster
from da4icl.study.estimates import (
    GPU_SPEED,
    ModelSizes,
    Sizes,
    Speed,
    cpu_speed,
    device_bytes,
    disk_bytes,
    job_seconds,
    job_tokens,
    measurement,
    size_in_words,
)
from da4icl.study.keys import Job, jobs_of
from da4icl.study.study import Study

SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60}
START_SECONDS = 15  # of a model job
TOO_LONG_HERE = 86400  # seconds; a machine with `sbatch` that would take longer is taken for a login node


class Device(NamedTuple):
    """Where a job would run."""

    name: str
    memory: int  # 0 where that is not known
    speed: Speed


def duration(seconds: float) -> str:
    """A time in words, in the largest unit of which it has two."""
    for unit, size in SECONDS_IN.items():
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return "under 2 minutes"


def _device(setup: Setup, cluster: bool) -> Device:
    """The device that `da4icl doctor` measured the model on, or else a guess at the cluster's or this machine's."""
    from da4icl.engine import devices

    if measured := measurement(setup.model, cluster):
        speed = GPU_SPEED._replace(tokens_per_second=measured.tokens_per_second)
        return Device(measured.device, measured.device_memory, speed)
    if cluster:
        return Device("a node's CPUs" if setup.device == "cpu" else "a GPU", 0, speed_on_cluster(setup))
    try:
        device = devices.pick_device(setup.device)
    except StudyError:
        return Device(setup.device, 0, GPU_SPEED)
    speed = cpu_speed(devices.allowed_cpus(setup.threads)) if device.type == "cpu" else GPU_SPEED
    return Device(devices.device_name(device), devices.total_memory(device), speed)


def _grounds(job: Job, device: Device) -> str:
    """What the speed of a model job rests on."""
    if job.rule == "transcribe":
        return f"a cautious guess of the recogniser's speed on {device.name}"
    if rate := device.speed.tokens_per_second:
        return f"the {rate:,.0f} tokens a second that `da4icl doctor` measured on {device.name}"
    return f"an estimated {device.speed.flops / 1e12:.2g} TFLOP/s on {device.name}, which `da4icl doctor` would measure"


def _memory_lines(setup: Setup, model: LockedModel, sizes: ModelSizes, device: Device) -> Iterator[str]:
    needed = device_bytes(sizes, model, on_cpu="cpu" in (device.name, setup.device))
    yield f"  memory  {size_in_words(needed)} for {model.name} in {model.precision}, with the longest prompt"
    if not device.memory:
        yield "          `da4icl doctor` says whether that fits where it will run"
    elif needed <= device.memory:
        yield f"          that fits the {size_in_words(device.memory)} of {device.name}"
    else:
        ways = ways_to_shrink(model.dtype, model.quantize != "none" or bool(sizes.info.stored_bits))
        remedy = f"try {ways}, or max_transcript_tokens"
        yield f"          that does NOT fit the {size_in_words(device.memory)} of {device.name}; {remedy}"


def _prompt_line(sizes: ModelSizes) -> str:
    context = sizes.info.context
    verdict = "may NOT fit" if context and sizes.longest > context else "fits"
    room = f"{context:,}" if context else "any length"
    return f"  prompt  {sizes.longest:,} tokens at most, which {verdict} its context of {room}"


def _forecast(study: Study, sizes: Sizes, cluster: bool) -> tuple[list[str], bool]:
    """The lines for the study's unfinished jobs, and whether those are within the machine's reach."""
    jobs = [job for job in jobs_of(study) if "setup" in job.settings]
    unfinished = [job for job in jobs if not job.artifact.is_done]
    waiting = [job for job in unfinished if job.loads_model]
    total = sum(job_tokens(job, sizes) for job in waiting)
    model_jobs = sum(job.loads_model for job in jobs)
    lines = [f"  tokens  {total:,} in {len(waiting)} of {model_jobs} model jobs, less what the cache has"]
    if audio := sum(sizes.audio_seconds.values()):
        lines.append(
            f"  audio   {hours(audio)} to transcribe; the other figures leave out the words of those recordings"
        )

    devices = {job: _device(job.settings["setup"], cluster) for job in waiting}
    time = sum(START_SECONDS + job_seconds(job, sizes, device.speed) for job, device in devices.items())
    time += sum(job_seconds(job, sizes, GPU_SPEED) for job in unfinished if job.rule == "linear")
    if waiting:
        grounds = dict.fromkeys(starmap(_grounds, devices.items()))
        lines.append(f"  time    {duration(time)}, at {', and '.join(grounds)}")
    if waiting and cluster:
        longest = max(minutes(job, sizes) for job in waiting)
        lines.append(f"  limit   {longest} minutes for the longest job; one that runs out goes on from the cache")

    for setup in dict.fromkeys(study.language_models().values()):
        if setup.model and (of_model := sizes.of_model(setup)):
            lines += [*_memory_lines(setup, setup.model, of_model, _device(setup, cluster)), _prompt_line(of_model)]
    lines.append(f"  disk    {size_in_words(disk_bytes(waiting, sizes))}, besides the model's download")
    return lines, time < TOO_LONG_HERE and not any("does NOT fit" in line for line in lines)


def forecast(study: Study, sizes: Sizes, slurm: bool) -> list[str]:
    """What a run would take here. With `slurm`, or on what seems to be a login node, what it would on the cluster."""
    if not slurm:
        lines, is_within_reach = _forecast(study, sizes, cluster=False)
        if is_within_reach or not shutil.which("sbatch"):
            return ["A run would take, roughly:", *lines]
    lines, _ = _forecast(Study.of(study.settings, ModelLock(), cluster=True), sizes, cluster=True)
    return ["On the cluster, `da4icl run --slurm` would take, roughly:", *lines]
