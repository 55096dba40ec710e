"""Estimates of what a job will take, from the sizes that validation measured. They leave out prefix reuse."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from da4icl.engine.lock import LockedModel
from da4icl.engine.quantizing import BYTES, weight_bytes
from da4icl.engine.tree import MASKED_TOKENS
from da4icl.methods.fitting.steps import RUN_QUERIES
from da4icl.methods.needs import Work
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage import doctor_cache

ENCODER_PARAMETERS = 400e6  # room for a large BERT
GPU_FLOPS, CPU_FLOPS = 15e12, 60e9  # a slow card, and a few cores
FITTING_FLOPS = 20e9  # one core, in float64
CPU_AUDIO_RATE, GPU_AUDIO_RATE = 1, 10  # seconds of audio a second, with room for a model larger than whisper-small
LIBRARIES_MB = 3000
COPIES = 3  # of an array, while it is stacked or sorted
SCORE_BYTES = 1000
MOST_TOKENS_HELD = 1e9

Sizes = dict[str, Any]


def size_of(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.2f} MB"


def _of_model(node: Node, sizes: Sizes) -> Sizes:
    """What was measured with the job's language model, if it has one."""
    model = node.params["setup"].model
    return dict(sizes.get("models", {}).get(model and model.name, {}))


def _prompts(work: Work, sizes: Sizes) -> float:
    own = sizes["corpora"].get(work.corpus, 0) + work.per_pair * sizes["support"] ** 2
    asked = work.per_query * sizes["queries"] + work.per_support * sizes["support"]
    return float(own + asked * (sizes.get("classes", 2) if work.for_each_class else 1))


def tokens(node: Node, sizes: Sizes) -> int:
    own = _of_model(node, sizes)
    alone = own.get("head", 0) + own.get("query", 200)
    pair = own.get("demo", 0) * sizes.get("classes", 2)
    return round(sum(_prompts(work, sizes) * (alone + work.pairs * pair) for work in node.work))


def _parameters(node: Node, sizes: Sizes) -> float:
    return float(_of_model(node, sizes).get("card", {}).get("parameters", ENCODER_PARAMETERS))


def flops(node: Node, sizes: Sizes) -> float:
    return 2 * _parameters(node, sizes) * tokens(node, sizes)


def fits(node: Node, sizes: Sizes) -> int:
    blocks = _of_model(node, sizes).get("card", {}).get("blocks", 0)
    return round(sum(work.fits + blocks * work.fits_a_block for work in node.work))


def fitting_seconds(node: Node, sizes: Sizes) -> float:
    """A fit standardises the states, takes their Gram matrix, and solves about ten systems of that size."""
    rows, width = 0.8 * sizes["support"], _of_model(node, sizes).get("card", {}).get("width", 0)
    return float(fits(node, sizes) * (1e-3 + 2e-8 * rows * width + (2 * width + 7 * rows) * rows**2 / FITTING_FLOPS))


def transcribing_seconds(node: Node, sizes: Sizes, on_cpu: bool) -> float:
    audio = sum(sizes.get("audio_seconds", {}).get(work.recordings_of, 0) * work.share for work in node.work)
    return float(audio / (CPU_AUDIO_RATE if on_cpu else GPU_AUDIO_RATE))


def _weight_bytes(card: Sizes, model: LockedModel) -> int:
    counts = (card[key] for key in ("parameters", "linear_parameters", "expert_parameters", "stored_bits"))
    return weight_bytes(model, *counts)


def _attention_bytes(card: Sizes, longest: int, dtype: str, on_cpu: bool) -> int:
    """What one layer holds for each query and key of a call: a mask, and where attention is dense, the scores."""
    # A call is one long prompt, or a pack of shorter pieces that also see the stored path.
    cells = max(longest**2, MASKED_TOKENS * (MASKED_TOKENS + longest))
    # A score is held as it is, in float32, and after the softmax.
    scores = card.get("dense_heads", 0) * (BYTES[dtype] + 2 * BYTES["float32"])
    # Only bfloat16 tells that the card has the flash kernel. The mask is made from three arrays of booleans.
    is_masked = not on_cpu and not (dtype == "bfloat16" and card.get("suits_flash", True))
    mask = BYTES[dtype] + 3 if is_masked else 0
    return int(cells * (scores + mask))


