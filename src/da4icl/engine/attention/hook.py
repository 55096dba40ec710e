"""The function that a model's attention layers call when several branches of the prefix tree run together.

It plugs into Transformers' attention interface; the model is untouched.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from da4icl.engine.attention.branches import PathCache
from da4icl.engine.attention.kernels import Kernel, Rules

NAME = "da4icl_tree"
# Options that a layer may pass on, and that change nothing here.
HARMLESS = {"dropout", "position_ids", "use_cache", "is_causal", "output_attentions", "output_hidden_states"}


class NoReuse(Exception):
    """This model's attention does something that the path cache cannot reproduce."""


def why_no_reuse(model: Any) -> str | None:
    """The reason why a prefix's keys and values cannot stand in for the prefix, if there is one."""
    config = model.config.get_text_config()
    if getattr(model, "_is_stateful", False):
        return "it has recurrent state"
    if not getattr(model, "_supports_attention_backend", False):
        return "it does not use Transformers' attention interface"
    other_layers = set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
    if other_layers:
        return f"it has layers of type {', '.join(sorted(other_layers))}"
    rope = getattr(config, "rope_parameters", None) or {}  # one for the model, or one for each type of layer
    rope_types = {part.get("rope_type") for part in (rope, *rope.values()) if isinstance(part, dict)}
    if rope_types & {"longrope", "dynamic"}:
        return "its position encoding depends on the length of the whole prompt"
    return None


class Tree(PathCache):
    """What a call's attention layers are given: the cached keys and values, and the kernel that attends to them."""

    def __init__(self, model: Any, kernel: Kernel, capacity: int) -> None:
        config = model.config.get_text_config()
        super().__init__(capacity, config.num_hidden_layers)
        self.kernel = kernel
        self.declared_window: int | None = getattr(config, "sliding_window", None)


def _check_options(tree: Tree, options: dict[str, Any]) -> None:
    """Refuses a layer whose further arguments say too little, or hold something that the kernels would ignore."""
    if "sliding_window" not in options and tree.declared_window and max(tree.layout.lengths) > tree.declared_window:
        raise NoReuse("it does not say which layers use its sliding window")
    unknown = [name for name, option in options.items() if name not in HARMLESS and torch.is_tensor(option)]
    if unknown:
        raise NoReuse(f"its attention takes {', '.join(unknown)}")


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    prefix_tree: Tree | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """One layer's attention. Transformers gives (1, heads, tokens, width), and takes (1, tokens, heads, width)."""
    if prefix_tree is None or attention_mask is not None:
        raise NoReuse("its attention builds its own mask or drops extra arguments")
    _check_options(prefix_tree, options)
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    rules = Rules(scale, window=options.get("sliding_window"), cap=softcap, sinks=s_aux)

    prefix_tree.calls += 1
    query, key, value = (batch[0].transpose(0, 1) for batch in (query, key, value))
    keys = prefix_tree.pool(module, "keys", key)
    values = prefix_tree.pool(module, "values", value)
    return prefix_tree.kernel(query, keys, values, prefix_tree.layout, rules)[None], None


AttentionInterface.register(NAME, tree_attention)
