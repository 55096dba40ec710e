"""Plain in-context learning, and the base of every method that asks the frozen model for a label."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from da4icl.engine.passes import Floats, Pass
from da4icl.findings import Findings
from da4icl.methods.base import Method, Needs, OnModel
from da4icl.methods.demos import Index, Retrieval, retriever
from da4icl.methods.linear import logistic, state_weights
from da4icl.methods.preparing import prepare, with_embeddings
from da4icl.methods.questions import Question, arrow_states, ask, passes_for, question_about, state_pass
from da4icl.methods.task import ANY_SEED, Prepared, Score, Scored, Task, demos_for, inner_tasks
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import Order, Prompting
from da4icl.target import Target


def by_length(prompter: Prompter, transcripts: Iterable[Transcript]) -> list[Transcript]:
    """The transcripts in order of their tokens, the shortest first."""
    return sorted(transcripts, key=lambda transcript: prompter.length(transcript.text))


class InContext(OnModel, Prompting):
    """Shows the model labelled demos and then the query, and reads its margin for the labels."""

    retrieval: Retrieval = "random"
    """How demos are chosen: `dcr`, `semantic`, `random` or `my_file.py:function`."""

    def score(self, task: Task, prepared: Prepared) -> Scored:
        return Scored(self.answer(task, prepared, self.questions(task, prepared)))

    def questions(self, task: Task, prepared: Prepared) -> list[Question]:
        """A prompt for each query, seed, and member of an ensemble."""
        needs = self.needs
        seeds = task.seeds(self.seeds) if needs.seeds else [ANY_SEED]
        questions = []
        for query, seed, member in product(task.queries, seeds, range(getattr(self, "members", 1))):
            demos = demos_for(prepared.demos, query, seed, member) if needs.demos else ()
            questions.append(question_about(task, query, seed, demos, member))
        return questions

    def answer(self, task: Task, prepared: Prepared, questions: Sequence[Question]) -> list[Score]:
        """A score for each question, from the label logits or from the hidden states."""
        by_labels = ask(task.model, questions, self)
        if self.readout == "labels":
            return by_labels
        scores = []
        for score, by_layer in zip(by_labels, self.values_by_layer(task, prepared, questions), strict=True):
            layers = score.layers._replace(readout=by_layer) if score.layers else None
            scores.append(
                task.score_of(score, by_layer.mean(0), score.seed)._replace(prompt=score.prompt, layers=layers)
            )
        return scores

    def passes(self, task: Task, prepared: Prepared) -> Iterable[Pass]:
        """The passes that `score` will ask for. They run beforehand, and share prefixes with other methods' passes."""
        questions = self.questions(task, prepared)
        passes = passes_for(task.model, questions, self)
        if self.readout == "states":
            passes += [state_pass(task.model, question) for question in questions]
        return passes

    # `readout: states`

    @property
    def is_fitted(self) -> bool:
        return self.readout == "states" or type(self).fit is not InContext.fit

    def fit(self, task: Task, folder: Path) -> None:
        if self.readout == "labels":
            return
        for candidate in self.candidates:
            for seed, readout in fit_readouts(task, candidate, candidate.questions).items():
                readout.save(folder / candidate._readout_file(seed))

    def _readout_file(self, seed: int) -> str:
        return "readout.npz" if seed == ANY_SEED else f"readout-seed{seed}.npz"

    def values_by_layer(self, task: Task, prepared: Prepared, questions: Sequence[Question]) -> list[NDArray[Any]]:
        """For each question, what each layer's regression makes of it: (layers, values)."""
        files = {question.seed: prepared.fitted(self._readout_file(question.seed)) for question in questions}
        if all(file.exists() for file in files.values()):
            readouts = {seed: Readout.load(file) for seed, file in files.items()}
        else:  # a study with no corpus to evaluate fits only its folds, and leaves the whole support set to `predict`
            readouts = fit_readouts(task, self, self.questions)
        states = arrow_states(task.model, questions)
        return [
            readouts[question.seed].by_layer(of_query) for question, of_query in zip(questions, states, strict=True)
        ]

    # What it needs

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
        method = super().for_scoring().model_copy(update={"draw": demos.draw if demos else "query"})
        return method if self._samples_answers else method.model_copy(update={"temperature": 0.0})

    @property
    def _samples_answers(self) -> bool:
        """Whether sampling happens while scoring, and not afterwards from the margin."""
        return self.decode == "generate"

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        if not task.queries or prompter.misfit([], by_length(prompter, task.everyone)[-1]):
            return  # a transcript that is too long by itself is reported once, for all methods
        generates = self.decode == "generate"
        asks_support = self.needs.sub_demos or self.readout == "states" or held_out
        last = by_length(prompter, task.everyone if asks_support else task.queries)[-1]
        classes = [by_length(prompter, (t for t in task.support if t.label == label)) for label in task.labels]
        shortest = [demo for members in classes for demo in members[: self.n_pairs]]
        longest = [demo for members in classes for demo in members[::-1][: self.n_pairs]]
        if problem := prompter.misfit(shortest, last, generate=generates):
            findings.error(f"Even with the shortest demos: {problem}")
        elif problem := prompter.misfit(longest, last, generate=generates):
            findings.warn(f"If retrieval picks the longest demos, the run will stop after the index. {problem}")

    def description(self, target: Target) -> str:
        if not self.n_pairs:
            return "in-context learning with no examples"
        retrieval = "diverse and contrastive" if self.retrieval == "dcr" else self.retrieval
        examples = f"{self.n_pairs} examples of each class"
        return f"in-context learning with {examples}, by {retrieval} retrieval, in {self.order} order"


