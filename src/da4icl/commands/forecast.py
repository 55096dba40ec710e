"""What a run would take, and whether its models fit, for `da4icl check`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from da4icl.checks.sizes import ModelSizes, Sizes
from da4icl.corpus.audio.recordings import hours
from da4icl.engine.lock import LockedModel
from da4icl.engine.quantizing import ways_to_shrink
from da4icl.errors import StudyError
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan import costs
from da4icl.pipeline.plan.jobs import Plan
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage import doctor_cache

SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60}


class Device(NamedTuple):
    """Where a job would run, seen from this machine."""

    name: str
    memory: int  # 0 for a GPU that is elsewhere
    speed: costs.Speed


def duration(seconds: float) -> str:
    """A time in words, in the largest unit of which it has two."""
    for unit, size in SECONDS_IN.items():
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return "under 2 minutes"


def _device_here(setup: JobSettings) -> Device:
    from da4icl.engine import devices

    try:
        device = devices.pick_device(setup.device)
    except StudyError:
        return Device(setup.device, 0, costs.GPU_SPEED)
    speed = costs.cpu_speed(devices.allowed_cpus(setup.threads)) if device.type == "cpu" else costs.GPU_SPEED
    return Device(devices.device_name(device), devices.total_memory(device), speed)


def _speed_of(node: Node) -> tuple[costs.Speed, str]:
    """The speed that is assumed for a model job, and the grounds for that in words."""
    setup = node.params["setup"]
    measured = doctor_cache.nearest(setup.model)
    if measured and node.stage != "transcribe":
        rate = measured.tokens_per_second
        grounds = f"the {rate:,.0f} tokens a second that `da4icl doctor` measured on {measured.device}"
        return costs.GPU_SPEED._replace(tokens_per_second=rate), grounds
    device = _device_here(setup)
    if node.stage == "transcribe":
        return device.speed, f"a cautious guess of the recogniser's speed on {device.name}"
    teraflops = device.speed.flops / 1e12
    return device.speed, f"an estimated {teraflops:.2g} TFLOP/s on {device.name}, which `da4icl doctor` would measure"


def _time_line(model_jobs: Sequence[Node], sizes: Sizes, fitting_seconds: float) -> str:
    seconds = fitting_seconds
    all_grounds = []
    for node in model_jobs:
        speed, grounds = _speed_of(node)
        seconds += costs.START_SECONDS + costs.model_seconds(node, sizes, speed)
        if grounds not in all_grounds:
            all_grounds.append(grounds)
    return f"  time    {duration(seconds)}, less those savings, at {', and '.join(all_grounds)}"


def _memory_lines(setup: JobSettings, model: LockedModel, sizes: ModelSizes) -> Iterator[str]:
    if measured := doctor_cache.nearest(model):
        model = measured.model
        device, memory = measured.device, measured.device_memory
    else:
        device, memory, _ = _device_here(setup)
    needed = costs.device_bytes(sizes, model, on_cpu=device == "cpu")
    yield f"  memory  {costs.size_of(needed)} for {model.name} in {model.precision}, with the longest prompt"
    if not memory:
        yield f"          there is no {device} here; `da4icl doctor` says whether that fits where it will run"
    elif needed <= memory:
        yield f"          that fits the {costs.size_of(memory)} of {device}"
    else:
        ways = ways_to_shrink(model.dtype, model.quantize != "none" or bool(sizes["card"]["stored_bits"]))
        remedy = f"try {ways}, or max_transcript_tokens"
        yield f"          that does NOT fit the {costs.size_of(memory)} of {device}; {remedy}"


def _prompt_line(sizes: ModelSizes) -> str:
    context = sizes["card"]["context"]
    verdict = "may NOT fit" if context and sizes["longest"] > context else "fits"
    room = f"{context:,}" if context else "any length"
    return f"  prompt  {sizes['longest']:,} tokens at most, which {verdict} its context of {room}"


def forecast(plan: Plan, sizes: Sizes) -> Iterator[str]:
    """The lines that say what the plan's unfinished jobs would take."""
    model_jobs = [node for node in plan.nodes.values() if node.loads_model]
    unfinished = [node for node in plan.nodes.values() if not node.artifact.is_done]
    waiting = [node for node in unfinished if node.loads_model]
    tokens = sum(costs.tokens(node, sizes) for node in waiting)
    yield "A run would take, roughly:"
    yield (
        f"  tokens  {tokens:,} in {len(waiting)} of {len(model_jobs)} model jobs, "
        "less what prefix reuse and the memo save"
    )
    fitting = [node for node in unfinished if node.work]
    fitting_seconds = sum(costs.fitting_seconds(node, sizes) for node in fitting)
    if fits := sum(costs.fits(node, sizes) for node in fitting):
        yield f"  fits    {fits:,} regressions on the CPU, which take {duration(fitting_seconds)}"
    if audio := sum(sizes.get("audio_seconds", {}).values()):
        yield f"  audio   {hours(audio)} to transcribe; the other figures leave out the words of those recordings"
    if waiting:
        yield _time_line(waiting, sizes, fitting_seconds)
    language_models = {setup.model: setup for setup in plan.setups.values() if setup.model and setup.prompt}
    for model, setup in language_models.items():
        yield from _memory_lines(setup, model, sizes["models"][model.name])
        yield _prompt_line(sizes["models"][model.name])
    yield f"  disk    {costs.size_of(costs.disk_bytes(waiting, sizes))}, besides the model's download"
