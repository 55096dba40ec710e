"""Asks the frozen model for a label: from finished prompts to passes, and from what those read to scores."""

import math
import re
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from da4icl.corpus.words import spaced
from da4icl.engine.passes import (
    AttentionShare,
    BlockStates,
    Edit,
    EditEffects,
    Floats,
    Generation,
    LabelLogits,
    LensLogits,
    Pass,
    Read,
    TokenLogits,
    Tokens,
)
from da4icl.errors import StudyError
from da4icl.hashing import uniform
from da4icl.methods.task import FrozenModel, Layers, Score, Task
from da4icl.retrieval import Demo, Transcript
from da4icl.settings.defaults import Prompting
from da4icl.target import NO_ANSWER, Classes

TOP_K = 50


class Question(NamedTuple):
    """One prompt about one query."""

    query: Transcript
    seed: int
    tokens: Tokens
    demos: Sequence[Demo] = ()
    anchors: Sequence[int] = ()  # the place of each demo's arrow among the tokens
    edits: tuple[Edit, ...] = ()
    member: int = 0  # of an ensemble
    zero_shot: bool = False


def question_about(task: Task, query: Transcript, seed: int, demos: Sequence[Demo] = (), member: int = 0) -> Question:
    """The prompt that shows these demos and then the query."""
    prompt = task.model.prompter.build(task.transcripts(demos), query)
    return Question(query, seed, prompt.tokens, demos, prompt.anchors, member=member, zero_shot=not demos)


def _runs_alone(model: FrozenModel, question: Question) -> bool:
    return question.zero_shot and model.half_precision  # the very pass that gives φ


def label_passes(model: FrozenModel, question: Question) -> list[Pass]:
    """A pass for each place where the label texts part. All but their last few tokens are shared."""
    passes: list[Pass] = []
    for parting in model.prompter.partings:
        tokens = np.append(question.tokens, parting.fed).astype(np.int32)
        reads: list[Read] = [LabelLogits(*parting.tokens) if len(parting.tokens) == 2 else TokenLogits(parting.tokens)]
        if model.reads_layers:
            reads.append(LensLogits(tuple(parting.tokens)))
            if question.edits:
                reads.append(EditEffects())
            if question.anchors and not passes:
                reads.append(AttentionShare(tuple(question.anchors)))
        passes.append(Pass(tokens, tuple(reads), question.edits, _runs_alone(model, question)))
    return passes


def state_pass(model: FrozenModel, question: Question) -> Pass:
    """The pass that reads h(ℓ) at the query's arrow. It is the first label pass, less any tokens that labels share."""
    read = BlockStates(tuple(range(model.prompter.info.layers)))
    return Pass(question.tokens, (read,), question.edits, _runs_alone(model, question))


def arrow_states(model: FrozenModel, questions: Sequence[Question]) -> list[Floats]:
    """Each question's h(ℓ) at the query's arrow, (layers, width). Its label logits are left in the cache."""
    passes = [state_pass(model, question) for question in questions]
    passes += [run for question in questions for run in label_passes(model, question)]
    readings = model.engine.run(passes)[: len(questions)]
    return [states.reshape(model.prompter.info.layers, -1) for (states,) in readings]


def margin_pass(model: FrozenModel, question: Question) -> Pass:
    """The first of a question's label passes, which gives the label mass. With two classes it is the only one."""
    return label_passes(model, question)[0]


def class_scores(model: FrozenModel, readings: Sequence[Sequence[Floats]]) -> list[list[float]]:
    """Each question's score for each class, from what its `label_passes` read."""
    size = len(model.prompter.partings)
    logits = [reading[:-1].tolist() for reading, *_ in readings]  # the last number is the label mass
    return [model.prompter.class_scores(logits[first : first + size]) for first in range(0, len(logits), size)]


