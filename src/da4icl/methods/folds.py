"""Inner folds, for whatever is chosen on the support set."""

from dataclasses import replace

import numpy as np

from da4icl.errors import StudyError
from da4icl.methods.task import Task

INNER_FOLDS = 5


def inner_tasks(task: Task, seed: int = 0) -> list[Task]:
    """Tasks whose queries are held-out support transcripts. A participant's visits and near-copies stay together."""
    from sklearn.model_selection import StratifiedGroupKFold

    labels = np.array([transcript.label for transcript in task.support])
    groups = np.array([transcript.group or transcript.id for transcript in task.support])
    for label in task.labels:
        if (count := len(set(groups[labels == label]))) < INNER_FOLDS:
            raise StudyError(
                f"Choosing on the support set takes {INNER_FOLDS} folds, but it has only {count} different people "
                f"labelled {label}. Add transcripts, or remove the methods that choose: bert-*, and layer: auto."
            )
    folds = StratifiedGroupKFold(INNER_FOLDS, shuffle=True, random_state=seed).split(labels, labels, groups)
    return [
        replace(task, support=[task.support[i] for i in kept], queries=[task.support[i] for i in held])
        for kept, held in folds
    ]
