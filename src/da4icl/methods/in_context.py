"""Plain in-context learning, and the base of every method that asks the frozen model for a label.

A method's `questions` are its prompts, and `answer` runs them. The functions after the class serve `readout: states`,
which is not in the paper.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from da4icl.engine.passes import Floats, Pass
from da4icl.findings import Findings
from da4icl.hashing import digest
from da4icl.methods.base import Method, Needs, OnModel
from da4icl.methods.demos import Index, Retrieval, retriever
from da4icl.methods.linear import logistic, state_weights
from da4icl.methods.preparing import prepare, with_embeddings
from da4icl.methods.questions import Question, arrow_states, ask, passes_for, question_about, state_pass
from da4icl.methods.task import ANY_SEED, Arrays, Prepared, Score, Scored, Task, demos_for, inner_tasks, read_arrays
from da4icl.prompt import Prompter
from da4icl.settings.defaults import Anchoring, Order, Prompting
from da4icl.target import Target
from da4icl.user_code import is_reference


class InContext(OnModel, Prompting):
    """Plain in-context learning: the model reads labelled demos and then the query, and its margin is the score.

    A subclass has all of its settings, and writes `score`.

    >>> from da4icl.methods import InContext, Scored
    >>> class Cautious(InContext):
    ...     def score(self, task, prepared):
    ...         scores = super().score(task, prepared).scores
    ...         return Scored([score._replace(margin=score.margin - 1, answer=None) for score in scores])
    """

    retrieval: Retrieval = "random"
    """How demos are chosen: `dcr`, `semantic`, `prototype`, `random` or `my_file.py:function`."""

    def score(self, task: Task, prepared: Prepared) -> Scored:
        return Scored(self.answer(task, prepared, self.questions(task, prepared)))

    def questions(self, task: Task, prepared: Prepared) -> list[Question]:
        """Eq. 13: for each query and seed, the prompt that shows its demos and then the query."""
        needs = self.needs
        questions = []
        for query, seed in product(task.queries, task.seeds(self.seeds) if needs.seeds else [ANY_SEED]):
            demos = demos_for(prepared.demos, query, seed) if needs.demos else ()
            questions.append(question_about(task, query, seed, demos))
        return questions

    def answer(self, task: Task, prepared: Prepared, questions: Sequence[Question]) -> list[Score]:
        """A score for each question, from the label logits or from the hidden states."""
        if self.readout == "states":
            return _scores_from_states(task, self, questions, self.values_by_layer(task, prepared, questions))
        return ask(task.model, questions, self)

    def passes(self, task: Task, prepared: Prepared) -> Iterable[Pass]:
        """The passes that `score` will ask for. They run beforehand, and share prefixes with other methods' passes."""
        questions = self.questions(task, prepared)
        passes = passes_for(task.model, questions, self)
        if self.readout == "states":
            passes += [state_pass(task.model, question) for question in questions]
        return passes

    @property
    def needs(self) -> Needs:
        demos = self._demo_index()
        is_seeded = self.decode == "generate" or bool(demos and demos.seeds)
        return replace(super().needs, demos=demos, seeds=is_seeded, gpu=True, inner_folds=self.readout == "states")

    @property
    def n_pairs(self) -> int:
        """The demos of each class in a prompt."""
        return retriever(self.retrieval).pairs or self.pairs

    def _demo_index(self) -> Index | None:
        """How each query's demos are chosen, if it has any."""
        return self._index("main", self.retrieval, self.order) if self.n_pairs else None

    def _index(self, role: Literal["main", "sub"], retrieval: str, order: Order, **more: Any) -> Index:
        """A choice of demos, without the settings that cannot change it, so that methods can share it."""
        how = retriever(retrieval)
        is_drawn = how.is_drawn or order == "shuffled" or more.get("pseudo_query")
        index = Index(
            role=role,
            retrieval=retrieval,
            pairs=how.pairs or self.pairs,
            order="listed" if order == "far_first" and retrieval != "dcr" else order,
            seeds=self.seeds if is_drawn else None,
            **more,
        )
        return index.model_copy(update={"draw": self.draw}) if role == "main" and index.is_random else index

    def for_scoring(self) -> Self:
        demos = self.needs.demos
        # An answer is drawn from the margin after scoring, and a generated one during it.
        temperature = self.temperature if self.decode == "generate" else 0.0
        draw = demos.draw if demos else "query"
        return super().for_scoring().model_copy(update={"draw": draw, "temperature": temperature})

    def description(self, target: Target) -> str:
        if not (index := self.needs.demos) or not self.n_pairs:
            return "in-context learning with no examples"
        if is_reference(self.retrieval):  # which need not heed `pairs`, or the classes
            examples = f"examples that our own function {self.retrieval} chose"
        else:
            retrieval = "diverse and contrastive" if self.retrieval == "dcr" else self.retrieval
            examples = f"{self.n_pairs} example{'s' * (self.n_pairs > 1)} of each class, by {retrieval} retrieval"
        return f"in-context learning with {examples}, in {index.order.replace('_', '-')} order"

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        if not task.queries or prompter.too_long([], prompter.by_length(task.everyone)[-1]):
            return  # a transcript that is too long by itself is reported once, for all methods
        generates = self.decode == "generate"
        asks_support = self.needs.sub_demos or self.readout == "states" or held_out
        last = prompter.by_length(task.everyone if asks_support else task.queries)[-1]
        classes = [prompter.by_length(t for t in task.support if t.label == label) for label in task.labels]
        shortest = [demo for members in classes for demo in members[: self.n_pairs]]
        longest = [demo for members in classes for demo in members[::-1][: self.n_pairs]]
        if problem := prompter.too_long(shortest, last, generate=generates):
            findings.error(f"Even with the shortest demos: {problem}")
        elif problem := prompter.too_long(longest, last, generate=generates):
            findings.warn(f"If retrieval picks the longest demos, the run will stop after the index. {problem}")

    # `readout: states`

    @property
    def is_fitted(self) -> bool:
        return self.readout == "states" or type(self).fit is not InContext.fit

    def fit(self, task: Task, folder: Path) -> None:
        for candidate in self.candidates if self.readout == "states" else ():
            for seed, readout in _fit_readouts(task, candidate).items():
                np.savez(folder / _readout_file(candidate, seed), allow_pickle=False, **readout)

    def values_by_layer(self, task: Task, prepared: Prepared, questions: Sequence[Question]) -> list[NDArray[Any]]:
        """For each question, the log-odds that each layer's regression gives it: (layers, values)."""
        readouts = _readouts(task, self, prepared, {question.seed for question in questions})
        values = []
        for question, states in zip(questions, arrow_states(task.model, questions), strict=True):
            readout = readouts[question.seed]
            values.append(np.einsum("lw,lwv->lv", states, readout["weights"]) + readout["intercepts"])
        return values


