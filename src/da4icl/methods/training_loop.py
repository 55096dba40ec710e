"""The loop that trains every fine-tuned baseline. It can be killed, and goes on where it was."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor

from da4icl.engine.devices import overflow_advice
from da4icl.engine.engine import Progress
from da4icl.errors import StudyError
from da4icl.files import replacing
from da4icl.hashing import uniform
from da4icl.methods.trained import Learner, Trained, weights_file
from da4icl.retrieval import Transcript

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 45


def _trainable(net: torch.nn.Module) -> dict[str, Tensor]:
    """A copy of the weights that training changes."""
    return {name: p.detach().cpu().clone() for name, p in net.named_parameters() if p.requires_grad}


def save_weights(weights: dict[str, Tensor], path: Path) -> None:
    """Writes tensors as safetensors, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_bytes(save(weights))  # `save_file` would shut the user's group out


def _reseed(seed: int, purpose: str) -> None:
    torch.manual_seed(int(uniform(seed, purpose, "") * 2**53))


def _restore(file: Path) -> dict[str, Any] | None:
    """A checkpoint, if there is one and it is whole."""
    try:
        return torch.load(file, map_location="cpu") if file.exists() else None
    except (RuntimeError, EOFError, OSError):
        log.warning("%s is damaged, so this seed's training starts again.", file)
        return None


def train_weights(
    learner: Learner,
    method: Trained,
    seed: int,
    folder: Path,
    examples: Sequence[Transcript],
    held_out: Sequence[Transcript] = (),
    patience: int = 0,
) -> None:
    """Trains one seed and saves its weights: the last, or those with the least loss on `held_out`."""
    _reseed(seed, "initial weights")
    learner.reset()
    net = learner.net
    size = method.batch_size
    optimiser = torch.optim.AdamW([p for p in net.parameters() if p.requires_grad], lr=method.learning_rate)
    scaler = torch.GradScaler(enabled=any(p.is_cuda and p.dtype == torch.float16 for p in net.parameters()))
    checkpoint = folder / f".seed-{seed}.checkpoint"
    state: dict[str, Any] = {"step": 0, "best": None, "best_loss": math.inf, "best_epoch": 0}
    if saved := _restore(checkpoint):
        net.load_state_dict(saved.pop("weights"), strict=False)
        optimiser.load_state_dict(saved.pop("optimiser"))
        scaler.load_state_dict(saved.pop("scaler"))
        state = saved

    steps = math.ceil(len(examples) / size)
    progress = Progress(method.epochs * steps - state["step"], f"steps of seed {seed}")
    saved_at = time.monotonic()
    for step in range(state["step"], method.epochs * steps):
        epoch, batch = divmod(step, steps)
        order = sorted(examples, key=lambda example: uniform(seed, f"epoch {epoch}", example.text, example.id))
        _reseed(seed, f"step {step}")
        net.train()
        optimiser.zero_grad()
        for loss in learner.losses(order[batch * size : (batch + 1) * size]):
            if not loss.isfinite():
                raise StudyError(f"Training {method.use} diverged. {overflow_advice(net, 'Lower learning_rate.')}")
            scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        progress.advance()
        if held_out and batch == steps - 1:
            net.eval()
            with torch.no_grad():
                held_loss = sum(float(loss) for example in held_out for loss in learner.losses([example]))
            if held_loss < state["best_loss"]:
                state |= {"best": _trainable(net), "best_loss": held_loss, "best_epoch": epoch}
            elif epoch - state["best_epoch"] >= patience:
                break
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            now = {"weights": _trainable(net), "optimiser": optimiser.state_dict(), "scaler": scaler.state_dict()}
            with replacing(checkpoint) as scratch:
                torch.save(state | now | {"step": step + 1}, scratch)
            saved_at = time.monotonic()
    save_weights(state["best"] or _trainable(net), weights_file(folder, seed))
    checkpoint.unlink(missing_ok=True)
