"""The zero-shot pass, which gives φ, μ, token-averaged states and the zero-shot score at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from da4icl.engine.passes import FinalState, Floats, MeanStates, NormSums, Pass, Read
from da4icl.methods.prompting.questions import Question, label_passes, state_pass
from da4icl.methods.task import ANY_SEED, FrozenModel, Task
from da4icl.retrieval import Transcript


class Embedded(NamedTuple):
    """A transcript with its length and φ, and what it adds to μ."""

    transcript: Transcript
    norm_sums: Floats  # (blocks,)
    n_normed: int  # the tokens in those sums


def _first_counted(model: FrozenModel) -> int:
    # The first token's norm is many times that of the others, so it stays out even with no system text.
    return max(len(model.prompter.head), 1)


def zero_shot_passes(model: FrozenModel, transcript: Transcript, phi: bool, states: bool) -> list[Pass]:
    """One pass that reads φ, states or both; and with φ the zero-shot margin's passes, which are left in the memo."""
    start = _first_counted(model)
    tokens = model.prompter.build([], transcript).tokens
    reads: list[Read] = []
    if phi:
        reads += [FinalState(), NormSums(start)]
    if states:
        reads.append(MeanStates(start))
    # In half precision a split prompt rounds differently enough to change nearest neighbours.
    passes = [Pass(tokens, tuple(reads), alone=model.half_precision)]
    if phi:
        passes += label_passes(model, Question(transcript, ANY_SEED, tokens, zero_shot=True))
    return passes


def readout_passes(model: FrozenModel, transcript: Transcript) -> list[Pass]:
    """The zero-shot pass, with all that `readout: states` reads of it."""
    question = Question(transcript, ANY_SEED, model.prompter.build([], transcript).tokens, zero_shot=True)
    return [state_pass(model, question), *label_passes(model, question)]


def embed(model: FrozenModel, transcripts: Sequence[Transcript]) -> list[Embedded]:
    """Each transcript with its φ, and the sizes of its states from which μ is made."""
    passes = [run for transcript in transcripts for run in zero_shot_passes(model, transcript, phi=True, states=False)]
    readings = model.engine.run(passes)
    step = 1 + len(model.prompter.partings)  # passes a transcript
    embedded = []
    for transcript, run, (phi, norm_sums) in zip(transcripts, passes[::step], readings[::step], strict=True):
        described = replace(transcript, length=model.prompter.length(transcript.text), embedding=phi)
        embedded.append(Embedded(described, norm_sums, len(run.tokens) - _first_counted(model)))
    return embedded


def mean_states(model: FrozenModel, transcripts: Sequence[Transcript]) -> Floats:
    """h(ℓ) of each zero-shot prompt, averaged over the tokens that μ counts: (transcripts, blocks, width)."""
    passes = [run for transcript in transcripts for run in zero_shot_passes(model, transcript, phi=False, states=True)]
    card = model.prompter.card
    return np.array(model.engine.run(passes), np.float32).reshape(len(passes), card.blocks, card.width)


def with_embeddings(task: Task, support_phi: bool = False, query_phi: bool = False, states: bool = False) -> Task:
    """The task with φ, states or both for the transcripts that lack them."""

    def complete(transcripts: Sequence[Transcript], phi: bool) -> Sequence[Transcript]:
        if phi and any(transcript.embedding is None for transcript in transcripts):
            transcripts = [embedded.transcript for embedded in embed(task.model, transcripts)]
        if states and any(transcript.states is None for transcript in transcripts):
            pairs = zip(transcripts, mean_states(task.model, transcripts), strict=True)
            transcripts = [replace(transcript, states=averages) for transcript, averages in pairs]
        return transcripts

    return replace(task, support=complete(task.support, support_phi), queries=complete(task.queries, query_phi))


def mean_norms(support: Sequence[Embedded]) -> Floats:
    """μ(ℓ) of Eq. 7."""
    total = np.sum([embedded.norm_sums for embedded in support], axis=0, dtype=np.float64)
    return np.asarray(total / sum(embedded.n_normed for embedded in support), np.float32)
