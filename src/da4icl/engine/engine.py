"""Answers passes from the memo where it can, and loads the model only for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from da4icl.engine.memo import Memo
from da4icl.engine.passes import Floats, Pass, Read
from da4icl.engine.progress import Progress
from da4icl.engine.tree import walk
from da4icl.hashing import checksum, digest, source_digest

if TYPE_CHECKING:
    from da4icl.engine.runner import Runner

REUSE_CHECK = b"reuse is exact".ljust(16)  # the memo key of the verdict


def _merge(passes: Iterable[Pass]) -> list[Pass]:
    """One pass for each distinct prompt, with every read that is asked of it."""
    merged: dict[bytes, tuple[Pass, dict[bytes, Read]]] = {}
    for run in passes:
        merged.setdefault(run.key, (run, {}))[1].update({run.read_key(read): read for read in run.reads})
    return [replace(run, reads=tuple(reads.values())) for run, reads in merged.values()]


class Engine:
    def __init__(self, load: Callable[[], Any], identity: object, memo: Path) -> None:
        """`load` gives the Transformers model. `identity` is all that decides its weights and precision."""
        self._load = load
        self._runner: Runner | None = None
        # Of loading, only the file itself: what it imports is settings, whose changes must not empty the memo.
        version = source_digest("da4icl.engine.runner"), checksum(Path(__file__).with_name("loading.py"))
        self.memo = Memo(memo / digest([identity, version]))
        self.costs_cold: dict[bytes, int] = {}  # by key, the tokens that each pass would cost with an empty memo

    @property
    def tokens_cold(self) -> int:
        return sum(self.costs_cold.values())

    @property
    def tokens(self) -> int:
        """The tokens that really went through the model."""
        return self._runner.tokens if self._runner else 0

    def run(self, passes: Sequence[Pass]) -> list[list[Floats]]:
        """For each pass, the values of its reads."""
        distinct = _merge(passes)
        self.costs_cold |= {s.run.key: s.size for s in walk(run for run in distinct if run.key not in self.costs_cold)}
        known = self.memo.find({run.read_key(read) for run in distinct for read in run.reads})
        missing = [
            replace(run, reads=reads)
            for run in distinct
            if (reads := tuple(read for read in run.reads if run.read_key(read) not in known))
        ]
        if missing:
            self._compute(missing, known)
        return [[known[run.read_key(read)] for read in run.reads] for run in passes]

    def _start(self, sample: Pass) -> Runner:
        from da4icl.engine.devices import device_name, keep_freed_memory
        from da4icl.engine.runner import Runner

        runner = Runner(self._load())
        keep_freed_memory()
        self.memo.device = device_name(runner.model.device)
        self.memo.devices.add(self.memo.device)
        if runner.reuse:
            exact = Memo(self.memo.folder).find({REUSE_CHECK}).get(REUSE_CHECK)
            if exact is None:
                exact = np.array([runner.reuse_is_exact(sample)], np.float32)
                self.memo.add(REUSE_CHECK, exact)
            if not exact[0]:
                runner.stop_reusing("a reused pass did not match a cache-free one")
        return runner

    def _compute(self, passes: Sequence[Pass], known: dict[bytes, Floats]) -> None:
        if self._runner is None:
            self._runner = self._start(min(passes, key=lambda run: len(run.tokens)))
        steps = walk(passes, self._runner.reuse)
        progress = Progress(sum(step.size for step in steps), "tokens")
        try:
            for planned, (step, values) in zip(steps, self._runner.run(steps), strict=True):
                for read, value in zip(step.run.reads, values, strict=True):
                    key = step.run.read_key(read)
                    known[key] = value
                    self.memo.add(key, value)
                self.memo.flush_if_due()
                progress.advance(planned.size)
        finally:
            self.memo.flush()
