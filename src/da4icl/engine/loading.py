"""Brings a locked model's files to this machine, and its weights to the device."""

import gc
import json
import logging
from copy import deepcopy
from pathlib import Path
from typing import Any

from da4icl.engine import quantizing
from da4icl.engine.lock import LockedModel, ModelLock, hub_errors
from da4icl.errors import StudyError, some

log = logging.getLogger(__name__)

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
# Causal language models with an image encoder, which Transformers lists only among its models for images and text.
WITH_IMAGES = {"mistral3"}
WORTH_COLLECTING = 1e8  # bytes of weights that take longer to load than the garbage collector takes to run


def _has_weights(folder: Path) -> bool:
    for single in ("model.safetensors", "pytorch_model.bin"):
        index = folder / f"{single}.index.json"
        parts = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else [single]
        if all((folder / part).exists() for part in parts):
            return True
    return False


def model_folder(model: LockedModel, weights: bool) -> Path:
    """The folder with the model's files. The network is used only if some are missing, and is sent only their names."""
    if model.is_folder:
        return ModelLock().checked_folder(model)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    config = try_to_load_from_cache(model.name, "config.json", revision=model.revision)
    if isinstance(config, str):
        folder = Path(config).parent
        if all((folder / name).exists() for name in ("tokenizer.json", "tokenizer_config.json")) and (
            _has_weights(folder)  # weights come last, so the small files are complete
        ):
            return folder

    def download(patterns: list[str]) -> Path:
        with hub_errors(model.name):
            return Path(
                snapshot_download(model.name, revision=model.revision, allow_patterns=patterns, ignore_patterns="*/*")
            )

    folder = download(SMALL_FILES)
    for pattern in ("model*.safetensors", "pytorch_model*.bin"):
        if weights and not _has_weights(folder):
            download([pattern])
    return folder


def quiet_transformers() -> None:
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()


def from_folder(kind: Any, folder: Path, **options: Any) -> Any:
    """Every model is loaded here. On CUDA, Transformers would otherwise fetch kernels from the hub and run them."""
    return kind.from_pretrained(folder, use_kernels=False, **options)


def _auto_class(config: Any) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    return AutoModelForImageTextToText if config.model_type in WITH_IMAGES else AutoModelForCausalLM


def without_weights(config: Any) -> Any:
    """The model's layers on the meta device, where they take no memory."""
    import torch

    with torch.device("meta"):
        return _auto_class(config).from_config(deepcopy(config))


def parameter_counts(config: Any) -> tuple[int, int, int]:
    """All of them; those of the blocks' linear layers; and those of a mixture's stacked experts."""
    from da4icl.engine.forward import decoder_blocks

    model = without_weights(config)
    sizes = [(parameter.ndim, parameter.numel()) for parameter in decoder_blocks(model).parameters()]
    linear, experts = (sum(size for ndim, size in sizes if ndim == wanted) for wanted in (2, 3))
    return int(model.num_parameters()), linear, experts


# Only programs written against release 0.1 use this.
def parameter_count(config: Any) -> int:
    return parameter_counts(config)[0]


def load_model(model: LockedModel, wanted_device: str, threads: int | None, parameters: int) -> Any:
    import torch
    from safetensors import SafetensorError
    from transformers import AutoConfig

    from da4icl.engine import devices

    quiet_transformers()
    device = devices.pick_device(wanted_device)
    if model.dtype == "bfloat16" and devices.lacks_bfloat16(device):
        raise StudyError(
            f"This study is locked to bfloat16, which {devices.device_name(device)} lacks. "
            "Use an Ampere or later GPU, or set model.dtype to float16, or to float32 if the model overflows in that."
        )
    config = AutoConfig.from_pretrained(model_folder(model, weights=False), trust_remote_code=False)
    options, stored = quantizing.loading_options(model, config), quantizing.stored_bits(config)
    counts = parameter_counts(config) if stored or model.quantize != "none" else (parameters, 0, 0)
    needed = quantizing.weight_bytes(model, *counts, stored)
    if needed > WORTH_COLLECTING:
        gc.collect()  # a model that is no longer used may lie in a cycle of references, and still hold its memory
    free = devices.free_memory(device)
    ways = quantizing.ways_to_shrink(model.dtype, bool(stored) or model.quantize != "none")
    too_large = StudyError(
        f"{model.name} needs {needed / 1e9:.1f} GB in {model.precision}, and {device} has {free / 1e9:.1f} GB for it. "
        f"Use {ways}, or more or larger GPUs."
    )
    if needed > free:
        raise too_large
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # Transformers 5.17 would take SDPA, which drops the cap
    folder = model_folder(model, weights=True)
    log.info("Loading %s in %s on %s, with %d threads", model.name, model.precision, device, devices.use_cpus(threads))
    several = device.type == "cuda" and len(devices.cards(device)) > 1
    spread = several and needed > 0.8 * devices.free_memory(torch.device("cuda", 0))
    options |= {"dtype": getattr(torch, model.dtype), "device_map": "balanced" if spread else device}
    try:
        loaded, report = from_folder(_auto_class(config), folder, output_loading_info=True, **options)
    except (OSError, SafetensorError) as error:
        raise StudyError(f"Cannot read the weights in {folder}: {error} Download or save the model again.") from None
    except (RuntimeError, ImportError, ValueError) as error:
        if devices.is_out_of_memory(error):
            raise too_large from None
        raise StudyError(f"Transformers cannot load {model.name} in {model.precision} on {device}: {error}") from error
    if {"cpu", "disk"} & set(getattr(loaded, "hf_device_map", {}).values() if spread else ()):
        raise too_large
    if report["missing_keys"]:
        raise StudyError(
            f"{model.name} has no weights for {some(sorted(report['missing_keys']))}, which would be random. "
            "Choose a complete causal language model."
        )
    quantizing.keep_dtype(loaded)
    return loaded.eval()
