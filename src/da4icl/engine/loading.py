"""Brings a locked model's weights to the device, in 32 or 16 bits or quantised to 8 or 4."""

from __future__ import annotations

import gc
import logging
import sys
from copy import deepcopy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from da4icl.engine.lock import LockedModel, model_folder
from da4icl.errors import StudyError, some

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

BITS = {"8bit": 8, "4bit": 4}
BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
SCALE_BITS = 0.5  # for each weight, of the scales that go with it
# Computing in these formats takes kernels from the hub, so their weights are widened to `model.dtype`.
WIDENED = {"mxfp4", "fp8"}
# Causal language models with an image encoder, which Transformers lists only among its models for images and text.
WITH_IMAGES = {"mistral3"}
WORTH_COLLECTING = 1e8  # bytes of weights that take longer to load than the garbage collector takes to run


class ParameterCounts(NamedTuple):
    """How many parameters a model has, and how many of them can be quantised."""

    total: int
    linear: int  # of the decoder layers' matrices
    experts: int  # of a mixture's stacked experts


def _stored_format(config: Any) -> dict[str, Any]:
    """How a checkpoint is quantised; empty if it is not."""
    return getattr(config, "quantization_config", None) or getattr(config.get_text_config(), "quantization_config", {})


def stored_bits(config: Any) -> int | None:
    """The bits of a quantised checkpoint's weights in memory. If its format does not say, the fewest usual."""
    stored = _stored_format(config)
    if not stored or stored.get("quant_method") in WIDENED:
        return None
    if stored.get("bits"):
        return int(stored["bits"])
    groups = (stored.get("config_groups") or {}).values()
    if bits := max(((group.get("weights") or {}).get("num_bits") or 0 for group in groups), default=0):
        return int(bits)
    return 8 if stored.get("load_in_8bit") or "8" in str(stored.get("quant_method")) else 4


def weight_bytes(model: LockedModel, parameters: int, linear: int, experts: int, stored: int | None) -> int:
    """The memory that a model's weights take. `linear` and `experts` are as in `ParameterCounts`."""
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


def check_quantization(model: LockedModel, config: Any) -> None:
    """Raises if the model's quantisation cannot be loaded here. It needs no weights and no GPU."""
    stored = _stored_format(config)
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


def _precision_options(model: LockedModel, config: Any) -> dict[str, Any]:
    """The options of `from_pretrained` that give the weights their locked precision."""
    import torch
    from transformers import BitsAndBytesConfig

    check_quantization(model, config)
    stored = _stored_format(config)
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


def quiet_transformers() -> None:
    """Turns off Transformers' progress bars and warnings."""
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()


def from_folder(kind: Any, folder: Path, **options: Any) -> Any:
    """`kind.from_pretrained`, through which every model is loaded.

    On CUDA, Transformers would otherwise fetch kernels from the hub and run them.
    """
    return kind.from_pretrained(folder, use_kernels=False, **options)


def _auto_class(config: Any) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    return AutoModelForImageTextToText if config.model_type in WITH_IMAGES else AutoModelForCausalLM


def without_weights(config: Any) -> Any:
    """The model's layers on the meta device, where they take no memory."""
    import torch

    with torch.device("meta"):
        return _auto_class(config).from_config(deepcopy(config))


def parameter_counts(network: Any) -> ParameterCounts:
    """Counts the parameters of a Transformers model, which need hold no weights."""
    from da4icl.engine.layers import decoder_layers

    layer_parameters = list(decoder_layers(network).parameters())
    return ParameterCounts(
        total=int(network.num_parameters()),
        linear=sum(parameter.numel() for parameter in layer_parameters if parameter.ndim == 2),
        experts=sum(parameter.numel() for parameter in layer_parameters if parameter.ndim == 3),
    )


def _device_for(model: LockedModel, wanted_device: str) -> torch.device:
    """The wanted device, if it has the model's locked precision."""
    from da4icl.engine import devices

    device = devices.pick_device(wanted_device)
    if model.dtype == "bfloat16" and devices.lacks_bfloat16(device):
        raise StudyError(
            f"This study is locked to bfloat16, which {devices.device_name(device)} lacks. "
            "Use an Ampere or later GPU, or set model.dtype to float16, or to float32 if the model overflows in that."
        )
    return device


def load_model(model: LockedModel, wanted_device: str, threads: int | None, parameters: int) -> Any:
    """The Transformers model, in its locked precision and ready to run.

    `wanted_device` is as in `model.device`, `threads` caps the cores, and `parameters` is from `describe`.
    """
    import torch
    from safetensors import SafetensorError
    from transformers import AutoConfig

    from da4icl.engine import devices

    quiet_transformers()
    device = _device_for(model, wanted_device)
    config = AutoConfig.from_pretrained(model_folder(model, weights=False), trust_remote_code=False)
    options = _precision_options(model, config)

    bits = stored_bits(config)
    is_quantized = model.quantize != "none" or bool(bits)
    counts = parameter_counts(without_weights(config)) if is_quantized else ParameterCounts(parameters, 0, 0)
    needed = weight_bytes(model, *counts, bits)
    if needed > WORTH_COLLECTING:
        gc.collect()  # a model that is no longer used may lie in a cycle of references, and still hold its memory
    free = devices.free_memory(device)
    ways = ways_to_shrink(model.dtype, is_quantized)
    too_large = StudyError(
        f"{model.name} needs {needed / 1e9:.1f} GB in {model.precision}, and {device} has {free / 1e9:.1f} GB for it. "
        f"Use {ways}, or more or larger GPUs."
    )
    if needed > free:
        raise too_large

    folder = model_folder(model, weights=True)
    threads = devices.use_cpus(threads)
    log.info("Loading %s in %s on %s, with %d threads", model.name, model.precision, device, threads)
    has_several_gpus = device.type == "cuda" and len(devices.gpus(device)) > 1
    is_spread = has_several_gpus and needed > 0.8 * devices.free_memory(torch.device("cuda", 0))
    options["dtype"] = getattr(torch, model.dtype)
    options["device_map"] = "balanced" if is_spread else device
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # Transformers 5.17 would take SDPA, which drops the cap
    try:
        network, report = from_folder(_auto_class(config), folder, output_loading_info=True, **options)
    except (OSError, SafetensorError) as error:
        raise StudyError(f"Cannot read the weights in {folder}: {error} Download or save the model again.") from None
    except (RuntimeError, ImportError, ValueError) as error:
        if devices.is_out_of_memory(error):
            raise too_large from None
        raise StudyError(f"Transformers cannot load {model.name} in {model.precision} on {device}: {error}") from error

    if is_spread and {"cpu", "disk"} & set(getattr(network, "hf_device_map", {}).values()):
        raise too_large
    if report["missing_keys"]:
        raise StudyError(
            f"{model.name} has no weights for {some(sorted(report['missing_keys']))}, which would be random. "
            "Choose a complete causal language model."
        )
    keep_dtype(network)
    return network.eval()
