"""Delta-KNN's retrieval: how much each demo helped the model on a query's nearest support transcripts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from da4icl import retrieval
from da4icl.engine.progress import between
from da4icl.methods.prompting.questions import Question, class_scores, label_passes
from da4icl.methods.task import ANY_SEED, Task
from da4icl.retrieval import Transcript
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
    with between(0, 1 / size):
        zero_shot = _true_label_probabilities(task, [([], transcript) for transcript in support])
    one_shot = np.full((size, size), np.nan)
    # A demo's prompts go to the engine together, which then runs the demo once.
    step = max(AT_ONCE // size, 1)
    for first in range(0, size, step):
        cells = [(i, j) for i in range(first, min(first + step, size)) for j in range(size) if i != j]
        prompts = [([support[i]], support[j]) for i, j in cells]
        with between((first + 1) / (size + 1), min(first + step + 1, size + 1) / (size + 1)):
            one_shot[tuple(np.transpose(cells))] = _true_label_probabilities(task, prompts)
    return one_shot - zero_shot


def gains(
    delta: NDArray[np.float64], query: Transcript, support: Sequence[Transcript], neighbours: int
) -> NDArray[np.float64]:
    """For each support transcript as a demo, its mean Δ over the query's nearest support transcripts."""
    cosines = retrieval.cosines(query, support)
    nearest = sorted(range(len(support)), key=lambda j: (-cosines[j], support[j].id))[:neighbours]
    known = delta[:, nearest]
    # A demo that is itself the only neighbour has shown no gain.
    return np.asarray(np.nansum(known, axis=1) / np.maximum(np.isfinite(known).sum(1), 1))
