"""From finished prompts to margins and answers."""

import math
import re
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from da4icl.corpus.words import spaced
from da4icl.engine.passes import Edit, Floats, Generation, LabelLogits, Pass, TokenLogits, Tokens
from da4icl.errors import StudyError
from da4icl.hashing import uniform
from da4icl.methods.task import NO_ANSWER, FrozenModel, Score
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import Prompting
from da4icl.target import Classes

TOP_K = 50


class Question(NamedTuple):
    query: Transcript
    seed: int
    tokens: Tokens
    edits: tuple[Edit, ...] = ()
    member: int = 0
    zero_shot: bool = False


def label_passes(model: FrozenModel, question: Question) -> list[Pass]:
    """One for each place where label texts part. All but their last few tokens are shared."""
    alone = question.zero_shot and model.half_precision  # the very pass that gives φ
    return [
        Pass(
            np.append(question.tokens, fed).astype(np.int32),
            (LabelLogits(*tokens) if len(tokens) == 2 else TokenLogits(tokens),),
            question.edits,
            alone,
        )
        for fed, tokens, _ in model.prompter.partings
    ]


def margin_pass(model: FrozenModel, question: Question) -> Pass:
    """The first of those, which gives the label mass; with two classes, the only one."""
    return label_passes(model, question)[0]


def class_scores(model: FrozenModel, read: Sequence[Sequence[Floats]]) -> list[list[float]]:
    """For each question, from what its `label_passes` gave."""
    size, logits = len(model.prompter.partings), [value[:-1].tolist() for (value,) in read]
    return [model.prompter.class_scores(logits[first : first + size]) for first in range(0, len(logits), size)]


def _generation_pass(model: FrozenModel, question: Question, temperature: float) -> Pass:
    prompter = model.prompter
    if len(question.tokens) + prompter.answer_room > (prompter.card.context or math.inf):
        raise StudyError(
            f"The prompt for {question.query.corpus}/{question.query.id} leaves no room for an answer in the model's "
            "context. Set or lower max_transcript_tokens, or use decode: margin."
        )
    purpose = f"generate {question.member}"
    draws = tuple(uniform(question.seed, purpose, question.query.text, str(n)) for n in range(prompter.answer_room))
    # Sampling stops at a whole label, unless it could still grow into another one.
    nested = any(a.casefold().startswith(b.casefold()) for a, b in permutations(prompter.labels.values(), 2))
    answers = () if nested else tuple(prompter.label_tokens.values())
    read = Generation(draws, temperature, TOP_K, tuple(prompter.card.end_tokens), answers)
    return Pass(question.tokens, (read,), question.edits)


def read_answer(text: str, *labels: str) -> int:
    """The label whose whole text comes first, in any case; of two that start together, the longer."""
    said = spaced(text.replace("’", "'"))
    found = [
        (match.start(), -len(label), answer)
        for answer, label in enumerate(reversed(labels))
        if (match := re.search(rf"(?<!\w){re.escape(spaced(label).strip())}(?!\w)", said, re.IGNORECASE))
    ]
    return min(found)[2] if found else NO_ANSWER


def passes_for(model: FrozenModel, questions: Sequence[Question], method: Prompting) -> list[Pass]:
    passes = [run for question in questions for run in label_passes(model, question)]
    if method.decode == "generate":
        passes += [_generation_pass(model, question, method.temperature) for question in questions]
    return passes


def ask(model: FrozenModel, questions: Sequence[Question], method: Prompting) -> list[Score]:
    passes = passes_for(model, questions, method)
    read, size = model.engine.run(passes), len(model.prompter.partings)
    labels = [text.replace("’", "'") for text in model.prompter.labels.values()]
    target, scores = Classes(labels), []
    for number, own in enumerate(class_scores(model, read[: size * len(questions)])):
        (query, seed, *_), (margin, _, values), answer = questions[number], target.verdict(own), None
        if method.decode == "generate":
            (sampled,) = read[size * len(questions) + number]
            answer = read_answer(model.prompter.decode(sampled.astype(int).tolist()), *labels)
        mass, prompt = float(read[size * number][0][-1]), passes[size * number].key.hex()
        scores.append(Score(query.corpus, query.id, seed, margin, answer, mass, prompt, values=values))
    return scores
