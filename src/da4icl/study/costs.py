"""Estimates of what a node will take, from the sizes that validation measured. They leave out prefix reuse."""

from collections.abc import Iterable
from typing import Any

from da4icl.method_settings import INNER_FOLDS
from da4icl.study.node import Node

BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
ENCODER_PARAMETERS = 400e6  # room for a large BERT
GPU_FLOPS, CPU_FLOPS = 15e12, 60e9  # a slow card, and a few cores
LIBRARIES_MB = 3000


def size_of(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.2f} MB"


def _with_model(node: Node, sizes: dict[str, Any]) -> dict[str, Any]:
    """Adds what was measured with the node's own model."""
    return sizes | dict(sizes.get("models", {}).get(node.params.get("model", {}).get("name"), {}))


def prompts(node: Node, sizes: dict[str, Any]) -> float:
    work = node.hints.get("work")
    if not work:
        return 0
    own = sizes["corpora"].get(work["corpus"], 0) + work["per_pair"] * sizes["support"] ** 2
    return float(own + work["per_query"] * sizes["queries"] + work["per_support"] * sizes["support"])


def tokens(node: Node, sizes: dict[str, Any]) -> int:
    if not prompts(node, sizes):
        return 0
    sizes = _with_model(node, sizes)
    length = sizes.get("head", 0) + sizes.get("query", 200) + node.hints["work"]["demos"] * sizes.get("demo", 0)
    return round(prompts(node, sizes) * length)


def _parameters(node: Node, sizes: dict[str, Any]) -> float:
    return float(_with_model(node, sizes).get("card", {}).get("parameters", ENCODER_PARAMETERS))


def device_bytes(sizes: dict[str, Any], dtype: str) -> int:
    """The weights, the cache for the longest prompt, and the activations of one forward call."""
    card = sizes["card"]
    cache = sizes["longest"] * card["blocks"] * card["cache_width"]
    return int((card["parameters"] + cache + 8192 * 16 * card["width"]) * BYTES[dtype])


def _state_bytes(node: Node, sizes: dict[str, Any]) -> float:
    """Of the hidden states that a node reads from the model."""
    card, method = _with_model(node, sizes).get("card"), node.params.get("method", {})
    if not card:
        return 0
    count, use = prompts(node, sizes), method.get("use", "")
    if node.stage == "tune" and use == "da4icl":
        count = min(count, (INNER_FOLDS - 1) * sizes["support"])
    elif node.stage != "extract_vectors" and use != "probe":
        return count * 4 * card["width"] if node.stage == "embed" or use.startswith("tv-") else 0
    return float(count * 4 * card["blocks"] * card["width"])


def vector_bytes(nodes: Iterable[Node], sizes: dict[str, Any]) -> int:
    return round(sum(_state_bytes(node, sizes) for node in nodes))


def disk_bytes(nodes: Iterable[Node], sizes: dict[str, Any]) -> int:
    """States are kept twice, in the memo and in their artifact. A fine-tuned BERT-base takes 440 MB a seed."""
    nodes = list(nodes)
    trained = sum(
        node.params["method"]["seeds"] * (440e6 if "encoder" in node.params else 15e6)
        for node in nodes
        if node.stage == "train" and "epochs" in node.params["method"]
    )
    return round(2 * vector_bytes(nodes, sizes) + trained + 100 * sum(prompts(n, sizes) for n in nodes) + 5e6)


def memory_mb(node: Node, sizes: dict[str, Any], held: Iterable[Node], attempt: int) -> int:
    """Host memory: weights pass through it, and the task vectors that the job holds stay in it."""
    dtype = node.params["model"]["dtype"] if "model" in node.params else "float32"
    weights = _parameters(node, sizes) * BYTES[dtype] * (4 if "encoder" in node.params else 1.2)
    return round((LIBRARIES_MB + (weights + 3 * vector_bytes(held, sizes)) / 1e6) * (1 + (attempt - 1) / 2))


def minutes(node: Node, sizes: dict[str, Any], attempt: int) -> int:
    rate = CPU_FLOPS if node.hints["device"] == "cpu" else GPU_FLOPS
    return round((15 + 2 * _parameters(node, sizes) * tokens(node, sizes) / rate / 60) * 2 ** (attempt - 1))
