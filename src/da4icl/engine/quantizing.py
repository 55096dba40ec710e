"""Weights in 8 or 4 bits: those that `model.quantize` asks for, and those that a checkpoint comes with."""

from __future__ import annotations

import logging
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from da4icl.errors import StudyError

if TYPE_CHECKING:
    from da4icl.engine.lock import LockedModel

BITS = {"8bit": 8, "4bit": 4}
BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
SCALE_BITS = 0.5  # for each weight, of the scales that go with it
# Computing in these formats takes kernels from the hub, so their weights are widened to `model.dtype`.
WIDENED = {"mxfp4", "fp8"}


def stored_format(config: Any) -> dict[str, Any]:
    """How a checkpoint is quantised; empty if it is not."""
    return getattr(config, "quantization_config", None) or getattr(config.get_text_config(), "quantization_config", {})


def stored_bits(config: Any) -> int | None:
    """The bits of a quantised checkpoint's weights in memory. If its format does not say, the fewest usual."""
    stored = stored_format(config)
    if not stored or stored.get("quant_method") in WIDENED:
        return None
    if stored.get("bits"):
        return int(stored["bits"])
    group_bits = []
    for group in (stored.get("config_groups") or {}).values():
        weights = group.get("weights") or {}
        if weights.get("num_bits"):
            group_bits.append(weights["num_bits"])
    if group_bits:
        return int(max(group_bits))
    return 8 if stored.get("load_in_8bit") or "8" in str(stored.get("quant_method")) else 4


def weight_bytes(model: LockedModel, parameters: int, linear: int, experts: int, stored: int | None) -> int:
    """The memory that a model's weights take. `linear` and `experts` count the parameters of the blocks' matrices."""
    bits = stored or BITS.get(model.quantize)
    if not bits:
        return parameters * BYTES[model.dtype]
    quantized = linear + experts if stored else linear  # bitsandbytes leaves a mixture's experts as they are
    return round((parameters - quantized) * BYTES[model.dtype] + quantized * ((bits + SCALE_BITS) / 8))


def ways_to_shrink(dtype: str, is_quantized: bool) -> str:
    """The ways to smaller weights that are still open, for a message. Some chose float32 because float16 overflowed."""
    ways = "a smaller model" if is_quantized else "a smaller model, model.quantize"
    return f"{ways}, a 16-bit model.dtype unless that has overflowed" if dtype == "float32" else ways


def import_bitsandbytes() -> None:
    """Imports bitsandbytes where it is installed, with the package `kernels` hidden from it.

    On some CPUs its import would otherwise fetch a kernel from the hub and run it.
    """
    if "bitsandbytes" in sys.modules or not find_spec("bitsandbytes"):
        return
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    hub_kernels = sys.modules.get("kernels")
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        if hub_kernels:
            sys.modules["kernels"] = hub_kernels


def check_usable(model: LockedModel, config: Any) -> None:
    """Raises if the model's quantisation cannot be loaded here. It needs no weights and no GPU."""
    stored = stored_format(config)
    if model.quantize != "none" and stored:
        raise StudyError(f"{model.name} comes quantised. Set model.quantize to none, or name the 16-bit checkpoint.")
    if (model.quantize != "none" or stored.get("quant_method") == "bitsandbytes") and not find_spec("bitsandbytes"):
        raise StudyError(
            f"{model.name} in 8 or 4 bits needs bitsandbytes, which is the extra `quantize`. Install it with "
            "`pip install bitsandbytes`."
        )
    if not stored or stored.get("quant_method") in WIDENED:
        return
    from transformers.quantizers import AutoHfQuantizer

    import_bitsandbytes()
    try:
        AutoHfQuantizer.from_config(dict(stored), pre_quantized=True).validate_environment(device_map=None)
    except (ImportError, ValueError) as error:  # Transformers would read an unknown format as plain numbers
        raise StudyError(
            f"{model.name} comes quantised by {stored.get('quant_method')}, which cannot be loaded here: {error} "
            "Install what that names, or take the 16-bit checkpoint with model.quantize."
        ) from None
    except (RuntimeError, NotImplementedError):  # it wants a GPU, which a login node lacks; loading asks again
        pass


def loading_options(model: LockedModel, config: Any) -> dict[str, Any]:
    """The options of `from_pretrained` that give the weights their locked precision."""
    import torch
    from transformers import BitsAndBytesConfig

    check_usable(model, config)
    stored = stored_format(config)
    if stored.get("quant_method") in WIDENED:
        stored["dequantize"] = True
        return {"config": config}
    if model.quantize == "none":
        return {}
    import_bitsandbytes()
    if model.quantize == "8bit":
        quantization = BitsAndBytesConfig(load_in_8bit=True)
    else:
        dtype = getattr(torch, model.dtype)
        quantization = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
    return {"quantization_config": quantization}


def keep_dtype(loaded: Any) -> None:
    """Stops bitsandbytes from repacking 4-bit weights to compute in bfloat16, as it would on some CPUs."""
    for module in loaded.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
