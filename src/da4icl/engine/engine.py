"""Answers passes from the cache where it can, loads the model only for the rest, and counts tokens and progress."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np

from da4icl.engine.cache import COMPUTING, ArrayStore, Cache, installed, store_name
from da4icl.engine.passes import Floats, Pass, Read, size_of, walk
from da4icl.hashing import digest

log = logging.getLogger(__name__)

LINE_SECONDS = 10


class Progress:
    """Counts finished units of work, such as tokens or training steps."""

    def __init__(self, total: int, unit: str) -> None:
        self.total = total
        self.unit = unit
        self.done = 0
        self._started_at = time.monotonic()
        self._line_at = self._started_at

    def advance(self, amount: int = 1) -> None:
        """Counts some more units as done."""
        self.done = min(self.done + amount, self.total)
        if not self.done:
            return
        now = time.monotonic()
        time_left = timedelta(seconds=round((now - self._started_at) * (self.total - self.done) / self.done))
        is_line_due = self.done == self.total or now - self._line_at >= LINE_SECONDS
        if is_line_due:
            self._line_at = now
        log.log(
            logging.INFO if is_line_due else logging.DEBUG,
            f"{self.done:,} of {self.total:,} {self.unit}, {time_left} left",
            extra={"progress": self.done / self.total},
        )


if TYPE_CHECKING:
    from da4icl.engine.runner import Runner

REUSE_CHECK = b"reuse is exact".ljust(16)  # in the cache key of the verdict
# Held while a network runs. Its hooks and adapters, torch's random numbers and its choice of attention are all shared
# between threads.
NETWORK_LOCK = RLock()


def _merge(passes: Iterable[Pass]) -> list[Pass]:
    """One pass for each distinct prompt, with every read that is asked of it."""
    prompts: dict[bytes, Pass] = {}
    reads: dict[bytes, dict[bytes, Read]] = defaultdict(dict)
    for run in passes:
        prompts.setdefault(run.key, run)
        for read in run.reads:
            reads[run.key][run.read_key(read)] = read
    return [replace(run, reads=tuple(reads[key].values())) for key, run in prompts.items()]


class Engine:
    """Gives the values of passes on one frozen model, and counts what they cost."""

    def __init__(self, load: Callable[[], Any], identity: object, cache: Path | Cache) -> None:
        """`load` gives the Transformers model. `identity` is all that decides its weights and precision."""
        self._load = load
        self.identity = identity
        self._model: Any = None
        self._runner: Runner | None = None
        self._held: dict[bytes, Floats] = {}
        cache = cache if isinstance(cache, Cache) else Cache(cache)
        self._store = cache.store(store_name(identity))
        self._asked: dict[str, dict[bytes, int]] = defaultdict(dict)  # by caller, the tokens of each pass
        self._caller = ""

    @property
    def tokens_asked(self) -> dict[str, int]:
        """For each name given to `counting`, the tokens that its passes would take alone and with an empty cache."""
        return {caller: sum(passes.values()) for caller, passes in self._asked.items()}

    @property
    def tokens(self) -> int:
        """The tokens that really went through the model."""
        return self._runner.tokens if self._runner else 0

    @property
    def attention(self) -> str | None:
        """The kernel with which prompts share prefixes, once the model has run."""
        return self._runner.kernel.__name__ if self._runner and self._runner.reuse else None

    def run(self, passes: Sequence[Pass]) -> list[list[Floats]]:
        """For each pass, the values of its reads."""
        distinct = _merge(passes)
        asked = self._asked[self._caller]
        for step in walk(run for run in distinct if run.key not in asked):
            asked[step.run.key] = step.size
        known = self._answer(distinct)
        return [[known[run.read_key(read)] for read in run.reads] for run in passes]

    @contextmanager
    def holding(self, passes: Iterable[Pass]) -> Iterator[None]:
        """Runs many callers' passes as one tree, and keeps the values at hand for when each asks for its own."""
        held_before = self._held
        self._held = held_before | self._answer(_merge(passes))
        try:
            yield
        finally:
            self._held = held_before

    @contextmanager
    def counting(self, caller: str) -> Iterator[None]:
        """Counts the passes within as this caller's."""
        outer = self._caller
        self._caller = caller
        try:
            yield
        finally:
            self._caller = outer

    @contextmanager
    def lending(self) -> Iterator[Any]:
        """The model itself, with no other thread running it. The borrower must leave it as it was."""
        with NETWORK_LOCK:
            yield self._loaded_model()

    def _loaded_model(self) -> Any:
        if self._model is None:
            self._model = self._load()
        return self._model

    def _answer(self, distinct: Sequence[Pass]) -> dict[bytes, Floats]:
        """The value of every read by its key: from those that are held, else from the cache, else from the model."""
        keys = {run.read_key(read) for run in distinct for read in run.reads}
        known = {key: self._held[key] for key in keys & self._held.keys()}
        known |= self._store.find(keys - known.keys())
        unanswered = []
        for run in distinct:
            missing_reads = tuple(read for read in run.reads if run.read_key(read) not in known)
            if missing_reads:
                unanswered.append(replace(run, reads=missing_reads))
        if unanswered:
            with NETWORK_LOCK:
                self._compute(unanswered, known)
        return known

    def _compute(self, passes: Sequence[Pass], known: dict[bytes, Floats]) -> None:
        """Runs passes on the model, and adds the values of their reads to `known` and to the cache."""
        if self._runner is None:
            self._runner = self._start_runner(min(passes, key=lambda run: len(run.tokens)))
        steps = walk(passes, self._runner.reuse)
        progress = Progress(size_of(steps), "tokens")
        try:
            # A step may run with less reuse than was planned. Progress counts the plan, so that it ends at its total.
            for planned_step, (step, values) in zip(steps, self._runner.run(steps), strict=True):
                for read, value in zip(step.run.reads, values, strict=True):
                    key = step.run.read_key(read)
                    known[key] = value
                    if len(value) or not self._runner.lacks_memory:
                        self._store.add(key, value)
                self._store.flush_if_due()
                progress.advance(planned_step.size)
        finally:
            self._store.flush()

    def _start_runner(self, sample: Pass) -> Runner:
        """A runner with the fastest kernel that reuses a prefix of the sample exactly, or else with no reuse."""
        from da4icl.engine.devices import device_name, keep_freed_memory
        from da4icl.engine.runner import Runner

        runner = Runner(self._loaded_model())
        keep_freed_memory()
        self._store.device = device_name(runner.model.device)
        if not runner.reuse:
            return runner
        for kernel in runner.kernels:
            runner.use(kernel)
            if self._reuse_is_exact(runner, sample):
                return runner
        runner.stop_reusing("a reused pass did not match a cache-free one")
        return runner

    def _reuse_is_exact(self, runner: Runner, sample: Pass) -> bool:
        """The runner's verdict on its kernel, from the cache if an earlier job has reached one."""
        # The verdict holds for one kernel, on one kind of device, under one version of the libraries.
        conditions = runner.kernel.__name__, self._store.device, sorted(installed(*COMPUTING))
        key = digest([REUSE_CHECK.hex(), conditions])[:16].encode()
        verdict = ArrayStore(self._store.folder).find({key}).get(key)
        if verdict is None:
            verdict = np.array([runner.reuse_is_exact(sample)], np.float32)
            self._store.add(key, verdict)
        return bool(verdict[0])
