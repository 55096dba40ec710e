"""What a model's attention needs of a kernel, read from its layers before it runs. They need hold no weights."""

from typing import Any, NamedTuple

from da4icl.engine.attention.kernels import flash_takes_heads
from da4icl.engine.layers import block_configs, decoder_blocks


class AttentionNeeds(NamedTuple):
    """What decides the memory that a model's attention takes."""

    suits_flash: bool  # no layer falls back from the flash kernel to the masked one
    dense_heads: int  # of a layer that holds a score for each query and key; 0 where a fused kernel spares that


class _HeadWidths(NamedTuple):
    query: int
    value: int


def _head_widths(layer: Any) -> _HeadWidths | None:
    """The widths of an attention layer's heads. None for any other module."""
    for name in ("qk_head_dim", "head_dim", "head_size"):
        width = getattr(layer, name, None)
        if isinstance(width, int):
            return _HeadWidths(width, getattr(layer, "v_head_dim", None) or width) if width else None
    return None


def _changes_scores(layer: Any) -> bool:
    """Whether a module has a soft cap or sinks, which no fused kernel takes."""
    return bool(getattr(layer, "attn_logit_softcapping", None)) or getattr(layer, "sinks", None) is not None


def needs_of(model: Any) -> AttentionNeeds:
    """What the most demanding of a model's attention layers need."""
    layers = list(decoder_blocks(model).modules())
    head_widths = set(filter(None, map(_head_widths, layers)))
    changes_scores = any(map(_changes_scores, layers))
    suits_flash = not changes_scores and all(flash_takes_heads(widths.query, widths.value) for widths in head_widths)
    # With a mask, torch's fused kernel takes heads of any width that is a multiple of 8.
    is_unaligned = any(widths.query % 8 or widths.value % 8 for widths in head_widths)
    is_dense = changes_scores or is_unaligned or not getattr(model, "_supports_sdpa", False)
    heads = max(getattr(config, "num_attention_heads", 0) for config in block_configs(model.config.get_text_config()))
    return AttentionNeeds(suits_flash, heads if is_dense else 0)
