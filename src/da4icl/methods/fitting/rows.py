"""From a corpus's rows to what methods see of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from da4icl.corpus.measurements import measurements
from da4icl.delivery import Delivery
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript
from da4icl.settings import Label


def as_transcript(row: Mapping[str, Any], quantity: str | None, labelled: bool = True) -> Transcript:
    """A row as a method sees it. Unless `labelled` it lacks what is predicted; where that is a number, its label."""
    covariates = measurements(row)
    value = covariates.pop(quantity, None) if quantity else None
    delivery = Delivery.from_json(row.get("delivery"))
    transcript = Transcript(row["corpus"], row["id"], row["text"], covariates=covariates, delivery=delivery)
    if not labelled:
        return transcript
    if quantity:
        return replace(transcript, group=row["group"], value=value if isinstance(value, float) else None)
    return replace(transcript, group=row["group"], label=row["label"])


def study_task(
    labels: Sequence[Label], quantity: str | None, support: Sequence[Transcript], queries: Sequence[Transcript]
) -> Task:
    """A task with a study's target, and no model yet."""
    if quantity:
        return Task((), support, queries, spellings=[], quantity=quantity)
    names = tuple(label.name for label in labels)
    return Task(names, support, queries, spellings=[sorted(label.spellings) for label in labels])
