"""Delta-KNN (Li et al., ACL 2025): the demos that most helped the model on the query's nearest support transcripts."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from da4icl.findings import Findings
from da4icl.methods.base import Method
from da4icl.methods.demos import DELTA_FILE, Index
from da4icl.methods.in_context import InContext
from da4icl.methods.questions import Question, class_scores, label_passes
from da4icl.methods.task import ANY_SEED, Task
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.types import Positive
from da4icl.target import against_the_rest

AT_ONCE = 20_000  # one-shot prompts in memory together


def _true_label_probabilities(task: Task, prompts: list[tuple[list[Transcript], Transcript]]) -> NDArray[np.float64]:
    """For each support transcript after its demos, the share of the labels' probability that its own label has."""
    from scipy.special import expit

    model = task.model
    questions = [
        Question(transcript, ANY_SEED, model.prompter.build(demos, transcript).tokens, zero_shot=not demos)
        for demos, transcript in prompts
    ]
    readings = model.engine.run([run for question in questions for run in label_passes(model, question)])
    odds = against_the_rest(class_scores(model, readings))
    true_labels = [task.labels.index(str(transcript.label)) for _, transcript in prompts]
    return np.asarray(expit(odds[range(len(prompts)), true_labels]))


def deltas(task: Task) -> NDArray[np.float64]:
    """Δ[i, j], what demo i adds to the probability of j's true label; NaN where i = j."""
    support = task.support
    size = len(support)
    zero_shot = _true_label_probabilities(task, [([], transcript) for transcript in support])
    one_shot = np.full((size, size), np.nan)
    # A demo's prompts go to the engine together, which then runs the demo once.
    step = max(AT_ONCE // size, 1)
    for first in range(0, size, step):
        cells = [(i, j) for i in range(first, min(first + step, size)) for j in range(size) if i != j]
        prompts = [([support[i]], support[j]) for i, j in cells]
        one_shot[tuple(np.transpose(cells))] = _true_label_probabilities(task, prompts)
    return one_shot - zero_shot


class DeltaKnn(InContext):
    """Delta-KNN (Li et al., ACL 2025), with the model's own embeddings and label probabilities.

    Δ is how much one demo raises the probability of a training transcript's true label. A query gets the demos with the
    best mean Δ over its nearest training transcripts. This takes a pass for each ordered pair of them.
    """

    retrieval: Literal["delta"] = "delta"
    """Always by Δ."""
    pairs: Positive = 2
    """Demos of each class."""
    neighbours: Positive = 13
    """The nearest training transcripts over which Δ is averaged."""

    def fit(self, task: Task, folder: Path) -> None:
        np.save(folder / DELTA_FILE, deltas(task))

    def _demo_index(self) -> Index:
        return self._index("main", self.retrieval, self.order, neighbours=self.neighbours)

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        super().check_model(task, prompter, held_out, findings)
        if len(task.support) > 1:
            *_, demo, longest = prompter.by_length(task.support)
            if problem := prompter.too_long([demo], longest):
                findings.error(problem)


def is_delta_knn(method: Method) -> bool:
    return isinstance(method, DeltaKnn)
