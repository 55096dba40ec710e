"""How much each demo, and each of the query's sentences, moves a method's answer: by leaving it out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from da4icl.errors import StudyError
from da4icl.methods.abilities import AsksModel, Omissions, Part
from da4icl.methods.base import Method
from da4icl.methods.fitting.fitted import Fitted, final_scores
from da4icl.methods.fitting.steps import embedded_for
from da4icl.methods.task import ANY_SEED, Chosen, Prepared, Task

# Up to an end mark. A decimal point is none, nor are the three dots that stand for a pause.
SENTENCE = re.compile(r"\S.*?(?:(?<=[^\s.])(?!\.\.)[.!?]+[\"”»)]*(?=\s|$)| [.!?](?=\s|$)|[。！？]+|$)\s*", re.DOTALL)


class SentenceInfluence(TypedDict):
    """How far a query's score moves without one of its sentences."""

    sentence: str
    influence: float


class DemoInfluence(TypedDict):
    """How far a query's score moves without one of its demos."""

    id: str
    label: str | None
    influence: float


class Influences(TypedDict):
    """What `explain --influence` adds to an explanation."""

    sentence_influence: list[SentenceInfluence]
    demo_influence: list[DemoInfluence]


def with_other_texts(method: Method, task: Task, prepared: Prepared, seed: int, texts: Sequence[str]) -> Omissions:
    """Any method's scores for the task's one query with each of these texts. Whatever demos it had, it keeps."""
    (query,) = task.queries
    variants = [replace(query, id=str(n), text=text, embedding=None, states=None) for n, text in enumerate(texts)]
    main: Chosen = {}
    for slot, demos in prepared.main.items():
        if (slot.corpus, slot.id) == (query.corpus, query.id):
            main |= {slot._replace(id=variant.id): demos for variant in variants}
    scores = method.score(embedded_for(replace(task, queries=variants), method), replace(prepared, main=main)).scores
    return Omissions([score for score in scores if score.is_for(seed)], {})


def _omissions(part: Fitted, seed: int, texts: Sequence[str]) -> Omissions:
    seed = seed if part.method.needs.seeds else ANY_SEED
    if isinstance(part.method, AsksModel):
        return part.method.leave_one_out(part.task, part.prepared, seed, texts)
    return with_other_texts(part.method, part.task, part.prepared, seed, texts)


def influence(method: Method, parts: Sequence[Fitted], seed: int, predicted: str | float) -> Influences:
    """For each sentence and demo of the parts' one query: the predicted class's lead without it, less that with it.

    So what speaks for the answer is negative.
    """
    if any(part.method.needs.predictions_file for part in parts):
        raise StudyError(f"{method.name} rests on imported predictions, so nothing can be left out of it.")
    task = parts[0].task
    text = task.queries[0].text
    sentences = list(SENTENCE.finditer(text))
    shortened = [(text[: sentence.start()] + text[sentence.end() :]).strip() for sentence in sentences]
    omissions = [_omissions(part, seed, [text, *shortened]) for part in parts]
    demos = list(dict.fromkeys(id_ for omitted in omissions for id_ in omitted.demos))

    def as_part(omitted: Omissions, part: Fitted) -> Part:
        # A part that did not show a demo scores the same without it.
        scores = [*omitted.texts, *(omitted.demos.get(id_, omitted.texts[0]) for id_ in demos)]
        numbered = [score._replace(id=str(number)) for number, score in enumerate(scores)]
        return Part(numbered, [score for score in part.held_out if score.is_for(seed)])

    scores = final_scores(replace(task, queries=[]), method, list(map(as_part, omissions, parts))).scores
    whole, *leads = (task.target.lead(score, predicted) for score in scores)
    changes = iter(lead - whole for lead in leads)
    return {
        "sentence_influence": [{"sentence": match[0].strip(), "influence": next(changes)} for match in sentences],
        "demo_influence": [{"id": id_, "label": task.by_id[id_].label, "influence": next(changes)} for id_ in demos],
    }
