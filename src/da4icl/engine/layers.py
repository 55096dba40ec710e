"""The parts of a Transformers model that the engine reaches into: its decoder layers, final norm and output layer."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from da4icl.errors import StudyError

AT_ONCE = 8192  # rows of the output layer that are widened together
FINAL_NORMS = ("norm", "ln_f", "norm_f", "final_norm", "final_layernorm", "final_layer_norm")  # by family


def decoder_layers(model: Any) -> torch.nn.ModuleList:
    """The model's decoder layers, in order, whatever its family calls them."""
    count = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == count:
            return module
    raise StudyError(f"Found no list of {count} decoder layers in {type(model).__name__}. Choose another model.")


def no_lens(model: Any) -> StudyError:
    """The error for a model that does more after its last layer than a norm, the output layer and a cap or scale."""
    return StudyError(
        f"The label logits of {type(model).__name__} cannot be read at its inner layers. "
        "Set `report: {layers: false}`, or choose another model."
    )


def final_norm(model: Any) -> torch.nn.Module:
    """The norm between the model's last decoder layer and its output layer."""
    layers = decoder_layers(model)
    decoder = next(module for module in model.modules() if layers in module.children())
    for name in FINAL_NORMS:
        if isinstance(norm := getattr(decoder, name, None), torch.nn.Module):
            return norm
    raise no_lens(model)


def exact_logits(head: Any, states: Tensor, tokens: Tensor) -> Tensor:
    """What the output layer gives these tokens, in float32, before any cap or scale."""
    tokens = tokens.to(head.weight.device)
    bias = None if head.bias is None else head.bias[tokens].float()
    return torch.nn.functional.linear(states.float().to(tokens.device), head.weight[tokens].float(), bias)


def layer_configs(config: Any) -> list[Any]:
    """Each layer's config where they differ, and else the one that they share."""
    if getattr(config, "is_heterogeneous", False):
        return [config.per_layer_config[number] for number in range(config.num_hidden_layers)]
    return [config]


def hidden_states_of(output: Any) -> Tensor:
    """The hidden states in a layer's output, (batch, tokens, width). Some layers return a tuple."""
    return output if torch.is_tensor(output) else output[0]


def float32_logits(model: Any, tokens: Sequence[int] | None = None) -> AbstractContextManager[Any]:
    """While it is open, the logits of these tokens, or of all, are computed in float32.

    In bfloat16 those near 20 would lie 0.125 apart. The model then applies its own soft cap or scale to them.
    """

    def widen(head: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        states = inputs[0]
        weight = getattr(head, "weight", output.new_empty(0))
        if weight.shape != (output.shape[-1], states.shape[-1]) or weight.element_size() < 2:
            raise StudyError("This model's output layer is quantised. Choose a checkpoint that leaves it in 16 bits.")
        logits = output.float()
        if weight.dtype == torch.float32:
            return logits
        states = states.float().to(weight.device)
        token_ids = torch.arange(len(weight)) if tokens is None else torch.tensor(tokens, dtype=torch.long)
        for rows in token_ids.to(weight.device).split(AT_ONCE):
            logits[..., rows.to(logits.device)] = exact_logits(head, states, rows).to(logits.device)
        return logits

    return model.get_output_embeddings().register_forward_hook(widen)
