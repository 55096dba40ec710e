"""Takes a loaded model through the prefix tree, and samples continuations."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from da4icl.engine import attention, kernels
from da4icl.engine.branches import Branch
from da4icl.engine.devices import is_out_of_memory
from da4icl.engine.forward import Forward
from da4icl.engine.needs import needs_of
from da4icl.engine.passes import FinalState, Floats, Generation, Pass
from da4icl.engine.quantizing import ways_to_shrink
from da4icl.engine.tree import MASKED_TOKENS, MOST_STEPS, Step, rounds
from da4icl.errors import StudyError

log = logging.getLogger(__name__)

# Tokens in one forward call: enough for full-speed matrix products, and no more memory than that takes. The masked
# kernel's work grows with their square.
BUDGETS: dict[kernels.Kernel, int] = {kernels.by_branch: 1536, kernels.masked: MASKED_TOKENS, kernels.flash: 8192}
LAST = "last"  # names the path of the step before

Said = tuple[int, ...]


def _sample(logits: Floats, tokens: Sequence[int], temperature: float, draw: float) -> int:
    """Inverts the cumulative distribution of candidates that are sorted by falling logit."""
    if temperature == 0:
        return tokens[0]
    weights = np.exp((logits.astype(np.float64) - logits[0]) / temperature).cumsum()
    return tokens[int(np.searchsorted(weights, draw * weights[-1], side="right"))]


def _goes_on(read: Generation, said: Said) -> bool:
    return len(said) < len(read.draws) and said[-1] not in read.end_tokens and said not in read.answers


def _capacity(held: Sequence[Sequence[Sequence[Step]]]) -> int:
    """The longest path, and all that one round's prompts keep while they generate."""
    grouped = [[step for pack in packs for step in pack] for packs in held]
    generating = [steps for steps in grouped if any(step.generations for step in steps)]
    kept = (sum(step.size + sum(len(g.draws) for g in step.generations) for step in steps) for steps in generating)
    return max(len(step.run.tokens) for steps in grouped for step in steps) + max(kept, default=0)


