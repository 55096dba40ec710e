"""The loop that trains and scores every fine-tuned baseline. Both can be killed and go on where they were."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from da4icl.engine.memo import Memo
from da4icl.engine.progress import Progress
from da4icl.errors import StudyError
from da4icl.files import replacing
from da4icl.hashing import checksum, uniform
from da4icl.method_settings import Trained
from da4icl.methods.task import Prepared, Score, Task, by_sign
from da4icl.retrieval import Transcript

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 45


class Learner(Protocol):
    net: torch.nn.Module

    def reset(self) -> None:
        """Back to before training, with new random values from torch's generator."""

    def losses(self, batch: Sequence[Transcript]) -> Iterator[Tensor]:
        """Parts that add up to the batch's mean loss."""

    def margin(self, query: Transcript) -> float: ...


def weights_file(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}.safetensors"


def _trainable(net: torch.nn.Module) -> dict[str, Tensor]:
    return {name: p.detach().cpu().clone() for name, p in net.named_parameters() if p.requires_grad}


def _reseed(seed: int, purpose: str) -> None:
    torch.manual_seed(int(uniform(seed, purpose, "") * 2**53))


def _restore(file: Path) -> dict[str, Any] | None:
    try:
        return torch.load(file, map_location="cpu") if file.exists() else None
    except (RuntimeError, EOFError, OSError):
        log.warning("%s is damaged, so this seed's training starts again.", file)
        return None


def fit(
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
    net, size = learner.net, method.batch_size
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
    progress, saved_at = Progress(method.epochs * steps - state["step"], f"steps of seed {seed}"), time.monotonic()
    for step in range(state["step"], method.epochs * steps):
        epoch, batch = divmod(step, steps)
        order = sorted(examples, key=lambda example: uniform(seed, f"epoch {epoch}", example.text, example.id))
        _reseed(seed, f"step {step}")
        net.train()
        optimiser.zero_grad()
        for loss in learner.losses(order[batch * size : (batch + 1) * size]):
            if not loss.isfinite():
                raise StudyError(f"Training {method.use} diverged. Lower learning_rate, or use a wider model.dtype.")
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
    with replacing(weights_file(folder, seed)) as scratch:
        save_file(state["best"] or _trainable(net), scratch)
    checkpoint.unlink(missing_ok=True)


def untrained_seeds(method: Trained, folder: Path) -> list[int]:
    return [seed for seed in range(method.seeds) if not weights_file(folder, seed).exists()]


def score_seeds(task: Task, method: Trained, prepared: Prepared, make: Callable[[], Learner]) -> list[Score]:
    """Queries run one at a time, so that no margin depends on which others there are."""
    if prepared.weights is None:
        raise TypeError(f"{method.use} has not been trained")
    learner, memo, scores = cache(make), Memo(prepared.weights / "memo"), []
    progress = Progress(method.seeds * len(task.queries), "queries")
    for seed in range(method.seeds):
        file = weights_file(prepared.weights, seed)
        weights = checksum(file)
        keys = [hashlib.blake2b(f"{weights}{query.text}".encode(), digest_size=16).digest() for query in task.queries]
        known = memo.find(set(keys))
        if not known.keys() >= set(keys):
            learner().net.eval().load_state_dict(load_file(file), strict=False)
        for query, key in zip(task.queries, keys, strict=True):
            if key not in known:
                with torch.no_grad():
                    known[key] = np.array([learner().margin(query)], np.float32)
                if not np.isfinite(known[key]).all():
                    raise StudyError(f"{method.use} overflowed on {query.id}. Use a wider model.dtype.")
                memo.add(key, known[key])
                memo.flush_if_due()
            scores.append(by_sign(query, seed, float(known[key][0])))
            progress.advance()
    memo.flush()
    return scores
