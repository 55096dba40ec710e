"""Time, work and peak memory of one contender, which takes turns with the others."""

import re
import resource
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch


@dataclass
class Phase:
    """What one part of a contender's work cost."""

    seconds: float = 0.0
    tokens: int = 0
    flops: float = 0.0
    linear_seconds: float = 0.0  # inside the linear layers; measured on the CPU only
    linear_flops: float = 0.0
    peak_bytes: int = 0

    @classmethod
    def total(cls, phases: Sequence["Phase"]) -> "Phase":
        """The cost of these phases, one after the other."""
        return cls(
            seconds=sum(phase.seconds for phase in phases),
            tokens=sum(phase.tokens for phase in phases),
            flops=sum(phase.flops for phase in phases),
            linear_seconds=sum(phase.linear_seconds for phase in phases),
            linear_flops=sum(phase.linear_flops for phase in phases),
            peak_bytes=max(phase.peak_bytes for phase in phases),
        )


class Meter:
    """Measures a model's calls. A shared machine's speed drifts, so contenders run in short turns, each timed apart."""

    def __init__(self, model: Any, turns: Connection, turn_seconds: float) -> None:
        """Waits for the first turn. A message on `turns` hands the machine over, either way."""
        self.phases: dict[str, Phase] = {}
        self._device = model.device
        self._turns = turns
        self._turn_seconds = turn_seconds
        self._phase = Phase()  # outside a named phase, this one takes the costs and is dropped
        self._counted_until = 0.0
        self._turn_began = 0.0
        self._layer_began = 0.0

        config = model.config
        linear_layers = [layer for layer in model.base_model.modules() if isinstance(layer, torch.nn.Linear)]
        head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._flops_a_token = 2 * sum(layer.weight.numel() for layer in linear_layers)
        self._flops_a_pair = 4 * config.num_hidden_layers * config.num_attention_heads * head_width

        model.register_forward_pre_hook(self._before_call, with_kwargs=True)
        if self._device.type == "cpu":  # on a GPU, each timing would stall the queue
            for layer in linear_layers:
                layer.register_forward_pre_hook(self._before_linear_layer)
                layer.register_forward_hook(self._after_linear_layer)
        self._wait_for_turn()

    def now(self) -> float:
        """The clock, once the device has done all that it was given."""
        if self._device.type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    def pause(self) -> None:
        """Ends this turn, and returns when the next begins."""
        self._phase.seconds += self.now() - self._counted_until
        self._wait_for_turn()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Records the cost of the work within under this name."""
        self._take_peak_bytes()
        self._phase = self.phases[name] = Phase()
        self._counted_until = self.now()
        yield
        self._phase.seconds += self.now() - self._counted_until
        self._phase.peak_bytes = self._take_peak_bytes()
        self._phase = Phase()

    def _wait_for_turn(self) -> None:
        self._turns.send(None)
        self._turns.recv()
        self._counted_until = self._turn_began = self.now()

    def _before_linear_layer(self, *_: Any) -> None:
        self._layer_began = time.perf_counter()

    def _after_linear_layer(self, *_: Any) -> None:
        self._phase.linear_seconds += time.perf_counter() - self._layer_began

    def _before_call(self, model: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """Pauses if the turn is over, and counts the work of the model's next call."""
        if time.perf_counter() - self._turn_began > self._turn_seconds:
            self.pause()
        rows, length = kwargs["input_ids"].shape
        tokens = rows * length  # padding included
        # Attention counts only the pairs that the causal mask allows.
        positions = kwargs.get("position_ids")
        pairs = tokens * (length + 1) // 2 if positions is None else int(positions.sum()) + tokens
        self._phase.tokens += tokens
        self._phase.linear_flops += tokens * self._flops_a_token
        self._phase.flops += tokens * self._flops_a_token + pairs * self._flops_a_pair

    def _take_peak_bytes(self) -> int:
        """The peak of memory since this was last called; or since the start, where the system cannot reset it."""
        if self._device.type == "cuda":
            peak = torch.cuda.max_memory_allocated()
            torch.cuda.reset_peak_memory_stats()
            return peak
        with suppress(OSError):
            (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
            Path("/proc/self/clear_refs").write_text("5")  # resets that peak
            return int(kilobytes) * 1024
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