class Runner:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.kernels = kernels.kernels_for(model.device, model.dtype)
        self.tokens = 0  # all that went through the model
        self.reuse = True
        self.use(self.kernels[0])
        if reason := attention.why_no_reuse(model):
            self.stop_reusing(reason)

    def use(self, kernel: kernels.Kernel) -> None:
        self.kernel = kernel
        falls_back = kernel is kernels.flash and not needs_of(self.model).suits_flash
        self.budget = BUDGETS[kernels.masked if falls_back else kernel]

    def stop_reusing(self, reason: str) -> None:
        log.info("Prefix reuse is off for this model, which costs time and changes no result: %s.", reason)
        self.reuse = False

    @torch.inference_mode()
    def _forward(self, steps: Sequence[Step], tree: attention.Tree | None) -> list[list[Floats]]:
        self.tokens += sum(step.size for step in steps)
        forward = Forward(self.model, steps, tree)
        return [[forward.read(index, read) for read in step.run.reads] for index, step in enumerate(steps)]

    def reuse_is_exact(self, sample: Pass) -> bool:
        """Compares a cache-free pass with the same pass reached through a cached prefix and past another branch."""
        run = Pass(sample.tokens, (FinalState(),))
        fork = len(run.tokens) // 2
        trunk = replace(run, tokens=run.tokens[:fork] if fork else run.tokens)
        decoy = replace(run, tokens=np.concatenate([run.tokens[:fork], run.tokens[:4]]))
        ((plain,),) = self._forward([Step(run, 0)], None)
        tree = attention.Tree(self.model, self.kernel, len(run.tokens) + 4)
        try:
            *_, (reused,) = self._run_round([[Step(trunk, 0)], [Step(decoy, fork), Step(run, fork)]], tree)
        except (attention.NoReuse, TypeError, RuntimeError) as error:  # a card may lack the kernel
            if is_out_of_memory(error):
                raise
            log.info("Attention by the %s kernel failed: %s", self.kernel.__name__, error)
            return False
        is_exact = self.model.dtype == torch.float32 and not getattr(self.model, "is_quantized", False)
        return bool(np.linalg.norm(reused - plain) <= (1e-4 if is_exact else 0.1) * np.linalg.norm(plain))

    def run(self, steps: Sequence[Step]) -> Iterator[tuple[Step, list[Floats]]]:
        """Yields each step with the values of its reads, in order."""
        waiting = list(steps)
        while waiting:
            # A new cache is empty, so the first step runs whole; with no cache they all do.
            waiting = [Step(step.run, step.start if self.reuse and n else 0) for n, step in enumerate(waiting)]
            held, done = list(rounds(waiting, self.budget if self.reuse else 0)), 0
            tree = attention.Tree(self.model, self.kernel, _capacity(held)) if self.reuse else None
            try:
                for packs in held:
                    values = self._run_round(packs, tree if packs[0][0].run.shares_prefix else None)
                    yield from zip(waiting[done : done + len(values)], values, strict=True)
                    done += len(values)
            except attention.NoReuse as reason:
                self.stop_reusing(str(reason))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self._back_off(packs)
            waiting = waiting[done:]

    def _back_off(self, packs: Sequence[Sequence[Step]]) -> None:
        if self.budget and sum(map(len, packs)) > 1:
            self.budget = min(self.budget, max(sum(step.size for step in pack) for pack in packs)) // 2
            log.info("Out of memory; going on with at most %d tokens a call.", self.budget)
        elif self.reuse:
            self.stop_reusing("there is no memory for the cache")
        else:
            dtype = str(self.model.dtype).removeprefix("torch.")
            ways = ways_to_shrink(dtype, getattr(self.model, "is_quantized", False))
            raise StudyError(
                f"Out of memory on {self.model.device} for one prompt of {len(packs[0][0].run.tokens):,} tokens. "
                f"Set max_transcript_tokens, or use {ways}, or a larger GPU."
            )

    def _run_round(self, packs: Sequence[Sequence[Step]], tree: attention.Tree | None) -> list[list[Floats]]:
        """A prompt's path is named by its step's number in the round and by what it has said."""
        steps, values = [step for pack in packs for step in pack], list[list[Floats]]()
        for pack in packs:
            if tree:
                branches = [
                    Branch((n, ()), (n - 1, ()) if n > len(values) else LAST, step.start, len(step.run.tokens))
                    for n, step in enumerate(pack, len(values))
                ]
                prompts = [(n, ()) for n, step in enumerate(steps[: len(values) + len(pack)]) if step.generations]
                tree.begin(branches, {name: name for name in prompts} | {LAST: branches[-1].name})
            values += self._forward(pack, tree)
        places = {
            (n, read): place
            for n, step in enumerate(steps)
            for place, read in enumerate(step.run.reads)
            if isinstance(read, Generation)
        }
        first = {(n, read): values[n][place] for (n, read), place in places.items()}
        for (n, read), said in self._generate(steps, first, tree).items():
            values[n][places[n, read]] = np.array(said, np.float32)
        return values

    def _generate(
        self, steps: Sequence[Step], candidates: dict[tuple[int, Generation], Floats], tree: attention.Tree | None
    ) -> dict[tuple[int, Generation], Said]:
        """Samples all generations of all prompts side by side. Those that agree so far are one branch."""
        said: dict[tuple[int, Generation], Said] = dict.fromkeys(candidates, ())
        while candidates:
            tails: dict[tuple[int, Said], list[Generation]] = defaultdict(list)
            for (n, read), best in candidates.items():
                logits, tokens = np.split(best, 2)
                draw = read.draws[len(said[n, read])]
                said[n, read] += (_sample(logits, tokens.astype(int).tolist(), read.temperature, draw),)
                if _goes_on(read, said[n, read]):
                    tails[n, said[n, read]].append(read)
            candidates = {
                (n, read): best
                for (n, tail), values in zip(tails, self._continue(steps, tails, tree), strict=True)
                for read, best in zip(tails[n, tail], values, strict=True)
            }
        return said

    def _continue(
        self, steps: Sequence[Step], tails: dict[tuple[int, Said], list[Generation]], tree: attention.Tree | None
    ) -> Iterator[list[Floats]]:
        """The candidates for the token after each tail."""
        longer, branches = [], []
        for (n, tail), reads in tails.items():
            tokens = np.append(steps[n].run.tokens, tail).astype(np.int32)
            longer.append(Step(Pass(tokens, tuple(reads), steps[n].run.edits), len(tokens) - 1 if tree else 0))
            branches.append(Branch((n, tail), (n, tail[:-1]), len(tokens) - 1, len(tokens)))
        size = MOST_STEPS if tree else 1
        for first in range(0, len(longer), size):
            end = first + size
            if tree:
                kept = LAST, *(branch.name for branch in branches[:end]), *(branch.parent for branch in branches[end:])
                tree.begin(branches[first:end], {name: name for name in kept})
            yield from self._forward(longer[first:end], tree)
