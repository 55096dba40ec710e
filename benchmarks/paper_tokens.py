"""Counts the tokens of the paper's study by method, on generated transcripts. No model runs; it needs a tokenizer."""

import argparse
import hashlib
import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files

import numpy as np
import yaml

from da4icl.commands.init import TITLE
from da4icl.config.loading import parse_settings
from da4icl.config.study import Settings
from da4icl.engine import attention, runner
from da4icl.engine.lock import ModelLock
from da4icl.engine.passes import BlockStates, Floats, NormSums, Pass, Read, Step, size_of, walk
from da4icl.fitting.models import Models, Setup
from da4icl.fitting.scoring import Ready, batches
from da4icl.methods.anchored import Anchored
from da4icl.methods.base import Method, Needs
from da4icl.methods.demos import Index, choose_demos
from da4icl.methods.in_context import InContext
from da4icl.methods.lora import Lora, LoraGenerative
from da4icl.methods.preparing import (
    embeddings_of,
    mean_norms,
    task_vectors,
    vector_passes,
    vector_source,
    with_embeddings,
    zero_shot_passes,
)
from da4icl.methods.task import Chosen, FrozenModel, Prepared, Task, Vectors
from da4icl.methods.task_vector import TaskVector
from da4icl.prompt import ModelInfo
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings, fill

SUPPORT = 108  # ADReSS train
QUERIES = 48 + 42 + 549  # ADReSS test, Lu and Pitt
WIDTH = 16  # of the made-up states
TRAINING_PASSES = 3  # a backward pass costs about two forward ones
TOKENS_A_SECOND = 32_000
SECONDS_A_CALL = 0.03  # in which the host prepares a forward call and starts its kernels
SMALL_CALL = 128  # tokens
WORDS = (
    "well uh the boy is up on a stool and it's tipping over he is taking cookies out of the jar and the little girl "
    "has her hand up for one um the mother is drying the dishes and she doesn't see that the water is running out of "
    "the sink onto the floor there are two cups and a plate on the counter the window is open with curtains I guess"
).split()

EMBEDDING = "the embedding"
VECTORS = "task vectors"
ANSWERS = "sampled answers"


class MadeUpEngine:
    """Answers each pass with numbers from its hash, so that equal passes get equal values and others do not."""

    def __init__(self, info: ModelInfo) -> None:
        self._info = info

    def _value(self, run: Pass, read: Read) -> Floats:
        size = self._info.layers if isinstance(read, NormSums) else self._info.width
        if isinstance(read, BlockStates):
            size *= len(read.blocks)
        return np.frombuffer(hashlib.shake_128(run.key).digest(size), np.int8).astype(np.float32)

    def run(self, passes: Sequence[Pass]) -> list[list[Floats]]:
        return [[self._value(run, read) for read in run.reads] for run in passes]


class Tally:
    """The tokens that go through the model, from an empty cache. A pass counts for the first who asks for it."""

    def __init__(self, answer_tokens: int) -> None:
        """`answer_tokens` go through the model after each prompt that samples an answer."""
        self.tokens: Counter[str] = Counter()
        self.calls: list[int] = []  # the tokens of each forward call, with flash attention
        self._answer_tokens = answer_tokens
        self._in_cache: set[bytes] = set()

    def add_tree(self, passes_by_name: Mapping[str, Iterable[Pass]]) -> None:
        """Counts passes that the engine gets together."""
        unanswered: dict[bytes, Pass] = {}
        payers: dict[bytes, str] = {}
        sampling = {}
        for name, passes in passes_by_name.items():
            self.tokens[name] += 0
            for run in passes:
                read_keys = set(map(run.read_key, run.reads))
                if read_keys <= self._in_cache:
                    continue
                self._in_cache |= read_keys
                unanswered.setdefault(run.key, run)
                payers.setdefault(run.key, name)
                if Step(run, 0).generations:
                    sampling[run.key] = run
        steps = walk((unanswered | sampling).values())
        for step in steps:
            self.tokens[payers[step.run.key]] += step.size
        self.tokens[ANSWERS] += self._answer_tokens * len(sampling)
        for packs in runner.rounds(steps, runner.BUDGETS[attention.flash]):
            self.calls += map(size_of, packs)
            if answers := sum(bool(step.generations) for pack in packs for step in pack):
                self.calls += [answers] * self._answer_tokens


