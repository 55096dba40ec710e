"""What a run would take, and whether its models fit, for `da4icl check`."""

from collections.abc import Iterator

from da4icl.corpus.audio.recordings import hours
from da4icl.engine.lock import LockedModel
from da4icl.engine.quantizing import ways_to_shrink
from da4icl.errors import StudyError
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan import costs
from da4icl.pipeline.plan.jobs import Plan
from da4icl.pipeline.storage import doctor_cache

START_SECONDS = 15  # of a model job
CPU_FLOPS_A_THREAD, GPU_FLOPS = 50e9, 50e12


def duration(seconds: float) -> str:
    size, unit = next(
        pair for pair in ((86400, "days"), (3600, "hours"), (60, "minutes"), (0, "")) if seconds >= 2 * pair[0]
    )
    return f"{seconds / size:,.0f} {unit}" if size else "under 2 minutes"


def _here(setup: JobSettings) -> tuple[str, int, float]:
    """The device's name and memory, and the FLOP/s that are assumed of it. A GPU that is elsewhere has no memory."""
    from da4icl.engine import devices

    try:
        device = devices.pick_device(setup.device)
    except StudyError:
        return setup.device, 0, GPU_FLOPS
    flops = CPU_FLOPS_A_THREAD * devices.allowed_cpus(setup.threads) if device.type == "cpu" else GPU_FLOPS
    return devices.device_name(device), devices.total_memory(device), flops


def _fit(setup: JobSettings, model: LockedModel, sizes: costs.Sizes) -> Iterator[str]:
    found, context, longest = doctor_cache.nearest(model), sizes["card"]["context"], sizes["longest"]
    model, device, memory = (found.model, found.device, found.device_memory) if found else (model, *_here(setup)[:2])
    needed = costs.device_bytes(sizes, model, on_cpu=device == "cpu")
    verdict = "fits" if needed <= memory else "does NOT fit"
    yield f"  memory  {costs.size_of(needed)} for {model.name} in {model.precision}, with the longest prompt"
    if memory:
        ways = ways_to_shrink(model.dtype, model.quantize != "none" or bool(sizes["card"]["stored_bits"]))
        remedy = f"; try {ways}, or max_transcript_tokens" if needed > memory else ""
        yield f"          that {verdict} the {costs.size_of(memory)} of {device}{remedy}"
    else:
        yield f"          there is no {device} here; `da4icl doctor` says whether that fits where it will run"
    verdict = "fits" if longest <= (context or longest) else "may NOT fit"
    room = f"{context:,}" if context else "any length"
    yield f"  prompt  {longest:,} tokens at most, which {verdict} its context of {room}"


def forecast(plan: Plan, sizes: costs.Sizes) -> Iterator[str]:
    nodes = [node for node in plan.nodes.values() if node.loads_model]
    waiting = [node for node in nodes if not node.artifact.is_done]
    tokens = sum(costs.tokens(node, sizes) for node in waiting)
    yield "A run would take, roughly:"
    yield f"  tokens  {tokens:,} in {len(waiting)} of {len(nodes)} model jobs, less what prefix reuse and the memo save"
    fitting = [node for node in plan.nodes.values() if node.work and not node.artifact.is_done]
    seconds, grounds = sum(costs.fitting_seconds(node, sizes) for node in fitting), dict[str, None]()
    if fits := sum(costs.fits(node, sizes) for node in fitting):
        yield f"  fits    {fits:,} regressions on the CPU, which take {duration(seconds)}"
    if audio := sum(sizes.get("audio_seconds", {}).values()):
        yield f"  audio   {hours(audio)} to transcribe; the other figures leave out the words of those recordings"
    for node in waiting:
        if node.stage == "transcribe":
            device, _, flops = _here(node.params["setup"])
            ground = f"a cautious guess of the recogniser's speed on {device}"
            seconds += START_SECONDS + costs.transcribing_seconds(node, sizes, flops < GPU_FLOPS)
        elif found := doctor_cache.nearest(node.params["setup"].model):
            ground = (
                f"the {found.tokens_per_second:,.0f} tokens a second that `da4icl doctor` measured on {found.device}"
            )
            seconds += START_SECONDS + costs.tokens(node, sizes) / found.tokens_per_second
        else:
            device, _, flops = _here(node.params["setup"])
            ground = f"an estimated {flops / 1e12:.2g} TFLOP/s on {device}, which `da4icl doctor` would measure"
            seconds += START_SECONDS + costs.flops(node, sizes) / flops
        grounds[ground] = None
    yield from [f"  time    {duration(seconds)}, less those savings, at {', and '.join(grounds)}"] * bool(waiting)
    for model, setup in {setup.model: setup for setup in plan.setups.values() if setup.model and setup.prompt}.items():
        yield from _fit(setup, model, sizes["models"][model.name])
    yield f"  disk    {costs.size_of(costs.disk_bytes(waiting, sizes))}, besides the model's download"