def _layers(model: FrozenModel, target: Classes, first_pass: Pass, readings: Sequence[Sequence[Floats]]) -> Layers:
    """What one question's `label_passes` read at each layer."""
    layers = model.prompter.info.layers
    by_pass = [lens.reshape(layers, -1).tolist() for _, lens, *_ in readings]
    verdicts = [target.verdict(model.prompter.class_scores(logits)) for logits in zip(*by_pass, strict=True)]
    by_kind = {type(read): value for read, value in zip(first_pass.reads, readings[0], strict=True) if len(value)}
    return Layers(
        lens=np.array(list(map(target.compact, verdicts))),
        effects=by_kind[EditEffects].reshape(-1, layers, 2).mean(0, np.float64) if EditEffects in by_kind else None,
        attention=by_kind[AttentionShare].astype(np.float64) if AttentionShare in by_kind else None,
    )


def generation_pass(model: FrozenModel, question: Question, temperature: float) -> Pass:
    """The pass that samples an answer to a question."""
    prompter = model.prompter
    if len(question.tokens) + prompter.answer_room > (prompter.info.context or math.inf):
        raise StudyError(
            f"The prompt for {question.query.corpus}/{question.query.id} leaves no room for an answer in the model's "
            "context. Set or lower max_transcript_tokens, or use decode: margin."
        )
    purpose = f"generate {question.member}"
    draws = tuple(uniform(question.seed, purpose, question.query.text, str(n)) for n in range(prompter.answer_room))
    # Sampling stops at a whole label, unless it could still grow into another one.
    are_nested = any(a.casefold().startswith(b.casefold()) for a, b in permutations(prompter.labels.values(), 2))
    answers = () if are_nested else tuple(prompter.label_tokens.values())
    read = Generation(draws, temperature, TOP_K, tuple(prompter.info.end_tokens), answers)
    return Pass(question.tokens, (read,), question.edits)


def read_answer(text: str, *labels: str) -> int:
    """The answer for the label whose whole text comes first, in any case; of two that start together, the longer."""
    text = spaced(text.replace("’", "'"))
    mentions = []
    for label, answer in zip(labels, Classes(labels).answers, strict=True):
        if match := re.search(rf"(?<!\w){re.escape(spaced(label).strip())}(?!\w)", text, re.IGNORECASE):
            mentions.append((match.start(), -len(label), answer))
    *_, answer = min(mentions, default=(NO_ANSWER,))
    return answer


def passes_for(model: FrozenModel, questions: Sequence[Question], method: Prompting) -> list[Pass]:
    """Every question's label passes, and then under `decode: generate` a pass for each that samples its answer."""
    passes = [run for question in questions for run in label_passes(model, question)]
    if method.decode == "generate":
        passes += [generation_pass(model, question, method.temperature) for question in questions]
    return passes


def ask(model: FrozenModel, questions: Sequence[Question], method: Prompting) -> list[Score]:
    """A score for each question."""
    passes = passes_for(model, questions, method)
    readings = model.engine.run(passes)
    size = len(model.prompter.partings)
    logits, generations = readings[: size * len(questions)], readings[size * len(questions) :]
    texts = [text.replace("’", "'") for text in model.prompter.labels.values()]
    target = Classes(texts)
    scores = []
    for number, (question, values) in enumerate(zip(questions, class_scores(model, logits), strict=True)):
        answer = generated = None
        if generations:
            (sampled,) = generations[number]
            generated = model.prompter.decode(sampled.astype(int).tolist())
            answer = read_answer(generated, *texts)
        first_pass = passes[size * number]
        of_question = logits[size * number : size * (number + 1)]
        first_reading, *_ = of_question[0]
        verdict = target.verdict(values)._replace(answer=answer)
        scores.append(
            Score(
                question.query.corpus,
                question.query.id,
                question.seed,
                **verdict._asdict(),
                label_mass=float(first_reading[-1]),
                prompt=first_pass.key.hex(),
                layers=_layers(model, target, first_pass, of_question) if model.reads_layers else None,
                generated=generated,
            )
        )
    return scores
