"""A majority vote over prompts with independently drawn, or differently ordered, demos."""

from collections.abc import Sequence
from statistics import median

from da4icl.hashing import uniform
from da4icl.method_settings import Ensemble
from da4icl.methods.decision import says_positive
from da4icl.methods.in_context import Questions
from da4icl.methods.scoring import ask, seeds_of
from da4icl.methods.task import NEGATIVE, NO_ANSWER, POSITIVE, Prepared, Score, Scored, Task


def vote(members: Sequence[Score], temperature: float, text: str) -> Score:
    """The margin is the share of positive votes minus 0.5. A member with an unreadable answer has no vote."""
    first = members[0]
    answers = [
        int(says_positive(member.margin, temperature, first.seed, text, f"vote {number}"))
        if member.answer is None
        else member.answer
        for number, member in enumerate(members)
    ]
    votes = [answer for answer in answers if answer != NO_ANSWER]
    margin = sum(votes) / len(votes) - 0.5 if votes else 0.0
    positive = margin > 0 if margin else uniform(first.seed, "tie", text) < 0.5
    answer = NO_ANSWER if not votes else POSITIVE if positive else NEGATIVE
    return Score(first.corpus, first.id, first.seed, margin, answer, median(member.label_mass for member in members))


def score(task: Task, method: Ensemble, prepared: Prepared) -> Scored:
    questions, size = Questions(task, method, prepared), method.members
    asked = [
        questions.question(query, seed, member)
        for query in task.queries
        for seed in seeds_of(method)
        for member in range(size)
    ]
    scores = ask(task.model, asked, method)
    firsts = range(0, len(scores), size)
    return Scored([vote(scores[n : n + size], method.temperature, asked[n].query.text) for n in firsts])