def answer_temperature(method: Method) -> float:
    """The temperature at which each seed draws the method's answer from a score that has none."""
    return method.temperature if isinstance(method, InContext) else 0.0


def fits_readout(method: Method) -> bool:
    """Whether a method reads its answer from the hidden states, with regressions that it fits in inner folds."""
    return isinstance(method, InContext) and method.readout == "states"


class Readout(NamedTuple):
    """Each block's regression, as it applies to states that are not standardised. Two classes have one value."""

    weights: NDArray[np.float64]  # (blocks, width, values)
    intercepts: NDArray[np.float64]  # (blocks, values)

    def by_layer(self, states: Floats) -> NDArray[np.float64]:
        """The log-odds, (blocks, values), that each block's regression gives one query's states, (blocks, width)."""
        return np.asarray(np.einsum("bw,bwv->bv", states, self.weights) + self.intercepts)

    def save(self, file: Path) -> None:
        np.savez(file, weights=self.weights, intercepts=self.intercepts)

    @classmethod
    def load(cls, file: Path) -> "Readout":
        with np.load(file) as arrays:
            return cls(**arrays)


def _fit_layers(task: Task, states: Floats) -> Readout:
    """The regressions on the support set's states, (transcripts, blocks, width)."""
    _, blocks, width = states.shape
    weights, intercepts = zip(
        *(state_weights(task, states[:, block], logistic) for block in range(blocks)), strict=True
    )
    return Readout(np.reshape(weights, (blocks, width, -1)), np.reshape(intercepts, (blocks, -1)))


def fit_readouts(
    task: Task, method: Method, questions_of: Callable[[Task, Prepared], Sequence[Question]]
) -> dict[int, Readout]:
    """A readout for each seed that the method's questions have, from the task's support set alone.

    Each support transcript is a query of its inner fold, which is a whole task with its own demos, sub-demos and μ. So
    no one's label has a part in their own hidden states.
    """
    states: dict[int, dict[str, Floats]] = defaultdict(dict)  # by seed and id
    for inner in inner_tasks(with_embeddings(replace(task, queries=[]), method.needs)):
        questions = questions_of(inner, prepare(inner, method, Prepared()))
        for question, of_query in zip(questions, arrow_states(inner.model, questions), strict=True):
            states[question.seed][question.query.id] = of_query
    return {
        seed: _fit_layers(task, np.array([by_id[transcript.id] for transcript in task.support]))
        for seed, by_id in states.items()
    }
