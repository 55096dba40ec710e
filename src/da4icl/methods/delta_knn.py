"""Delta-KNN (Li et al., ACL 2025): the demos that most helped the model on the query's nearest support transcripts."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from da4icl import retrieval
from da4icl.files import replacing
from da4icl.hashing import uniform
from da4icl.method_settings import DeltaKnn
from da4icl.methods.in_context import Questions
from da4icl.methods.scoring import Question, margin_pass
from da4icl.methods.task import ANY_SEED, Prepared, Scored, Task
from da4icl.retrieval import Demo, Transcript

FILE = "delta.npy"
AT_ONCE = 20_000  # one-shot prompts in memory together


def _true_label_probabilities(task: Task, asked: list[tuple[list[Transcript], Transcript]]) -> NDArray[np.float64]:
    """Between the two labels, for each support transcript after its demos."""
    model = task.model
    questions = [
        Question(t, ANY_SEED, model.prompter.build(demos, t).tokens, zero_shot=not demos) for demos, t in asked
    ]
    values = model.engine.run([margin_pass(model, question) for question in questions])
    margins = np.array([float(positive) - float(negative) for ((positive, negative, _),) in values])
    return np.asarray(expit(np.where(task.is_positive(t.id for _, t in asked), margins, -margins)))


def deltas(task: Task) -> NDArray[np.float64]:
    """Δ[i, j], what demo i adds to the probability of j's true label; NaN where i = j."""
    support, size = task.support, len(task.support)
    zero_shot = _true_label_probabilities(task, [([], transcript) for transcript in support])
    one_shot, step = np.full((size, size), np.nan), max(AT_ONCE // size, 1)
    # A demo's prompts go to the engine together, which then runs the demo once.
    for first in range(0, size, step):
        cells = [(i, j) for i in range(first, min(first + step, size)) for j in range(size) if i != j]
        asked = [([support[i]], support[j]) for i, j in cells]
        one_shot[tuple(np.transpose(cells))] = _true_label_probabilities(task, asked)
    return one_shot - zero_shot


def train(task: Task, method: DeltaKnn, folder: Path) -> None:
    delta = deltas(task)
    with replacing(folder / FILE) as scratch, scratch.open("wb") as file:
        np.save(file, delta)


class DeltaQuestions(Questions):
    def __init__(self, task: Task, method: DeltaKnn, prepared: Prepared) -> None:
        super().__init__(task, method, prepared)
        self._delta, self._neighbours = np.load(prepared.fitted(FILE)), method.neighbours

    def demos(self, query: Transcript, seed: int, member: int = 0) -> tuple[Demo, ...]:
        support = self.task.support
        cosines = retrieval.cosines(query, support)
        nearest = sorted(range(len(support)), key=lambda j: (-cosines[j], support[j].id))[: self._neighbours]
        known = self._delta[:, nearest]
        # A demo that is itself the only neighbour has shown no gain.
        gains = np.nansum(known, axis=1) / np.maximum(np.isfinite(known).sum(1), 1)
        pairs = retrieval.by_gain(support, gains, self.task.labels, self.method.pairs)
        return retrieval.arrange(pairs, self.method.order, partial(uniform, seed, "order main 0", query.text))


def score(task: Task, method: DeltaKnn, prepared: Prepared) -> Scored:
    return DeltaQuestions(task, method, prepared).ask_all()