def _prepared(task: Task, methods: Sequence[Method], tally: Tally) -> list[Ready]:
    """Each method with its demos and vectors, as the jobs `index` and `extract_vectors` give them."""
    indexes = {index for method in methods for index in method.needs.indexes}
    chosen: dict[Index | None, Chosen] = {index: choose_demos(task, index, Prepared()) for index in indexes}
    sources = {vector_source(*demos) for index in indexes if index.role == "sub" for demos in chosen[index].items()}
    tally.add_tree({VECTORS: vector_passes(task, sources).values()})
    vectors = Vectors(mean_norms(embeddings_of(task.model, task.support)), task_vectors(task, sources))
    return [
        (method, Prepared(chosen.get(method.needs.demos, {}), chosen.get(method.needs.sub_demos, {}), vectors))
        for method in methods
    ]


def _count_scoring(task: Task, job: Sequence[Ready], tally: Tally) -> None:
    """Counts one `score` job: two trees for each batch of queries."""
    for run in batches(task, job):
        tally.add_tree({method.name: method.passes(run, prepared) for method, prepared in job})
        asking_twice = [(method, prepared) for method, prepared in job if isinstance(method, TaskVector)]
        tally.add_tree({method.name: method.later_passes(run, prepared) for method, prepared in asking_twice})


def lora_tokens(task: Task, method: Lora) -> tuple[int, int]:
    """The tokens that a LoRA method trains on, and those that it scores. Neither shares a prefix."""
    prompter = task.model.prompter

    def size(transcript: Transcript, label: str) -> int:
        prompt, written = method.example(prompter, transcript, label)
        return len(prompt) + len(written) - 1

    training = method.epochs * sum(size(transcript, str(transcript.label)) for transcript in task.support)
    if isinstance(method, LoraGenerative):
        scoring = sum(size(query, label) for query in task.queries for label in task.labels)
    else:
        scoring = sum(prompter.size([], query) + len(prompter.shared) for query in task.queries)
    return method.seeds * training, method.seeds * scoring


def count(task: Task, methods: Sequence[Method]) -> Tally:
    """The language model's tokens by method, for a study of two classes without folds, such as the paper's.

    The `score` jobs run one after the other, in the order of their first methods.
    """
    model = task.model
    # An answer is taken to be the longer label, whose last token is never fed.
    tally = Tally(max(map(len, model.prompter.label_tokens.values())) - 1)
    zero_shot = (zero_shot_passes(model, transcript, phi=True, states=False) for transcript in task.everyone)
    tally.add_tree({EMBEDDING: (run for passes in zero_shot for run in passes)})
    task = with_embeddings(task, Needs(embeddings=True))
    ready = _prepared(task, [method for method in methods if isinstance(method, InContext)], tally)
    for is_anchored in dict.fromkeys(isinstance(method, Anchored) for method, _ in ready):
        _count_scoring(task, [each for each in ready if isinstance(each[0], Anchored) == is_anchored], tally)
    for method in methods:
        if isinstance(method, Lora):
            training, scoring = lora_tokens(task, method)
            tally.tokens[method.name] = TRAINING_PASSES * training + scoring
    return tally


def paper_settings(**changes: object) -> Settings:
    """The settings that `da4icl init --paper` writes, with these changes."""
    template = files("da4icl.commands") / "templates/paper.yaml"
    return parse_settings(yaml.safe_load(fill(template.read_text(encoding="utf-8"), title=TITLE)) | changes)


