"""Estimates of what a job will take, from the sizes that validation measured. They leave out prefix reuse."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from da4icl.checks.sizes import CardSizes, ModelSizes, Sizes
from da4icl.engine.lock import LockedModel
from da4icl.engine.quantizing import BYTES, weight_bytes
from da4icl.engine.tree import MASKED_TOKENS
from da4icl.methods.fitting.steps import RUN_QUERIES
from da4icl.methods.needs import Work
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage import doctor_cache

ENCODER_PARAMETERS = 400e6  # room for a large BERT

# Time
CPU_FLOPS_A_THREAD = 50e9
GPU_FLOPS = 30e12  # a modest card
FITTING_FLOPS = 20e9  # one core, in float64
# Seconds of audio a second, with room for a model larger than whisper-small.
CPU_AUDIO_RATE = 1
GPU_AUDIO_RATE = 10
START_SECONDS = 15  # of a model job

# A time limit on SLURM is these minutes, for starting and loading, and the estimate times this margin.
LIMIT_BASE_MINUTES = 15
LIMIT_MARGIN = 2  # the job's node may be slower than the one that was measured or assumed
NODE_THREADS = 2  # the fewest that a job on a cluster's CPUs is assumed to get

# Memory
LIBRARIES_MB = 3000
COPIES = 3  # of an array, while it is stacked or sorted
SCORE_BYTES = 1000
MOST_TOKENS_HELD = 1e9


class Speed(NamedTuple):
    """How fast a device is taken to be."""

    flops: float
    audio_rate: float  # seconds of audio a second
    tokens_per_second: float | None = None  # where `da4icl doctor` has measured that, it counts in place of `flops`


GPU_SPEED = Speed(GPU_FLOPS, GPU_AUDIO_RATE)


def cpu_speed(threads: int) -> Speed:
    """The speed that is assumed of a CPU with this many threads."""
    return Speed(CPU_FLOPS_A_THREAD * threads, CPU_AUDIO_RATE)


def size_of(count: float) -> str:
    """A count of bytes, in words."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.2f} MB"


def _model_sizes(setup: JobSettings, sizes: Sizes) -> ModelSizes:
    """What was measured with a job's language model. It is empty if the job has none."""
    return sizes.get("models", {}).get(setup.model.name, {}) if setup.model else {}


def _card(node: Node, sizes: Sizes) -> CardSizes | None:
    return _model_sizes(node.params["setup"], sizes).get("card")


def _blocks_and_width(node: Node, sizes: Sizes) -> tuple[int, int]:
    card = _card(node, sizes)
    return (card["blocks"], card["width"]) if card else (0, 0)


def _prompts(work: Work, sizes: Sizes) -> float:
    """How many prompts a piece of work has."""
    of_corpus = sizes["corpora"].get(work.corpus, 0)
    of_pairs = work.per_pair * sizes["support"] ** 2
    of_transcripts = work.per_query * sizes["queries"] + work.per_support * sizes["support"]
    if work.for_each_class:
        of_transcripts *= sizes.get("classes", 2)
    return of_corpus + of_pairs + of_transcripts


def tokens(node: Node, sizes: Sizes) -> int:
    """The tokens in all of a job's prompts."""
    model = _model_sizes(node.params["setup"], sizes)
    without_demos = model.get("head", 0) + model.get("query", 200)
    pair = model.get("demo", 0) * sizes.get("classes", 2)
    return round(sum(_prompts(work, sizes) * (without_demos + work.pairs * pair) for work in node.work))


def fits(node: Node, sizes: Sizes) -> int:
    """How many regressions a job fits."""
    blocks, _ = _blocks_and_width(node, sizes)
    return round(sum(work.fits + blocks * work.fits_a_block for work in node.work))


def fitting_seconds(node: Node, sizes: Sizes) -> float:
    """The time that a job's `fits` take."""
    # A fit standardises the states, takes their Gram matrix, and solves about ten systems of that size.
    rows = 0.8 * sizes["support"]
    _, width = _blocks_and_width(node, sizes)
    return fits(node, sizes) * (1e-3 + 2e-8 * rows * width + (2 * width + 7 * rows) * rows**2 / FITTING_FLOPS)


def model_seconds(node: Node, sizes: Sizes, speed: Speed) -> float:
    """The time that a job's model takes, for its prompts or its recordings."""
    audio = sum(sizes.get("audio_seconds", {}).get(work.recordings_of, 0) * work.share for work in node.work)
    card = _card(node, sizes)
    flops_a_token = 2 * (card["parameters"] if card else ENCODER_PARAMETERS)
    tokens_per_second = speed.tokens_per_second or speed.flops / flops_a_token
    return tokens(node, sizes) / tokens_per_second + audio / speed.audio_rate


