"""Four ways to spend the same model and threads. Each returns what the others are compared on."""

import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import Any

import torch
from meter import Meter, Phase
from plain import PlainLoop
from torch.nn.functional import linear
from workload import GAMMA, LABELS, Workload

from da4icl.engine.devices import fastest_products
from da4icl.engine.engine import Engine
from da4icl.engine.layers import decoder_layers
from da4icl.fitting.scoring import score_together
from da4icl.methods.anchored import Anchored
from da4icl.methods.demos import choose_demos
from da4icl.methods.preparing import embeddings_of, mean_norms, task_vectors, vector_source
from da4icl.methods.task import FrozenModel, Prepared, Task, Vectors
from da4icl.retrieval import Transcript

ORDERS = ("listed", "far_first")  # of the demos
REPEATS = 3  # of each matrix product that is timed


@dataclass
class Result:
    """What a contender hands back. Each fills the fields that concern it."""

    margins: dict[str, dict[str, float]] = field(default_factory=dict)  # by the order of the demos, and the query's id
    unbatched_margins: dict[str, float] = field(default_factory=dict)  # of a plain loop that otherwise has batches
    paper_tokens: int = 0  # what the paper's protocol would take for the whole workload
    rates: list[float] = field(default_factory=list)  # FLOP/s of matrix products, in each round
    phases: dict[str, Phase] = field(default_factory=dict)

    def cost(self, phases: tuple[str, ...] = ("embed", "vectors", "score")) -> Phase:
        """The cost of some phases together; by default, of the whole job."""
        return Phase.total([self.phases[name] for name in phases])


def _paper_tokens_a_seed(loop: PlainLoop, queries: list[Transcript]) -> int:
    """The tokens of the paper's protocol, which for each query runs its prompt and that of each of its demos."""
    demo_tokens = {
        demo.id: loop.prompter.size(loop.demos(demo, "listed"), demo, as_demo=True) for demo in loop.support.values()
    }
    tokens = 0
    for query in queries:
        demos = loop.demos(query, "listed")
        tokens += loop.prompter.size(demos, query) + sum(demo_tokens[demo.id] for demo in demos)
    return tokens


def plain_loop(model: Any, work: Workload, meter: Meter, sample: int) -> Result:
    """(b), each distinct prompt once; then (a), the paper's nine passes a query, on a sample in the other order."""
    loop = PlainLoop(model, work, work.batch_tokens)
    with meter.phase("embed"):
        loop.embed_support(work.support)
        queries, _ = loop.embed(work.queries)
    with meter.phase("vectors"):
        vectors = loop.vectors(list(loop.support.values()), "listed")
    with meter.phase("score"):
        listed = loop.margins(queries, "listed", vectors)

    loop.batch_tokens = 0
    unbatched = loop.margins(queries, "listed", vectors) if work.batch_tokens else {}
    far_first = {}
    with meter.phase("paper sample"):
        for query in queries[:sample]:
            demo_vectors = loop.vectors(loop.demos(query, "far_first"), "far_first")
            far_first |= loop.margins([query], "far_first", demo_vectors)
    return Result(
        margins={"listed": listed, "far_first": far_first},
        unbatched_margins=unbatched,
        paper_tokens=_paper_tokens_a_seed(loop, queries) * work.seeds,
    )


def engine(model: Any, work: Workload, meter: Meter, order: str) -> Result:
    """(c), from a cold cache. A tenth of the queries is also scored by itself, to show how cost grows."""
    method = Anchored(name="da4icl", use="da4icl", order=order, seeds=work.seeds, gamma=GAMMA)
    with tempfile.TemporaryDirectory() as cache:

        def with_cold_cache(name: str) -> FrozenModel:
            return FrozenModel(work.prompter(), Engine(lambda: model, name, Path(cache)), work.model.rounds_coarsely)

        frozen = with_cold_cache("whole")
        with meter.phase("embed"):
            support = embeddings_of(frozen, work.support)
            queries = embeddings_of(frozen, work.queries)
            task = Task(LABELS, [row.transcript for row in support], [row.transcript for row in queries], frozen)
        with meter.phase("vectors"):
            needs = method.needs
            sub_demos = choose_demos(task, needs.sub_demos, Prepared())
            vectors = Vectors(mean_norms(support), task_vectors(task, starmap(vector_source, sub_demos.items())))
            prepared = Prepared(choose_demos(task, needs.demos, Prepared()), sub_demos, vectors)
        if order == "listed":
            tenth = replace(task, queries=task.queries[::10], frozen=with_cold_cache("tenth"))
            embeddings_of(tenth.model, work.support[:1])  # the model's first job checks prefix reuse; keep that out
            with meter.phase("tenth"):
                score_together(tenth, [(method, prepared)])
        with meter.phase("score"):
            (outcome,) = score_together(task, [(method, prepared)])
    return Result(margins={order: {score.id: score.margin for score in outcome.scores}})


def _product_rate(model: Any, meter: Meter, shapes: Counter[tuple[int, ...]], rows: int) -> float:
    """FLOP/s of multiplying this many rows by weights of these shapes, each as often as it is counted."""
    seconds = 0.0
    flops = 0.0
    for (outputs, inputs), count in shapes.items():
        states = torch.randn(rows, inputs, device=model.device, dtype=model.dtype)
        weight = torch.randn(outputs, inputs, device=model.device, dtype=model.dtype)
        with fastest_products(model.device):
            linear(states, weight, None)
            began = meter.now()
            for _ in range(REPEATS):
                linear(states, weight, None)
        seconds += count * (meter.now() - began)
        flops += count * REPEATS * 2 * rows * inputs * outputs
    return flops / seconds


@torch.inference_mode()
def matrix_products(model: Any, work: Workload, meter: Meter, rounds: int) -> Result:
    """(d): FLOP/s of one decoder layer's weights alone, at the best of several numbers of rows, once a round."""
    layer = decoder_layers(model)[0]
    shapes = Counter(tuple(part.weight.shape) for part in layer.modules() if isinstance(part, torch.nn.Linear))
    row_counts = (512, 2048) if model.device.type == "cpu" else (2048, 8192)
    rates = []
    for _ in range(rounds):
        rates.append(max(_product_rate(model, meter, shapes, rows) for rows in row_counts))
        meter.pause()
    return Result(rates=rates)