def generated(corpus: str, size: int, mean_words: int, labels: Sequence[str]) -> list[Transcript]:
    """Random words in sentences of eight. Lengths are log-normal, and the classes are taken in turn."""
    chance = random.Random(corpus)
    spread = 0.45
    transcripts = []
    for number in range(size):
        length = math.ceil(chance.lognormvariate(math.log(mean_words) - spread**2 / 2, spread))
        words = chance.choices(WORDS, k=length)
        text = " ".join(" ".join(words[first : first + 8]) + "." for first in range(0, length, 8))
        transcripts.append(Transcript(corpus, f"{number:03d}", text, labels[number % len(labels)]))
    return transcripts


def stand_in(settings: Settings, n_queries: int, mean_words: int) -> Task:
    """A task of the paper's size, whose model has a real tokenizer and made-up states."""
    prompter = Models().prompter(Setup.of(settings, settings.methods[0], ModelLock().pin))
    prompter.info = replace(prompter.info, width=WIDTH)
    model = FrozenModel(prompter, MadeUpEngine(prompter.info), half_precision=True)
    labels = tuple(settings.label_names)
    support = generated("support", SUPPORT, mean_words, labels)
    return Task(labels, support, generated("queries", n_queries, mean_words, labels), model)


def print_table(tallies: Mapping[str, Tally], seconds: Mapping[str, float]) -> None:
    """Prints millions of tokens in Markdown, with a column for each reading. `seconds` is what counting them took."""

    def print_row(title: str, cells: Iterable[str]) -> None:
        print(f"| {title} | {' | '.join(cells)} |")

    each = list(tallies.values())
    print_row("Method", (f"`draw: {draw}`" for draw in tallies))
    print("|---|" + "--:|" * len(each))
    for name in each[0].tokens:
        print_row(name, (f"{tally.tokens[name] / 1e6:.2f}" for tally in each))
    print_row("all", (f"{tally.tokens.total() / 1e6:.2f}" for tally in each))
    print_row("forward calls", (f"{len(tally.calls):,}" for tally in each))
    small = (np.mean(np.array(tally.calls) <= SMALL_CALL) for tally in each)
    print_row(f"of at most {SMALL_CALL} tokens", (f"{share:.0%}" for share in small))
    times = {
        f"at {TOKENS_A_SECOND:,} tokens a second": [tally.tokens.total() / TOKENS_A_SECOND for tally in each],
        f"at {SECONDS_A_CALL} seconds a call": [len(tally.calls) * SECONDS_A_CALL for tally in each],
        # A run builds each prompt twice: for the tree of all methods, and when its own method reads the result.
        "to build the prompts": [2 * seconds[draw] for draw in tallies],
    }
    for title, of_draws in (times | {"in all": np.sum(list(times.values()), 0)}).items():
        print_row(f"minutes {title}", (f"{of_draw / 60:.0f}" for of_draw in of_draws))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draw", nargs="+", choices=["query", "seed"], default=["query", "seed"])
    parser.add_argument("--words", type=int, default=110, help="the mean length of a transcript")
    parser.add_argument("--queries", type=int, default=QUERIES)
    parser.add_argument("--model", default=ModelSettings().name, help="whose tokenizer and chat template are used")
    options = parser.parse_args()
    model = {"name": options.model, "dtype": "bfloat16"}
    task = stand_in(paper_settings(model=model), options.queries, options.words)
    length = statistics.mean(task.model.prompter.length(transcript.text) for transcript in task.everyone)
    print(f"{len(task.support)} support transcripts and {len(task.queries)} queries, of {length:.0f} tokens each\n")
    tallies = {}
    seconds = {}
    for draw in options.draw:
        plain_first = sorted(paper_settings(draw=draw).methods, key=lambda method: isinstance(method, Anchored))
        started = time.process_time()
        tallies[draw] = count(task, plain_first)
        seconds[draw] = time.process_time() - started
    print_table(tallies, seconds)


if __name__ == "__main__":
    main()
