"""Takes a loaded model through the prefix tree, and samples continuations."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from da4icl.engine import attention
from da4icl.engine.forward import Forward
from da4icl.engine.passes import FinalState, Floats, Generation, Pass
from da4icl.engine.tree import MOST_STEPS, Step, packs
from da4icl.errors import StudyError

log = logging.getLogger(__name__)

# Tokens in one forward call: enough for full-speed matrix products, and no more memory than that takes.
CPU_BUDGET, GPU_BUDGET = 1536, 8192


def _out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )


def _sample(logits: Floats, tokens: Sequence[int], temperature: float, draw: float) -> int:
    """Inverts the cumulative distribution of candidates that are sorted by falling logit."""
    if temperature == 0:
        return tokens[0]
    weights = np.exp((logits.astype(np.float64) - logits[0]) / temperature).cumsum()
    return tokens[int(np.searchsorted(weights, draw * weights[-1], side="right"))]


class Runner:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.budget = CPU_BUDGET if model.device.type == "cpu" else GPU_BUDGET
        self.tokens = 0  # all that went through the model
        self.reuse = True
        if reason := attention.why_no_reuse(model):
            self.stop_reusing(reason)

    def stop_reusing(self, reason: str) -> None:
        log.info("Prefix reuse is off for this model, which costs time and changes no result: %s.", reason)
        self.reuse = False

    def _path(self, capacity: int) -> attention.PathCache:
        config = self.model.config.get_text_config()
        return attention.PathCache(capacity, config.num_hidden_layers, getattr(config, "sliding_window", None))

    def _forward(self, steps: Sequence[Step], path: attention.PathCache | None) -> Forward:
        self.tokens += sum(step.size for step in steps)
        return Forward(self.model, steps, path)

    def _to_host(self, values: Tensor) -> Floats:
        array = values.cpu().numpy()
        if not np.isfinite(array).all():
            dtype = str(self.model.dtype).removeprefix("torch.")
            wider = "Set model.dtype to bfloat16 or float32, or lower" if dtype == "float16" else "Lower"
            raise StudyError(f"The model's states overflowed in {dtype}. {wider} gamma if this method anchors.")
        return array

    @torch.inference_mode()
    def reuse_is_exact(self, sample: Pass) -> bool:
        """Compares a cache-free pass with the same pass reached through a cached prefix and past another branch."""
        run = Pass(sample.tokens, (FinalState(),))
        fork = len(run.tokens) // 2
        trunk = replace(run, tokens=run.tokens[:fork] if fork else run.tokens)
        decoy = replace(run, tokens=np.concatenate([run.tokens[:fork], run.tokens[:4]]))
        plain = self._to_host(self._forward([Step(run, 0)], None).read(0, FinalState()))
        path = self._path(len(run.tokens) + 4)
        try:
            self._forward([Step(trunk, 0)], path)
            reused = self._to_host(self._forward([Step(decoy, fork), Step(run, fork)], path).read(1, FinalState()))
        except (attention.NoReuse, TypeError):
            return False
        tolerance = 1e-4 if self.model.dtype == torch.float32 else 0.1
        return bool(np.linalg.norm(reused - plain) <= tolerance * np.linalg.norm(plain))

    def run(self, steps: Sequence[Step]) -> Iterator[tuple[Step, list[Floats]]]:
        """Yields each step with the values of its reads, in order."""
        capacity = max(len(s.run.tokens) + max((len(g.draws) for g in s.generations), default=0) for s in steps)
        waiting = list(steps)
        while waiting:
            path = self._path(capacity) if self.reuse else None
            # A new cache is empty, so the first step runs whole; with no cache they all do.
            waiting = [Step(step.run, step.start if path and number else 0) for number, step in enumerate(waiting)]
            done = 0
            try:
                for pack in packs(waiting, self.budget if path else 0):
                    values = self._run_pack(pack, path if pack[0].run.shares_prefix else None)
                    yield from zip(pack, values, strict=True)
                    done += len(pack)
            except attention.NoReuse as reason:
                self.stop_reusing(str(reason))
            except RuntimeError as error:
                if not _out_of_memory(error):
                    raise
                self._back_off(pack)
            waiting = waiting[done:]

    def _back_off(self, pack: Sequence[Step]) -> None:
        if len(pack) > 1:
            self.budget = sum(step.size for step in pack) // 2
            log.info("Out of memory; going on with at most %d tokens a call.", self.budget)
        elif self.reuse:
            self.stop_reusing("there is no memory for the cache")
        else:
            raise StudyError(
                f"Out of memory on {self.model.device} for one prompt of {len(pack[0].run.tokens):,} tokens. "
                "Set max_transcript_tokens, or use a smaller model, a 16-bit model.dtype or a larger GPU."
            )

    @torch.inference_mode()
    def _run_pack(self, pack: Sequence[Step], path: attention.PathCache | None) -> list[list[Floats]]:
        forward = self._forward(pack, path)
        tensors = [
            forward.read(index, read).to(self.model.device)
            for index, step in enumerate(pack)
            for read in step.run.reads
            if not isinstance(read, Generation)
        ]
        # One copy to the host for the whole pack.
        flat = self._to_host(torch.cat(tensors)) if tensors else np.empty(0, np.float32)
        values = iter(np.split(flat, np.cumsum([len(tensor) for tensor in tensors])))
        generated = self._generate(pack[-1], forward.logits[-1], path)
        return [[generated[r] if isinstance(r, Generation) else next(values) for r in step.run.reads] for step in pack]

    def _generate(self, step: Step, logits: Tensor, path: attention.PathCache | None) -> dict[Generation, Floats]:
        """Samples all of a prompt's generations side by side; those that agree so far share their forward passes."""
        said: dict[Generation, tuple[int, ...]] = dict.fromkeys(step.generations, ())
        going = list(said)
        following: dict[tuple[int, ...], Tensor] = {(): logits}
        while going:
            for read in going:
                best = following[said[read]].topk(min(read.top_k, len(logits)))
                draw = read.draws[len(said[read])]
                said[read] += (_sample(self._to_host(best.values), best.indices.tolist(), read.temperature, draw),)
            going = [
                read
                for read in going
                if len(said[read]) < len(read.draws)
                and said[read][-1] not in read.end_tokens
                and said[read] not in read.answers
            ]
            tails = sorted({said[read] for read in going})
            prompt = step.run.tokens
            branches = [
                Step(Pass(np.append(prompt, tail).astype(np.int32), (), step.run.edits), len(prompt) if path else 0)
                for tail in tails
            ]
            size = MOST_STEPS if path else 1
            rows = [
                row
                for first in range(0, len(branches), size)
                for row in self._forward(branches[first : first + size], path).logits
            ]
            following = dict(zip(tails, rows, strict=True))
        return {read: np.array(tokens, np.float32) for read, tokens in said.items()}
