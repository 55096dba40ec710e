"""A majority vote over prompts with independently drawn, or differently ordered, demos."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from statistics import median
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from da4icl.hashing import uniform
from da4icl.methods.base import Method, Needs
from da4icl.methods.demos import Index, retriever
from da4icl.methods.in_context import InContext, fits_readout
from da4icl.methods.questions import Question, ask, question_about
from da4icl.methods.task import Layers, Prepared, Score, Scored, Task, demos_for
from da4icl.settings.defaults import Order
from da4icl.settings.types import MOST, Positive
from da4icl.target import NO_ANSWER, Classes, Target


def _mean_layers(members: Sequence[Score]) -> Layers | None:
    of_members = [member.layers for member in members if member.layers]
    if not of_members:
        return None
    shares = [layers.attention for layers in of_members if layers.attention is not None]
    attention = np.mean(shares, 0) if len(shares) == len(members) else None
    return Layers(np.mean([layers.lens for layers in of_members], 0), attention=attention)


def vote(target: Classes, members: Sequence[Score], temperature: float, text: str) -> Score:
    """One query's score from its members', by each class's share of the votes. An unreadable answer is no vote."""
    first = members[0]
    answers = [
        target.answer_for_seed(member, temperature, first.seed, text, f"vote {number}")
        for number, member in enumerate(members)
    ]
    votes = [answer for answer in answers if answer != NO_ANSWER]
    shares = [votes.count(answer) / max(len(votes), 1) for answer in target.answers]
    leading = [answer for answer, share in zip(target.answers, shares, strict=True) if share == max(shares)]
    winner = leading[int(uniform(first.seed, "tie", text) * len(leading))] if votes else NO_ANSWER
    verdict = target.of_votes(shares)._replace(answer=winner)
    mass = median(member.label_mass for member in members)
    generated = None if first.generated is None else " | ".join(str(member.generated) for member in members)
    layers = _mean_layers(members)
    return Score(*first.query, first.seed, **verdict._asdict(), label_mass=mass, layers=layers, generated=generated)


class Ensemble(InContext):
    """A vote of several prompts, with different random demos or with the same demos in different orders.

    Its margin is the share of positive votes minus 0.5, and a tie is broken at random.
    """

    members: Annotated[Positive, Field(le=MOST)] = 5
    """The prompts that vote."""

    def questions(self, task: Task, prepared: Prepared) -> list[Question]:
        """A prompt for each query, seed and member."""
        questions = []
        for query, seed, member in product(task.queries, task.seeds(self.seeds), range(self.members)):
            demos = demos_for(prepared.demos, query, seed, member) if self.n_pairs else ()
            questions.append(question_about(task, query, seed, demos, member))
        return questions

    def score(self, task: Task, prepared: Prepared) -> Scored:
        questions = self.questions(task, prepared)
        scores = ask(task.model, questions, self)
        target = Classes(task.labels)
        return Scored(
            [
                vote(target, scores[first : first + self.members], self.temperature, questions[first].query.text)
                for first in range(0, len(questions), self.members)
            ]
        )

    def _demo_index(self) -> Index | None:
        # Retrieval without chance would give every member the same prompt.
        order: Order = self.order if retriever(self.retrieval).is_drawn else "shuffled"
        return self._index("main", self.retrieval, order, members=self.members) if self.n_pairs else None

    @property
    def needs(self) -> Needs:
        return replace(super().needs, seeds=True)

    def for_scoring(self) -> Self:
        # The members' answers are drawn while it scores.
        return super().for_scoring().model_copy(update={"temperature": self.temperature})

    def description(self, target: Target) -> str:
        return f"a vote of {self.members} prompts of {super().description(target)}"


def margin_is_logit(method: Method) -> bool:
    """Whether a method's margin is a difference of the labels' logits, which half precision moves."""
    return isinstance(method, InContext) and not isinstance(method, Ensemble) and not fits_readout(method)
