"""The zero-shot pass, which gives φ, μ and the zero-shot score at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from da4icl.engine.passes import FinalState, Floats, LabelLogits, MeanStates, NormSums, Pass
from da4icl.methods.task import FrozenModel
from da4icl.retrieval import Transcript


class Embedded(NamedTuple):
    transcript: Transcript  # with its length and φ
    norm_sums: Floats  # (blocks,)
    n_normed: int


def _first_counted(model: FrozenModel) -> int:
    # The first token's norm is many times that of the others, so it stays out even with no system text.
    return max(len(model.prompter.head), 1)


def embed(model: FrozenModel, transcripts: Sequence[Transcript]) -> list[Embedded]:
    prompter, start = model.prompter, _first_counted(model)
    # In half precision a split prompt rounds differently enough to change nearest neighbours.
    alone = model.half_precision
    passes = []
    for transcript in transcripts:
        tokens = prompter.build([], transcript).tokens
        scored = np.append(tokens, prompter.shared).astype(np.int32)
        passes.append(Pass(tokens, (FinalState(), NormSums(start)), alone=alone))
        passes.append(Pass(scored, (LabelLogits(*prompter.deciding),), alone=alone))  # left in the memo for icl-zero
    values = model.engine.run(passes)
    return [
        Embedded(replace(t, length=prompter.length(t.text), embedding=phi), norm_sums, len(run.tokens) - start)
        for t, run, (phi, norm_sums) in zip(transcripts, passes[::2], values[::2], strict=True)
    ]


def mean_states(model: FrozenModel, transcripts: Sequence[Transcript]) -> Floats:
    """h(ℓ) of each zero-shot prompt, averaged over the tokens that μ counts: (transcripts, blocks, width)."""
    read, card = MeanStates(_first_counted(model)), model.prompter.card
    passes = [Pass(model.prompter.build([], t).tokens, (read,), alone=model.half_precision) for t in transcripts]
    return np.array(model.engine.run(passes), np.float32).reshape(len(passes), card.blocks, card.width)


def mean_norms(support: Sequence[Embedded]) -> Floats:
    """μ(ℓ) of Eq. 7."""
    total = np.sum([embedded.norm_sums for embedded in support], axis=0, dtype=np.float64)
    return np.asarray(total / sum(embedded.n_normed for embedded in support), np.float32)
