"""The order in which passes run, so that each shared prefix is computed once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from da4icl.engine.passes import Generation, MeanStates, NormSums, Pass

MOST_STEPS = 64  # bounds the logits and the task vectors that one forward call holds
MASKED_TOKENS = 2048  # in one call of masked attention, unless a step alone is longer
MOST_PACKS = 4  # bounds the keys and values that wait for their prompts to generate


class Step(NamedTuple):
    """A pass whose first `start` tokens are those of the step before it, edits included."""

    run: Pass
    start: int

    @property
    def size(self) -> int:
        return len(self.run.tokens) - self.start

    @property
    def generations(self) -> list[Generation]:
        return [read for read in self.run.reads if isinstance(read, Generation)]


def walk(passes: Iterable[Pass], reuse: bool = True) -> list[Step]:
    """Distinct passes, depth first through their prefix tree. Those that share no prefix come first."""
    steps, paths = [], []
    changes: dict[bytes, int] = {}
    for run in passes:
        if not (reuse and run.shares_prefix):
            steps.append(Step(run, 0))
            continue
        # An edited token becomes a symbol of its own, so equal tokens under different edits part ways there.
        symbols = run.tokens.astype(np.int32)
        for position, change, _ in run.edits:
            symbols[position] = -changes.setdefault(symbols[position].tobytes() + change.key, len(changes) + 1)
        paths.append((symbols.tobytes(), run))

    before = np.empty(0, np.int32)
    for path, run in sorted(paths, key=lambda pair: pair[0]):
        symbols = np.frombuffer(path, np.int32)
        # A read needs the states of its own tokens, and the cache holds only their keys and values.
        spans = (read.start for read in run.reads if isinstance(read, NormSums | MeanStates))
        most = min(len(before), len(symbols) - 1, *spans)
        differing = np.flatnonzero(symbols[:most] != before[:most])
        steps.append(Step(run, int(differing[0]) if len(differing) else most))
        before = symbols
    return steps


def packs(steps: Sequence[Step], budget: int) -> Iterator[list[Step]]:
    """Consecutive steps for one forward call each, of at most `budget` tokens unless one step alone is longer."""
    pack: list[Step] = []
    for step in steps:
        if pack and (
            sum(packed.size for packed in pack) + step.size > budget
            or len(pack) == MOST_STEPS
            or not (step.run.shares_prefix and pack[-1].run.shares_prefix)
        ):
            yield pack
            pack = []
        pack.append(step)
    if pack:
        yield pack


def rounds(steps: Sequence[Step], budget: int) -> Iterator[list[list[Step]]]:
    """Packs whose prompts then generate side by side. A pack with nothing to generate starts no such round."""
    held: list[list[Step]] = []
    for pack in packs(steps, budget):
        if held and not (pack[0].run.shares_prefix and sum(map(len, held)) + len(pack) <= MOST_STEPS):
            yield held
            held = []
        held.append(pack)
        waits = budget and pack[0].run.shares_prefix and any(step.generations for step in held[0])
        if not waits or len(held) == MOST_PACKS:
            yield held
            held = []
    if held:
        yield held
