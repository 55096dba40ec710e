"""What a model's attention needs of a kernel, read from its layers before it runs. They need hold no weights."""

from typing import Any, NamedTuple

from da4icl.engine.forward import decoder_blocks
from da4icl.engine.kernels import flash_takes_heads


class AttentionNeeds(NamedTuple):
    suits_flash: bool  # no layer falls back from the flash kernel to the masked one
    dense_heads: int  # of a layer that holds a score for each query and key; 0 where a fused kernel spares that


def _head_widths(layer: Any) -> tuple[int, int] | None:
    """The width of an attention layer's queries and that of its values. None for any other module."""
    widths = (getattr(layer, name, None) for name in ("qk_head_dim", "head_dim", "head_size"))
    width = next((width for width in widths if isinstance(width, int)), None)
    return (width, getattr(layer, "v_head_dim", None) or width) if width else None


def _changes_scores(layer: Any) -> bool:
    """Whether a module has a soft cap or sinks, which no fused kernel takes."""
    return bool(getattr(layer, "attn_logit_softcapping", None)) or getattr(layer, "sinks", None) is not None


def needs_of(model: Any) -> AttentionNeeds:
    layers = list(decoder_blocks(model).modules())
    widths = set(filter(None, map(_head_widths, layers)))
    changes_scores = any(map(_changes_scores, layers))
    suits_flash = not changes_scores and all(flash_takes_heads(*pair) for pair in widths)
    # With a mask, torch's fused kernel takes heads of any width that is a multiple of 8.
    is_unaligned = any(width % 8 for pair in widths for width in pair)
    is_dense = changes_scores or is_unaligned or not getattr(model, "_supports_sdpa", False)
    heads = max(getattr(config, "num_attention_heads", 0) for config in block_configs(model.config.get_text_config()))
    return AttentionNeeds(suits_flash, heads if is_dense else 0)


def block_configs(config: Any) -> list[Any]:
    """Each block's config where they differ, and else the one that they share."""
    if getattr(config, "is_heterogeneous", False):
        return [config.per_layer_config[number] for number in range(config.num_hidden_layers)]
    return [config]
