"""Stratified folds in which a participant's visits and near-copies stay together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from da4icl.errors import StudyError
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript
from da4icl.settings import INNER_FOLDS
from da4icl.target import Classes, Quantity


def _person(transcript: Transcript) -> str:
    return transcript.group or transcript.id


def _people_by_class(transcripts: Sequence[Transcript], labels: Sequence[str]) -> dict[str, int]:
    """How many people each class has. With no labels, all are in one class without a name."""
    if not labels:
        return {"": len(set(map(_person, transcripts)))}
    return {label: len({_person(t) for t in transcripts if t.label == label}) for label in labels}


@lru_cache(maxsize=256)  # every method of a job asks for the same inner folds
def _stratified_folds(strata: tuple[object, ...], people: tuple[str, ...], folds: int, seed: int) -> tuple[int, ...]:
    from sklearn.model_selection import StratifiedGroupKFold

    numbers = np.empty(len(people), int)
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
    for number, (_, held_out) in enumerate(splitter.split(numbers, np.array(strata), np.array(people))):
        numbers[held_out] = number
    return tuple(numbers.tolist())


def fold_numbers(transcripts: Sequence[Transcript], labels: Sequence[str], folds: int, seed: int = 0) -> list[int]:
    """The fold of each of these labelled transcripts. With no labels, they are stratified by their values."""
    for label, count in _people_by_class(transcripts, labels).items():
        if count < folds and label:
            raise StudyError(
                f"{folds} folds need {folds} different people labelled {label}, and there are only {count}; "
                "near-copies count as one person."
            )
        if count < folds:
            raise StudyError(f"{folds} folds need {folds} different people with a value, and there are only {count}.")
    strata = (Classes(labels) if labels else Quantity("value")).strata(transcripts, folds)
    return list(_stratified_folds(tuple(strata.tolist()), tuple(map(_person, transcripts)), folds, seed))


def holding_out(task: Task, numbers: Sequence[int], fold: int) -> Task:
    """The task whose queries are one fold of the support set, and whose support set is the rest."""
    placed = list(zip(task.support, numbers, strict=True))
    support = [transcript for transcript, number in placed if number != fold]
    queries = [transcript for transcript, number in placed if number == fold]
    return replace(task, support=support, queries=queries)


def inner_tasks(task: Task, seed: int = 0, folds: int = INNER_FOLDS) -> list[Task]:
    """The tasks for whatever is chosen or calibrated on the support set."""
    numbers = fold_numbers(task.support, task.labels, folds, seed)
    return [holding_out(task, numbers, fold) for fold in range(folds)]


def affordable_inner_tasks(task: Task) -> list[Task]:
    """The inner tasks: fewer where there are too few people for five, and none where there are too few for two."""
    folds = min(INNER_FOLDS, *_people_by_class(task.support, task.labels).values())
    if folds < 2:
        return []
    return [inner for inner in inner_tasks(task, folds=folds) if inner.queries]
