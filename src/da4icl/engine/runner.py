"""Takes a loaded model through the prefix tree, and samples continuations."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from da4icl.engine import attention
from da4icl.engine.attention import Branch, NoReuse, PathCache
from da4icl.engine.devices import is_out_of_memory
from da4icl.engine.forward import Forward, Trail
from da4icl.engine.loading import ways_to_shrink
from da4icl.engine.passes import MASKED_TOKENS, EditEffects, FinalState, Floats, Generation, Pass, Step, size_of
from da4icl.errors import StudyError

log = logging.getLogger(__name__)

# Tokens in one forward call: enough for full-speed matrix products, and no more memory than that takes. The masked
# kernel's work grows with their square.
BUDGETS: dict[attention.Kernel, int] = {
    attention.by_branch: 768,
    attention.masked: MASKED_TOKENS,
    attention.flash: 8192,
}
MOST_STEPS = 256  # bounds the logits that one forward call holds, and the keys and values that it gathers
MOST_PACKS = 4  # bounds the keys and values that wait for their prompts to generate
LAST = "last"  # names the path of the step before
DECOY_TOKENS = 4  # of the branch that the check of reuse must not see

Pack = list[Step]  # the steps of one forward call
Round = list[Pack]  # packs whose prompts then generate side by side
Answer = tuple[int, ...]  # the tokens that have been sampled after a prompt


class _Path(NamedTuple):
    """Names a path in the cache: a prompt, and its answer so far."""

    step_number: int  # in the round
    answer: Answer = ()


class _Sampling(NamedTuple):
    """One of a prompt's generations."""

    step_number: int
    read: Generation


def _sample(logits: Floats, tokens: Sequence[int], temperature: float, draw: float) -> int:
    """Inverts the cumulative distribution of candidates that are sorted by falling logit."""
    if temperature == 0:
        return tokens[0]
    weights = np.exp((logits.astype(np.float64) - logits[0]) / temperature).cumsum()
    return tokens[int(np.searchsorted(weights, draw * weights[-1], side="right"))]


def _goes_on(read: Generation, answer: Answer) -> bool:
    """Whether an answer takes a further token."""
    return len(answer) < len(read.draws) and answer[-1] not in read.end_tokens and answer not in read.answers


def _fits_pack(step: Step, pack: Pack, budget: int) -> bool:
    both_share = step.run.shares_prefix and pack[-1].run.shares_prefix
    return both_share and len(pack) < MOST_STEPS and size_of(pack) + step.size <= budget


def _packs(steps: Sequence[Step], budget: int) -> Iterator[Pack]:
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
    for pack in _packs(steps, budget):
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


def _steps_in(packs: Round) -> list[Step]:
    return [step for pack in packs for step in pack]


def _capacity(all_rounds: Sequence[Round]) -> int:
    """The slots that a cache needs: the longest path, and all that one round's prompts keep while they generate."""
    longest_path = 0
    most_kept = 0
    for steps in map(_steps_in, all_rounds):
        longest_path = max(longest_path, *(len(step.run.tokens) for step in steps))
        generations = [generation for step in steps for generation in step.generations]
        if generations:
            answer_tokens = sum(len(generation.draws) for generation in generations)
            most_kept = max(most_kept, size_of(steps) + answer_tokens)
    return longest_path + most_kept


def _begin_pack(tree: PathCache, earlier_steps: Sequence[Step], pack: Pack) -> None:
    """Lays out a pack after the round's earlier steps. It keeps its last path, and the prompts that will generate."""
    branches = []
    parent: Hashable = LAST
    for number, step in enumerate(pack, len(earlier_steps)):
        branches.append(Branch(_Path(number), parent, step.start, len(step.run.tokens)))
        parent = _Path(number)
    keep: dict[Hashable, Hashable] = {LAST: branches[-1].name}
    for number, step in enumerate([*earlier_steps, *pack]):
        if step.generations:
            keep[_Path(number)] = _Path(number)
    tree.begin(branches, keep)


