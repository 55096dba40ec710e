"""The order in which passes run, so that each shared prefix is computed once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from da4icl.engine.passes import Generation, MeanStates, NormSums, Pass, Tokens

MOST_STEPS = 64  # bounds the logits and the task vectors that one forward call holds
MASKED_TOKENS = 2048  # in one call of masked attention, unless a step alone is longer
MOST_PACKS = 4  # bounds the keys and values that wait for their prompts to generate


class Step(NamedTuple):
    """A pass whose first `start` tokens are those of the step before it, edits included."""

    run: Pass
    start: int

    @property
    def size(self) -> int:
        """The number of tokens that go through the model."""
        return len(self.run.tokens) - self.start

    @property
    def generations(self) -> list[Generation]:
        """The pass's reads that sample an answer."""
        return [read for read in self.run.reads if isinstance(read, Generation)]


Pack = list[Step]  # the steps of one forward call
Round = list[Pack]  # packs whose prompts then generate side by side


def size_of(steps: Iterable[Step]) -> int:
    """The number of tokens that these steps send through the model."""
    return sum(step.size for step in steps)


def _symbols(run: Pass, edit_numbers: dict[bytes, int]) -> Tokens:
    """A pass's tokens, with a negative number for each edited one, so that different edits part ways there."""
    symbols = run.tokens.astype(np.int32)
    for position, change, _ in run.edits:
        edited_token = symbols[position].tobytes() + change.key
        symbols[position] = -edit_numbers.setdefault(edited_token, len(edit_numbers) + 1)
    return symbols


def _reusable_length(run: Pass, symbols: Tokens, previous_symbols: Tokens) -> int:
    """How many of a pass's leading tokens can come from the cache of the pass before it."""
    # A read needs the states of its own tokens, and the cache holds only their keys and values.
    read_starts = [read.start for read in run.reads if isinstance(read, NormSums | MeanStates)]
    most = min(len(previous_symbols), len(symbols) - 1, *read_starts)
    differences = np.flatnonzero(symbols[:most] != previous_symbols[:most])
    return int(differences[0]) if len(differences) else most


def walk(passes: Iterable[Pass], reuse: bool = True) -> list[Step]:
    """Distinct passes, depth first through their prefix tree. Those that share no prefix come first."""
    steps = []
    sharing: list[Pass] = []
    for run in passes:
        if reuse and run.shares_prefix:
            sharing.append(run)
        else:
            steps.append(Step(run, 0))

    edit_numbers: dict[bytes, int] = {}
    paths = {run: _symbols(run, edit_numbers).tobytes() for run in sharing}
    previous_symbols = np.empty(0, np.int32)
    for run in sorted(sharing, key=paths.__getitem__):
        symbols = np.frombuffer(paths[run], np.int32)
        steps.append(Step(run, _reusable_length(run, symbols, previous_symbols)))
        previous_symbols = symbols
    return steps


def _fits_pack(step: Step, pack: Pack, budget: int) -> bool:
    both_share = step.run.shares_prefix and pack[-1].run.shares_prefix
    return both_share and len(pack) < MOST_STEPS and size_of(pack) + step.size <= budget


def packs(steps: Sequence[Step], budget: int) -> Iterator[Pack]:
    """Consecutive steps for one forward call each, of at most `budget` tokens unless one step alone is longer."""
    pack: Pack = []
    for step in steps:
        if pack and not _fits_pack(step, pack, budget):
            yield pack
            pack = []
        pack.append(step)
    if pack:
        yield pack


def rounds(steps: Sequence[Step], budget: int) -> Iterator[Round]:
    """Packs whose prompts then generate side by side. A pack with nothing to generate starts no such round."""
    open_round: Round = []
    for pack in packs(steps, budget):
        shares_prefix = pack[0].run.shares_prefix
        fits_round = shares_prefix and sum(map(len, open_round)) + len(pack) <= MOST_STEPS
        if open_round and not fits_round:
            yield open_round
            open_round = []
        open_round.append(pack)
        waits_for_more = budget and shares_prefix and any(step.generations for step in open_round[0])
        if not waits_for_more or len(open_round) == MOST_PACKS:
            yield open_round
            open_round = []
    if open_round:
        yield open_round