def device_bytes(sizes: Sizes, model: LockedModel, on_cpu: bool = False) -> int:
    """The weights, and the longest prompt's cache, activations and attention. A call takes more only if it is free."""
    card = sizes["card"]
    longest = min(sizes["longest"], card["context"] or sizes["longest"])  # a longer one is refused
    working = longest * card["blocks"] * card["cache_width"] + max(longest, MASKED_TOKENS) * 24 * card["width"]
    attention = _attention_bytes(card, longest, model.dtype, on_cpu)
    return int(_weight_bytes(card, model) + working * BYTES[model.dtype] + attention)


def _state_bytes(node: Node, sizes: Sizes) -> list[float]:
    """Of the hidden states that each piece of its work reads from the model."""
    card = _of_model(node, sizes).get("card", {"blocks": 0, "width": 0})
    blocks = {"none": 0, "one": 1, "all": card["blocks"]}
    return [_prompts(work, sizes) * 4 * blocks[work.states] * card["width"] for work in node.work]


def disk_bytes(nodes: Iterable[Node], sizes: Sizes) -> int:
    """States are kept twice, in the memo and in their artifact."""
    return round(
        5e6
        + sum(
            2 * sum(_state_bytes(node, sizes)) + sum(w.kept_bytes + 100 * _prompts(w, sizes) for w in node.work)
            for node in nodes
        )
    )


def loading_mb(setup: JobSettings, sizes: Sizes) -> float:
    """Host memory for the libraries and a model: its weights pass through it, unquantised, and on a CPU stay there."""
    own = sizes.get("models", {}).get(setup.model.name) if setup.model and setup.prompt else None
    if not (own and setup.model):
        return LIBRARIES_MB + 4 * ENCODER_PARAMETERS * BYTES["float32"] / 1e6  # with gradients and Adam's moments
    whole = replace(setup.model, quantize="none")
    held = device_bytes(own, whole, on_cpu=True) if setup.device == "cpu" else _weight_bytes(own["card"], whole)
    return LIBRARIES_MB + 1.2 * held / 1e6


def _prompt_bytes(node: Node, sizes: Sizes) -> float:
    """Of the tokens that it holds at once, and of the scores that it gathers, for all the methods of its group."""
    asked = sum(_prompts(work, sizes) for work in node.work)
    share = min(RUN_QUERIES / max(sizes["queries"], 1), 1) if node.stage == "score" else 1
    return 4 * COPIES * min(share * tokens(node, sizes), MOST_TOKENS_HELD) + SCORE_BYTES * asked * (
        node.stage != "train"
    )


def memory_mb(node: Node, sizes: Sizes, held: Iterable[Node], attempt: int) -> int:
    """Host memory. `held` are the jobs whose task vectors it holds."""
    own = _state_bytes(node, sizes)
    # Only extraction has all of its work in memory at once.
    states = sum(own) if node.stage == "extract_vectors" else max(own, default=0)
    states += sum(sum(_state_bytes(parent, sizes)) for parent in held)
    if fits(node, sizes) and _of_model(node, sizes):
        card = _of_model(node, sizes)["card"]
        states += 4 * sizes["support"] * card["blocks"] * card["width"]
    fixed = loading_mb(node.params["setup"], sizes) if node.loads_model else LIBRARIES_MB
    return round((fixed + (COPIES * states + _prompt_bytes(node, sizes)) / 1e6) * (1 + (attempt - 1) / 2))


def minutes(node: Node, sizes: Sizes, attempt: int) -> int:
    """At half the rate that `doctor --slurm` measured, since the next node may be slower; or else at a low guess."""
    setup = node.params["setup"]
    if found := doctor_cache.in_slurm(setup.model):
        seconds = 2 * tokens(node, sizes) / found.tokens_per_second
    else:
        seconds = flops(node, sizes) / (CPU_FLOPS if setup.device == "cpu" else GPU_FLOPS)
    seconds += transcribing_seconds(node, sizes, setup.device == "cpu")
    return round((15 + (seconds + 2 * fitting_seconds(node, sizes)) / 60) * 2 ** (attempt - 1))