class Runner:
    """Runs steps on a loaded model: with shared prefixes where it can, and in calls that fit the memory."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.kernels = attention.kernels_for(model.device, model.dtype)
        self.tokens = 0  # all that went through the model
        self.reuse = True
        self.lacks_memory = False  # for the cache, so that a read of attention gives nothing this time
        self.use(self.kernels[0])
        if reason := attention.why_no_reuse(model):
            self.stop_reusing(reason)

    def use(self, kernel: attention.Kernel) -> None:
        """Attends with this kernel from now on, in calls of the size that suits it."""
        self.kernel = kernel
        falls_back = kernel is attention.flash and not attention.suits_flash(self.model)
        self.budget = BUDGETS[attention.masked if falls_back else kernel]

    def stop_reusing(self, reason: str) -> None:
        """Runs each prompt whole from now on, and logs why."""
        log.info("Prefix reuse is off for this model, which costs time and changes no margin: %s.", reason)
        self.reuse = False

    def reuse_is_exact(self, sample: Pass) -> bool:
        """Compares a cache-free pass with the same pass reached through a cached prefix and past another branch."""
        run = Pass(sample.tokens, (FinalState(),))
        fork = len(run.tokens) // 2
        trunk = replace(run, tokens=run.tokens[:fork] if fork else run.tokens)
        decoy = replace(run, tokens=np.concatenate([run.tokens[:fork], run.tokens[:DECOY_TOKENS]]))
        ((plain_state,),) = self._forward([Step(run, 0)], None)
        tree = PathCache(self.model.config, self.kernel, len(run.tokens) + DECOY_TOKENS)
        try:
            *_, (reused_state,) = self._run_round([[Step(trunk, 0)], [Step(decoy, fork), Step(run, fork)]], tree)
        except (NoReuse, TypeError, RuntimeError) as error:  # a GPU may lack the kernel
            if is_out_of_memory(error):
                raise
            log.info("Attention by the %s kernel failed: %s", self.kernel.__name__, error)
            return False
        is_precise = self.model.dtype == torch.float32 and not getattr(self.model, "is_quantized", False)
        tolerance = 1e-4 if is_precise else 0.1
        return bool(np.linalg.norm(reused_state - plain_state) <= tolerance * np.linalg.norm(plain_state))

    def run(self, steps: Sequence[Step]) -> Iterator[tuple[Step, list[Floats]]]:
        """Yields each step with the values of its reads, in order. A round that fails is retried with less."""
        waiting = list(steps)
        # A step may take its anchors from one that does not ask about them, so all edits are measured or none.
        reads_effects = any(isinstance(read, EditEffects) for step in steps for read in step.run.reads)
        trail: Trail | None = {} if reads_effects else None
        while waiting:
            all_rounds, tree = self._plan_rounds(waiting)
            try:
                for packs in all_rounds:
                    round_steps = _steps_in(packs)
                    values = self._run_round(packs, None if round_steps[0].run.alone else tree, trail)
                    yield from zip(round_steps, values, strict=True)
                    del waiting[: len(round_steps)]
            except NoReuse as reason:
                self.stop_reusing(str(reason))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self._back_off(packs)

    def _plan_rounds(self, steps: Sequence[Step]) -> tuple[list[Round], PathCache | None]:
        """The rounds in which these steps run, and a new cache for them unless reuse is off."""
        if not self.reuse:
            return list(rounds([Step(step.run, 0) for step in steps], budget=0)), None
        # A new cache is empty, so the first step runs whole.
        first, *others = steps
        all_rounds = list(rounds([Step(first.run, 0), *others], self.budget))
        return all_rounds, PathCache(self.model.config, self.kernel, _capacity(all_rounds))

    def _back_off(self, packs: Round) -> None:
        """After a round has run out of memory: makes the calls smaller, or else drops the cache, or else gives up."""
        steps = _steps_in(packs)
        if self.budget and len(steps) > 1:
            largest_call = max(map(size_of, packs))
            self.budget = min(self.budget, largest_call) // 2
            log.info("Out of memory; going on with at most %d tokens a call.", self.budget)
        elif self.reuse:
            self.lacks_memory = True
            self.stop_reusing("there is no memory for the cache")
        else:
            dtype = str(self.model.dtype).removeprefix("torch.")
            ways = ways_to_shrink(dtype, getattr(self.model, "is_quantized", False))
            raise StudyError(
                f"Out of memory on {self.model.device} for one prompt of {len(steps[0].run.tokens):,} tokens. "
                f"Set max_transcript_tokens, or use {ways}, or a larger GPU."
            )

    @torch.inference_mode()
    def _forward(self, steps: Sequence[Step], tree: PathCache | None, trail: Trail | None = None) -> list[list[Floats]]:
        """For each step, the values of its reads, from one call of the model."""
        self.tokens += size_of(steps)
        forward = Forward(self.model, steps, tree, trail)
        return [[forward.read(index, read) for read in step.run.reads] for index, step in enumerate(steps)]

    def _run_round(self, packs: Round, tree: PathCache | None, trail: Trail | None = None) -> list[list[Floats]]:
        """For each step of a round, the values of its reads."""
        steps: list[Step] = []
        values: list[list[Floats]] = []
        for pack in packs:
            if tree:
                _begin_pack(tree, steps, pack)
            values += self._forward(pack, tree, trail)
            steps += pack

        # A generation's value is so far the candidates for its first token, and becomes its answer.
        places = {}
        for number, step in enumerate(steps):
            for place, read in enumerate(step.run.reads):
                if isinstance(read, Generation):
                    places[_Sampling(number, read)] = place
        candidates = {sampling: values[sampling.step_number][place] for sampling, place in places.items()}
        for sampling, answer in self._generate(steps, candidates, tree).items():
            values[sampling.step_number][places[sampling]] = np.array(answer, np.float32)
        return values

    def _generate(
        self, steps: Sequence[Step], candidates: dict[_Sampling, Floats], tree: PathCache | None
    ) -> dict[_Sampling, Answer]:
        """Samples all generations of all prompts side by side. Those that agree so far are one branch."""
        answers: dict[_Sampling, Answer] = dict.fromkeys(candidates, ())
        while candidates:
            unfinished: dict[_Path, list[Generation]] = defaultdict(list)
            for sampling, logits_and_tokens in candidates.items():
                read = sampling.read
                logits, tokens = np.split(logits_and_tokens, 2)
                draw = read.draws[len(answers[sampling])]
                answers[sampling] += (_sample(logits, tokens.astype(int).tolist(), read.temperature, draw),)
                if _goes_on(read, answers[sampling]):
                    unfinished[_Path(sampling.step_number, answers[sampling])].append(read)
            candidates = {}
            for path, values in zip(unfinished, self._next_candidates(steps, unfinished, tree), strict=True):
                for read, value in zip(unfinished[path], values, strict=True):
                    candidates[_Sampling(path.step_number, read)] = value
        return answers

    def _next_candidates(
        self, steps: Sequence[Step], unfinished: dict[_Path, list[Generation]], tree: PathCache | None
    ) -> Iterator[list[Floats]]:
        """For each path, and each of its generations, the candidates for the next token."""
        next_steps = []
        branches = []
        for path, reads in unfinished.items():
            prompt = steps[path.step_number].run
            tokens = np.append(prompt.tokens, path.answer).astype(np.int32)
            newest = len(tokens) - 1
            next_steps.append(Step(Pass(tokens, tuple(reads), prompt.edits), newest if tree else 0))
            branches.append(Branch(path, _Path(path.step_number, path.answer[:-1]), newest, len(tokens)))
        steps_a_call = max(1, min(MOST_STEPS, self.budget)) if tree else 1
        for first in range(0, len(next_steps), steps_a_call):
            end = first + steps_a_call
            if tree:
                grown_paths = [branch.name for branch in branches[:end]]
                waiting_paths = [branch.parent for branch in branches[end:]]
                tree.begin(branches[first:end], {name: name for name in (LAST, *grown_paths, *waiting_paths)})
            yield from self._forward(next_steps[first:end], tree)
