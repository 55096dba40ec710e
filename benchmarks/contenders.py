"""Four ways to spend the same model and threads. Each returns what the others are compared on."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from meter import Meter
from plain import PlainLoop
from workload import GAMMA, LABELS, Workload

from da4icl.engine.engine import Engine
from da4icl.engine.forward import decoder_blocks
from da4icl.methods.anchored import Anchored
from da4icl.methods.fitting.steps import score_together
from da4icl.methods.prompting.embedding import embed, mean_norms
from da4icl.methods.prompting.index import build_index
from da4icl.methods.prompting.vectors import extract_vectors
from da4icl.methods.task import FrozenModel, Prepared, Task


def plain_loop(model: Any, work: Workload, meter: Meter, sample: int) -> dict[str, Any]:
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
            far_first |= loop.margins([query], "far_first", loop.vectors(loop.demos(query, "far_first"), "far_first"))
    size = {id_: loop.prompter.size(loop.demos(t, "listed"), t, as_demo=True) for id_, t in loop.support.items()}
    shown = [(query, loop.demos(query, "listed")) for query in queries]
    a_seed = sum(loop.prompter.size(demos, query) + sum(size[demo.id] for demo in demos) for query, demos in shown)
    return {"listed": listed, "far_first": far_first, "unbatched": unbatched, "paper_tokens": a_seed * work.seeds}


def engine(model: Any, work: Workload, meter: Meter, order: str) -> dict[str, Any]:
    """(c), from a cold memo. A tenth of the queries is also scored by itself, to show how cost grows."""
    method = Anchored(name="da4icl", use="da4icl", order=order, seeds=work.seeds, gamma=GAMMA)
    with tempfile.TemporaryDirectory() as memo:

        def cold(name: str) -> FrozenModel:
            return FrozenModel(work.prompter(), Engine(lambda: model, name, Path(memo)), work.model.rounds_coarsely)

        frozen = cold("whole")
        with meter.phase("embed"):
            support, queries = embed(frozen, work.support), embed(frozen, work.queries)
            task = Task(LABELS, [e.transcript for e in support], [e.transcript for e in queries], frozen)
        with meter.phase("vectors"):
            sub = build_index(task, method.sub_index)
            prepared = Prepared(
                build_index(task, method.main_index), sub, extract_vectors(task, sub, mean_norms(support))
            )
        if order == "listed":
            tenth = replace(task, queries=task.queries[::10], frozen=cold("tenth"))
            embed(tenth.model, work.support[:1])  # the model's first job checks prefix reuse; keep that out
            with meter.phase("tenth"):
                score_together(tenth, [(method, prepared)])
        with meter.phase("score"):
            scores = score_together(task, [(method, prepared)])[0].scores
    return {order: {score.id: score.margin for score in scores}}


@torch.inference_mode()
def matrix_products(model: Any, work: Workload, meter: Meter, rounds: int) -> dict[str, Any]:
    """(d): FLOP/s of one block's linear layers alone, at each of several numbers of rows, once a round."""
    block = decoder_blocks(model)[0]
    shapes = Counter(tuple(layer.weight.shape) for layer in block.modules() if isinstance(layer, torch.nn.Linear))
    like = {"device": model.device, "dtype": model.dtype}
    rates = []
    for _ in range(rounds):
        best = 0.0
        for rows in (512, 2048) if model.device.type == "cpu" else (2048, 8192):
            seconds = flops = 0.0
            for (outputs, inputs), count in shapes.items():
                x, weight = torch.randn(rows, inputs, **like), torch.randn(outputs, inputs, **like)
                out = torch.mm(x, weight.T)
                began = meter.now()
                for _ in range(3):
                    torch.mm(x, weight.T, out=out)
                seconds += count * (meter.now() - began)
                flops += count * 3 * 2 * rows * inputs * outputs
            best = max(best, flops / seconds)
        rates.append(best)
        meter.pause()
    return {"rates": rates}
