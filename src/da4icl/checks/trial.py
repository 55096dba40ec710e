"""Tries a loaded model on a few of the study's own prompts: are its margins right, and how fast and large is it?"""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from da4icl.anchoring import gamma_by_block
from da4icl.engine.engine import Engine
from da4icl.engine.passes import BlockStates, Change, Edit, LabelLogits, Pass
from da4icl.engine.running.plain import plain_margin
from da4icl.methods.prompting.embedding import embed, mean_norms
from da4icl.methods.prompting.questions import Question, margin_pass
from da4icl.methods.task import FrozenModel
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import PAPER_GAMMA

QUERIES = 3
# A GPU can afford the study's real sizes in seconds. A CPU gets less, so that the answer still comes soon.
DEMOS, TIMED_TOKENS = {True: 8, False: 4}, {True: 32_768, False: 1_500}


class Trial(NamedTuple):
    margin_error: float
    tokens_per_second: float
    label_mass_zero_shot: float
    label_mass_with_demos: float
    attention: str | None  # the kernel that shares prefixes, if any does


def _fitting(prompter: Prompter, demos: Sequence[Transcript], query: Transcript) -> list[Transcript]:
    kept = list(demos)
    while kept and prompter.misfit(kept, query):
        kept.pop()
    return kept


def _anchored(model: FrozenModel, demos: Sequence[Transcript], queries: Sequence[Transcript]) -> Iterator[Pass]:
    """A demo's vector is from its zero-shot pass, which costs a ninth of a real one and edits as much."""
    prompter, blocks = model.prompter, model.prompter.card.blocks
    read, mu = BlockStates(tuple(range(blocks))), mean_norms(embed(model, queries))
    states = model.engine.run([Pass(prompter.build([], demo).tokens, (read,)) for demo in demos])
    changes = [Change("project", gamma_by_block(PAPER_GAMMA, blocks), v.reshape(blocks, -1), mu) for (v,) in states]
    for query in queries:
        prompt = prompter.build(_fitting(prompter, demos, query), query)
        yield margin_pass(model, Question(query, 0, prompt.tokens, tuple(map(Edit, prompt.anchors, changes))))


def _rate(model: FrozenModel, usual: Pass, longest: int, total: int) -> float:
    """On prompts that share nothing, the first as long as `longest`. Which tokens they hold costs nothing."""
    sizes, draw = [longest, *[len(usual.tokens)] * (total // len(usual.tokens))], np.random.default_rng(0)
    passes = [Pass(draw.choice(usual.tokens, size), usual.reads) for size in sizes]
    before, started = model.engine.tokens, time.perf_counter()
    model.engine.run(passes)
    return (model.engine.tokens - before) / (time.perf_counter() - started)


def try_model(loaded: Any, prompter: Prompter, support: Sequence[Transcript], longest: int, coarse: bool) -> Trial:
    """`support` has the classes in turn, and `longest` is the tokens of the study's longest prompt."""
    on_gpu = loaded.device.type != "cpu"
    queries = support[-QUERIES:]
    demos = list(islice(support[:-QUERIES] or support, DEMOS[on_gpu]))
    # Prompts that are longer than the study's could fail where it would not. One demo stays, to be anchored.
    while len(demos) > 1 and max(prompter.size(demos, query) for query in queries) > longest:
        demos.pop()
    with TemporaryDirectory() as memo:
        model = FrozenModel(prompter, Engine(lambda: loaded, "", Path(memo)), coarse)
        anchored = list(_anchored(model, demos, queries))
        unedited = [Pass(run.tokens, run.reads) for run in anchored]
        zero_shot = [margin_pass(model, Question(q, 0, prompter.build([], q).tokens, zero_shot=True)) for q in queries]
        values = [value for (value,) in model.engine.run([*anchored, *zero_shot, *unedited])]
        expected = [plain_margin(loaded, run, LabelLogits(*prompter.partings[0].tokens[:2])) for run in anchored]
        error = max(abs(float(value[0] - value[1]) - plain) for value, plain in zip(values, expected, strict=False))
        zero, more = (median(float(value[-1]) for value in values[n * len(queries) :][: len(queries)]) for n in (1, 2))
        first = min(longest, prompter.card.context or longest) if on_gpu else len(anchored[0].tokens)
        return Trial(error, _rate(model, anchored[0], first, TIMED_TOKENS[on_gpu]), zero, more, model.engine.attention)
