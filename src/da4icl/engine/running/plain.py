"""A pass as plain Transformers runs it, whole and with the model's own attention, to check the engine against."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from da4icl.engine.devices import attention_for_any_length
from da4icl.engine.layers import block_states, decoder_blocks, float32_logits
from da4icl.engine.passes import LabelLogits, Pass


def _apply_edits(run: Pass, block: int, module: Any, inputs: Any, output: Any) -> None:
    states = block_states(output)[0]
    for position, change, _ in run.edits:
        assert change.vector is not None and change.mu is not None
        v = torch.tensor(change.vector[block], device=states.device)
        mu = torch.tensor(change.mu[block], device=states.device)
        gamma = torch.tensor(change.strength[block], device=states.device)
        states[position] = change.function(states[position].float(), v, mu, gamma).to(states.dtype)


def _last_token_only(head: Any, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0][:, -1:]


@torch.inference_mode()
def plain_margin(model: Any, run: Pass, labels: LabelLogits) -> float:
    """The positive label's logit less the negative's, after a pass whose edits each have a vector and a μ."""
    with ExitStack() as hooks, attention_for_any_length(), float32_logits(model, labels):
        for number, block in enumerate(decoder_blocks(model)):
            hooks.enter_context(block.register_forward_hook(partial(_apply_edits, run, number)))
        hooks.enter_context(model.get_output_embeddings().register_forward_pre_hook(_last_token_only))
        ids = torch.tensor(run.tokens, dtype=torch.long, device=model.device)[None]
        positive, negative = model(input_ids=ids, use_cache=False).logits[0, -1, list(labels)]
    return float(positive - negative)
