"""Brings a locked model's files to this machine, and its weights to the device."""

import gc
import logging
from copy import deepcopy
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from da4icl.engine import quantizing
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.engine.model_files import check_weights, has_weights, hub_errors
from da4icl.errors import StudyError, some

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]  # the second only for a model that lacks the first
# Causal language models with an image encoder, which Transformers lists only among its models for images and text.
WITH_IMAGES = {"mistral3"}
WORTH_COLLECTING = 1e8  # bytes of weights that take longer to load than the garbage collector takes to run


class ParameterCounts(NamedTuple):
    """How many parameters a model has, and how many of them can be quantised."""

    total: int
    linear: int  # of the blocks' linear layers
    experts: int  # of a mixture's stacked experts


def _complete_download(model: LockedModel) -> Path | None:
    """The model's folder in the hub's cache, if that has all its files."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(model.name, "config.json", revision=model.revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    has_tokenizer = all((folder / name).exists() for name in ("tokenizer.json", "tokenizer_config.json"))
    # Weights come last, so with them the small files are complete.
    return folder if has_tokenizer and has_weights(folder) else None


def _download(model: LockedModel, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with hub_errors(model.name):
        folder = snapshot_download(model.name, revision=model.revision, allow_patterns=patterns, ignore_patterns="*/*")
        return Path(folder)


def model_folder(model: LockedModel, weights: bool) -> Path:
    """The folder with the model's files. The network is used only if some are missing, and is sent only their names."""
    if model.is_folder:
        return ModelLock().checked_folder(model)
    folder = _complete_download(model) or _download(model, SMALL_FILES)
    if weights:
        for pattern in WEIGHTS:
            if not has_weights(folder):
                _download(model, [pattern])
        if not has_weights(folder):  # without a network, the hub's library gives what it has and no error
            check_can_be_fetched(model)
        check_weights(folder)
    return folder


def check_can_be_fetched(model: LockedModel) -> None:
    """Raises unless the model's weights are on this machine, or the hub offers them. It downloads none."""
    from huggingface_hub import list_repo_files

    folder = model_folder(model, weights=False)
    if has_weights(folder):
        check_weights(folder)
        return
    with hub_errors(model.name):
        names = list_repo_files(model.name, revision=model.revision)
    if not any(fnmatch(name, pattern) for name in names for pattern in WEIGHTS):
        raise StudyError(
            f"{model.name} has no weights in Transformers' format, such as model.safetensors. Name a model that has."
        )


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


def parameter_counts(config: Any) -> ParameterCounts:
    """Counts the parameters of the model that a config describes."""
    from da4icl.engine.layers import decoder_blocks

    model = without_weights(config)
    block_parameters = list(decoder_blocks(model).parameters())
    return ParameterCounts(
        total=int(model.num_parameters()),
        linear=sum(parameter.numel() for parameter in block_parameters if parameter.ndim == 2),
        experts=sum(parameter.numel() for parameter in block_parameters if parameter.ndim == 3),
    )


def parameter_count(config: Any) -> int:
    """The number of all of a model's parameters. Only programs written against release 0.1 use this."""
    return parameter_counts(config).total


def _device_for(model: LockedModel, wanted_device: str) -> "torch.device":
    """The wanted device, if it has the model's locked precision."""
    from da4icl.engine import devices

    device = devices.pick_device(wanted_device)
    if model.dtype == "bfloat16" and devices.lacks_bfloat16(device):
        raise StudyError(
            f"This study is locked to bfloat16, which {devices.device_name(device)} lacks. "
            "Use an Ampere or later GPU, or set model.dtype to float16, or to float32 if the model overflows in that."
        )
    return device


def _is_quantized(model: LockedModel, config: Any) -> bool:
    return model.quantize != "none" or bool(quantizing.stored_bits(config))


def _bytes_needed(model: LockedModel, config: Any, parameters: int) -> int:
    """The memory of the model's weights. Its layers are counted only where some are quantised."""
    counts = parameter_counts(config) if _is_quantized(model, config) else ParameterCounts(parameters, 0, 0)
    return quantizing.weight_bytes(model, counts.total, counts.linear, counts.experts, quantizing.stored_bits(config))


def _needs_several_cards(device: "torch.device", needed: int) -> bool:
    """Whether the device has several cards, and the weights would leave too little room on the first."""
    import torch

    from da4icl.engine import devices

    has_several = device.type == "cuda" and len(devices.cards(device)) > 1
    return has_several and needed > 0.8 * devices.free_memory(torch.device("cuda", 0))


def load_model(model: LockedModel, wanted_device: str, threads: int | None, parameters: int) -> Any:
    """The Transformers model, in its locked precision and ready to run.

    `wanted_device` is as in `model.device`, `threads` caps the cores, and `parameters` is from the model's card.
    """
    import torch
    from safetensors import SafetensorError
    from transformers import AutoConfig

    from da4icl.engine import devices

    quiet_transformers()
    device = _device_for(model, wanted_device)
    config = AutoConfig.from_pretrained(model_folder(model, weights=False), trust_remote_code=False)
    options = quantizing.loading_options(model, config)

    needed = _bytes_needed(model, config, parameters)
    if needed > WORTH_COLLECTING:
        gc.collect()  # a model that is no longer used may lie in a cycle of references, and still hold its memory
    free = devices.free_memory(device)
    ways = quantizing.ways_to_shrink(model.dtype, _is_quantized(model, config))
    too_large = StudyError(
        f"{model.name} needs {needed / 1e9:.1f} GB in {model.precision}, and {device} has {free / 1e9:.1f} GB for it. "
        f"Use {ways}, or more or larger GPUs."
    )
    if needed > free:
        raise too_large

    folder = model_folder(model, weights=True)
    threads = devices.use_cpus(threads)
    log.info("Loading %s in %s on %s, with %d threads", model.name, model.precision, device, threads)
    is_spread = _needs_several_cards(device, needed)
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
    quantizing.keep_dtype(network)
    return network.eval()
