"""Hand-built passes, and what a plain forward pass reads from them."""

from dataclasses import replace

import numpy as np
import reference
import torch
from hypothesis import strategies as st

from da4icl.engine.passes import BlockStates, Change, Edit, FinalState, LabelLogits, MeanStates, NormSums, Pass

LOGITS = LabelLogits(5, 6)
MU = np.full(4, 3, np.float32)
CHANGES = [
    Change(how, (gamma,) * 4, np.random.default_rng(seed).normal(size=(4, 32)).astype(np.float32), MU)
    for how, gamma, seed in (
        ("add", 1.0, 0),
        ("add", 1.0, 1),
        ("add", 0.5, 1),
        ("project", 1.0, 1),
        ("replace", 1.0, 1),
    )
]


def a_pass(tokens, *edits, reads=(LOGITS,)):
    return Pass(np.array(tokens, np.int32), reads, tuple(Edit(at, CHANGES[n]) for at, n in edits))


def plain_run(ref, run):
    def edit(block, states):
        for at, change, _ in run.edits:
            vector = torch.tensor(change.vector)
            reference.anchoring([at], [vector], change.gamma, MU.tolist(), change.how)(block, states)

    return ref.run(run.tokens, edit)


@st.composite
def passes(draw):
    tokens = draw(st.lists(st.integers(10, 11), min_size=1, max_size=8))
    edits = draw(st.dictionaries(st.integers(0, len(tokens) - 1), st.integers(0, len(CHANGES) - 1), max_size=2))
    start = draw(st.integers(0, len(tokens) - 1))
    spans = [NormSums(start), MeanStates(start)] * draw(st.booleans())
    return a_pass(tokens, *sorted(edits.items()), reads=(LOGITS, FinalState(), BlockStates((3, 1)), *spans))


def assert_reads_as_alone(ref, run, values):
    """For a pass that `passes` drew."""
    logits, states, final = plain_run(ref, run)
    expected = [logits[[5, 6]], final, states[[3, 1], -1].flatten()]
    for start in {read.start for read in run.reads[3:]}:
        expected += [states[:, start:].norm(dim=-1).sum(1), states[:, start:].mean(1).flatten()]
    for value, wanted in zip([values[0][:2], *values[1:]], expected, strict=True):
        np.testing.assert_allclose(value, wanted, atol=2e-4, rtol=1e-4)


def sampled(ref, run, read):
    """Top-k sampling, with a whole plain pass for each token."""
    said = []
    for draw in read.draws:
        top = plain_run(ref, replace(run, tokens=np.append(run.tokens, said)))[0].topk(read.top_k)
        said.append(int(top.indices[((top.values / read.temperature).softmax(0).cumsum(0) <= draw).sum()]))
        if said[-1] in read.end_tokens:
            break
    return said