def minutes(node: Node, sizes: Sizes, attempt: int) -> int:
    """A job's time limit on SLURM, which doubles with each attempt."""
    setup = node.params["setup"]
    speed = cpu_speed(setup.threads or NODE_THREADS) if setup.device == "cpu" else GPU_SPEED
    if measured := doctor_cache.in_slurm(setup.model):
        speed = speed._replace(tokens_per_second=measured.tokens_per_second)
    seconds = model_seconds(node, sizes, speed) + fitting_seconds(node, sizes)
    return round((LIMIT_BASE_MINUTES + LIMIT_MARGIN * seconds / 60) * 2 ** (attempt - 1))


def _weight_bytes(card: CardSizes, model: LockedModel) -> int:
    return weight_bytes(
        model, card["parameters"], card["linear_parameters"], card["expert_parameters"], card["stored_bits"]
    )


def _attention_bytes(card: CardSizes, longest: int, dtype: str, on_cpu: bool) -> int:
    """What one layer holds for each query and key of a call: a mask, and where attention is dense, the scores."""
    # A call is one long prompt, or a pack of shorter pieces that also see the stored path.
    cells = max(longest**2, MASKED_TOKENS * (MASKED_TOKENS + longest))
    # A score is held as it is, in float32, and after the softmax.
    scores = card.get("dense_heads", 0) * (BYTES[dtype] + 2 * BYTES["float32"])
    # Only bfloat16 tells that the card has the flash kernel. The mask is made from three arrays of booleans.
    is_masked = not on_cpu and not (dtype == "bfloat16" and card.get("suits_flash", True))
    mask = BYTES[dtype] + 3 if is_masked else 0
    return int(cells * (scores + mask))


def device_bytes(sizes: ModelSizes, model: LockedModel, on_cpu: bool = False) -> int:
    """The weights, and the longest prompt's cache, activations and attention. A call takes more only if it is free."""
    card = sizes["card"]
    longest = min(sizes["longest"], card["context"] or sizes["longest"])  # a longer one is refused
    working = longest * card["blocks"] * card["cache_width"] + max(longest, MASKED_TOKENS) * 24 * card["width"]
    attention = _attention_bytes(card, longest, model.dtype, on_cpu)
    return int(_weight_bytes(card, model) + working * BYTES[model.dtype] + attention)


def _state_bytes(node: Node, sizes: Sizes) -> list[float]:
    """For each piece of a job's work, the bytes of the hidden states that it reads from the model."""
    blocks, width = _blocks_and_width(node, sizes)
    blocks_read = {"none": 0, "one": 1, "all": blocks}
    return [_prompts(work, sizes) * 4 * blocks_read[work.states] * width for work in node.work]


def disk_bytes(nodes: Iterable[Node], sizes: Sizes) -> int:
    """What these jobs write."""
    total = 5e6
    for node in nodes:
        total += 2 * sum(_state_bytes(node, sizes))  # in the memo, and in the artifact
        total += sum(work.kept_bytes + 100 * _prompts(work, sizes) for work in node.work)
    return round(total)


def loading_mb(setup: JobSettings, sizes: Sizes) -> float:
    """Host memory for the libraries and a model: its weights pass through it, unquantised, and on a CPU stay there."""
    model_sizes = _model_sizes(setup, sizes)
    if not (setup.model and setup.prompt and model_sizes):
        return LIBRARIES_MB + 4 * ENCODER_PARAMETERS * BYTES["float32"] / 1e6  # with gradients and Adam's moments
    unquantised = replace(setup.model, quantize="none")
    if setup.device == "cpu":
        held = device_bytes(model_sizes, unquantised, on_cpu=True)
    else:
        held = _weight_bytes(model_sizes["card"], unquantised)
    return LIBRARIES_MB + 1.2 * held / 1e6


def _prompt_bytes(node: Node, sizes: Sizes) -> float:
    """The bytes of the tokens that a job holds at once, and of the scores that it gathers."""
    share_held = min(RUN_QUERIES / max(sizes["queries"], 1), 1) if node.stage == "score" else 1
    tokens_held = min(share_held * tokens(node, sizes), MOST_TOKENS_HELD)
    scores = 0 if node.stage == "train" else sum(_prompts(work, sizes) for work in node.work)
    return 4 * COPIES * tokens_held + SCORE_BYTES * scores


def memory_mb(node: Node, sizes: Sizes, held: Iterable[Node], attempt: int) -> int:
    """A job's host memory, which grows with each attempt. `held` are the jobs whose task vectors it holds."""
    by_work = _state_bytes(node, sizes)
    # Only extraction has all of its work in memory at once.
    states = sum(by_work) if node.stage == "extract_vectors" else max(by_work, default=0)
    states += sum(sum(_state_bytes(parent, sizes)) for parent in held)
    if fits(node, sizes):
        blocks, width = _blocks_and_width(node, sizes)
        states += 4 * sizes["support"] * blocks * width
    fixed = loading_mb(node.params["setup"], sizes) if node.loads_model else LIBRARIES_MB
    return round((fixed + (COPIES * states + _prompt_bytes(node, sizes)) / 1e6) * (1 + (attempt - 1) / 2))