def answer_temperature(method: Method) -> float:
    """The temperature at which each seed draws the method's answer from a score that has none."""
    return method.temperature if isinstance(method, InContext) else 0.0


def fits_readout(method: Method) -> bool:
    """Whether a method reads its answer from the hidden states, with regressions that it fits in inner folds."""
    return isinstance(method, InContext) and method.readout == "states"


def _fit_readout(task: Task, states: Floats) -> Arrays:
    """A regression for each layer of the support set's hidden states, (transcripts, layers, width).

    Its `weights` are (layers, width, values) and its `intercepts` (layers, values). Two classes have one value.
    """
    _, layers, width = states.shape
    fits = [state_weights(task, states[:, layer], logistic) for layer in range(layers)]
    weights, intercepts = zip(*fits, strict=True)
    return {"weights": np.reshape(weights, (layers, width, -1)), "intercepts": np.reshape(intercepts, (layers, -1))}


def _fit_readouts(task: Task, method: InContext) -> dict[int, Arrays]:
    """A readout for each seed that the method's questions have, from the task's support set alone.

    Each support transcript is a query of its inner fold, which is a whole task with its own demos, sub-demos and μ. So
    no one's label has a part in their own hidden states.
    """
    states: dict[int, dict[str, Floats]] = defaultdict(dict)  # by seed and id
    for inner in inner_tasks(with_embeddings(replace(task, queries=[]), method.needs)):
        questions = method.questions(inner, prepare(inner, method, Prepared()))
        for question, of_query in zip(questions, arrow_states(inner.model, questions), strict=True):
            states[question.seed][question.query.id] = of_query
    return {
        seed: _fit_readout(task, np.array([by_id[transcript.id] for transcript in task.support]))
        for seed, by_id in states.items()
    }


def _readout_file(method: InContext, seed: int) -> str:
    name = "readout.npz" if seed == ANY_SEED else f"readout-seed{seed}.npz"
    if isinstance(method, Anchoring):  # each candidate for γ has hidden states of its own
        return f"gamma-{digest(np.ravel(method.gamma).tolist())[:12]}-{name}"
    return name


def _readouts(task: Task, method: InContext, prepared: Prepared, seeds: Iterable[int]) -> dict[int, Arrays]:
    """The readouts of these seeds, as `fit` saved them."""
    files = {seed: prepared.fitted(_readout_file(method, seed)) for seed in seeds}
    if not all(file.exists() for file in files.values()):
        # A study with no corpus to evaluate fits only its folds, and leaves the whole support set to `predict`.
        return _fit_readouts(task, method)
    return {seed: read_arrays(file) for seed, file in files.items()}


def _scores_from_states(
    task: Task, method: InContext, questions: Sequence[Question], values: Sequence[NDArray[Any]]
) -> list[Score]:
    """The scores from the mean of the layers' log-odds, with the prompt and the lens that the label logits had."""
    scores = []
    for by_labels, by_layer in zip(ask(task.model, questions, method), values, strict=True):
        layers = by_labels.layers._replace(readout=by_layer) if by_labels.layers else None
        score = task.score_of(by_labels, by_layer.mean(0), by_labels.seed)
        scores.append(score._replace(prompt=by_labels.prompt, layers=layers))
    return scores
