"""Tries a loaded model on a few of the study's own prompts: are its margins right, and how fast and large is it?"""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from da4icl.anchoring import spread_over_layers
from da4icl.engine.engine import Engine
from da4icl.engine.forward import plain_margin
from da4icl.engine.passes import BlockStates, Change, Edit, LabelLogits, Pass
from da4icl.methods.preparing import embeddings_of, mean_norms
from da4icl.methods.questions import Question, generation_pass, margin_pass
from da4icl.methods.task import FrozenModel
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import PAPER_GAMMA, Prompting

QUERIES = 3
# A GPU can afford the study's real sizes in seconds. A CPU gets less, so that the answer still comes soon.
GPU_DEMOS = 8
CPU_DEMOS = 4
GPU_TIMED_TOKENS = 32_768
CPU_TIMED_TOKENS = 1_500


class Trial(NamedTuple):
    """What trying a model showed."""

    margin_error: float  # the largest gap between the engine's margin and that of a plain forward pass
    tokens_per_second: float
    label_mass_zero_shot: float
    label_mass_with_demos: float
    attention: str | None  # the kernel that shares prefixes, if any does
    sample: str | None  # an answer that the model wrote, unless its context has no room for one


def _demos_that_fit(prompter: Prompter, demos: Sequence[Transcript], query: Transcript) -> list[Transcript]:
    kept = list(demos)
    while kept and prompter.too_long(kept, query):
        kept.pop()
    return kept


def _anchored_passes(model: FrozenModel, demos: Sequence[Transcript], queries: Sequence[Transcript]) -> Iterator[Pass]:
    """A pass for each query. A demo's vector is from its zero-shot pass, which costs a ninth and edits as much."""
    prompter = model.prompter
    layers = prompter.info.layers
    gamma = spread_over_layers(PAPER_GAMMA, layers)
    mu = mean_norms(embeddings_of(model, queries))
    every_layer = BlockStates(tuple(range(layers)))
    states = model.engine.run([Pass(prompter.build([], demo).tokens, (every_layer,)) for demo in demos])
    changes = [Change("project", gamma, vector.reshape(layers, -1), mu) for (vector,) in states]
    for query in queries:
        prompt = prompter.build(_demos_that_fit(prompter, demos, query), query)
        edits = tuple(map(Edit, prompt.anchors, changes))
        yield margin_pass(model, Question(query, 0, prompt.tokens, edits=edits))


def _zero_shot_pass(model: FrozenModel, query: Transcript) -> Pass:
    return margin_pass(model, Question(query, 0, model.prompter.build([], query).tokens, zero_shot=True))


def _sampled_answer(model: FrozenModel, demos: Sequence[Transcript], query: Transcript) -> str | None:
    """An answer as `decode: generate` samples it. That attends one token at a time, which no margin does."""
    prompter = model.prompter
    shown = [] if prompter.too_long(demos, query, generate=True) else demos
    if prompter.too_long(shown, query, generate=True):
        return None
    question = Question(query, 0, prompter.build(shown, query).tokens)
    ((tokens,),) = model.engine.run([generation_pass(model, question, Prompting.model_fields["temperature"].default)])
    return prompter.decode(tokens.astype(int).tolist())


def _tokens_per_second(model: FrozenModel, usual: Pass, longest: int, total: int) -> float:
    """The rate on prompts that share nothing, the first as long as `longest`. Which tokens they hold is no matter."""
    sizes = [longest, *[len(usual.tokens)] * (total // len(usual.tokens))]
    random = np.random.default_rng(0)
    passes = [Pass(random.choice(usual.tokens, size), usual.reads) for size in sizes]
    tokens_before = model.engine.tokens
    started = time.perf_counter()
    model.engine.run(passes)
    return (model.engine.tokens - tokens_before) / (time.perf_counter() - started)


def try_model(loaded: Any, prompter: Prompter, support: Sequence[Transcript], longest: int, coarse: bool) -> Trial:
    """Tries a model on `support`, which has the classes in turn. `longest` is the study's longest prompt in tokens."""
    on_gpu = loaded.device.type != "cpu"
    queries = support[-QUERIES:]
    demos = list(islice(support[:-QUERIES] or support, GPU_DEMOS if on_gpu else CPU_DEMOS))
    # Prompts that are longer than the study's could fail where it would not. One demo stays, to be anchored.
    while len(demos) > 1 and max(prompter.size(demos, query) for query in queries) > longest:
        demos.pop()

    with TemporaryDirectory() as cache:
        model = FrozenModel(prompter, Engine(lambda: loaded, "", Path(cache)), coarse)
        anchored = list(_anchored_passes(model, demos, queries))
        zero_shot = [_zero_shot_pass(model, query) for query in queries]
        unedited = [Pass(run.tokens, run.reads) for run in anchored]
        # In one call, so that they share prefixes as a study's passes do. A read is the labels' logits, then the mass.
        reads = [read for (read,) in model.engine.run([*anchored, *zero_shot, *unedited])]
        count = len(queries)
        anchored_reads, zero_shot_reads, unedited_reads = reads[:count], reads[count:-count], reads[-count:]

        first_two_labels = LabelLogits(*prompter.partings[0].tokens[:2])
        margin_error = max(
            abs(float(read[0] - read[1]) - plain_margin(loaded, run, first_two_labels))
            for read, run in zip(anchored_reads, anchored, strict=True)
        )
        sample = _sampled_answer(model, demos, queries[0])
        if on_gpu:
            first_size = min(longest, prompter.info.context or longest)
            rate = _tokens_per_second(model, anchored[0], first_size, GPU_TIMED_TOKENS)
        else:
            rate = _tokens_per_second(model, anchored[0], len(anchored[0].tokens), CPU_TIMED_TOKENS)
        return Trial(
            margin_error=margin_error,
            tokens_per_second=rate,
            label_mass_zero_shot=median(float(read[-1]) for read in zero_shot_reads),
            label_mass_with_demos=median(float(read[-1]) for read in unedited_reads),
            attention=model.engine.attention,
            sample=sample,
        )
