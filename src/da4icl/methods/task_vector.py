"""The test-centric baselines (Eq. 16 to 19): one vector, put into the zero-shot query's arrow at one layer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from da4icl.engine.passes import BlockStates, Change, Edit, Pass
from da4icl.findings import Findings
from da4icl.methods.base import Needs, check_layer, layer_number
from da4icl.methods.demos import Index, choose_demos
from da4icl.methods.in_context import InContext
from da4icl.methods.questions import Question, ask, passes_for, question_about
from da4icl.methods.task import Chosen, Prepared, Score, Scored, Task, demos_for, favoured_answers, inner_tasks
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import Layer
from da4icl.settings.types import Number
from da4icl.target import Classes, Target

STRENGTHS = {"tv-add": 0.5, "tv-replace": 1.0}


class _Extraction(NamedTuple):
    """The pass that gives one query's vector for one seed."""

    query: Transcript
    seed: int
    run: Pass


class TaskVector(InContext):
    """The paper's task vector baselines (Eq. 16 to 19).

    One vector is read after the demos and a random training transcript, the pseudo-query. It is mixed into the hidden
    state at the arrow of the query's zero-shot prompt. `tv-replace` at the last layer overwrites the only hidden state
    that the margin reads, so the query affects it only through the choice of demos.
    """

    strength: Annotated[Number, Field(ge=0, le=1)] = 0.5
    """The vector's share of the query's hidden state."""
    layer: Layer = "last"
    """The layer that is edited: `last`, its number, or `auto` for the best balanced accuracy in the training set."""

    def vector_question(self, task: Task, main: Chosen, query: Transcript, seed: int) -> Question:
        """The prompt that gives a query's vector: its demos, and then the pseudo-query."""
        *demos, pseudo_query = demos_for(main, query, seed)
        return question_about(task, task.by_id[pseudo_query.id], seed, demos)

    def _extractions(self, task: Task, main: Chosen, layers: Sequence[int]) -> list[_Extraction]:
        extractions = []
        for query, seed in product(task.queries, task.seeds(self.seeds)):
            tokens = self.vector_question(task, main, query, seed).tokens
            extractions.append(_Extraction(query, seed, Pass(tokens, (BlockStates(tuple(layers)),))))
        return extractions

    def _edited_questions(self, task: Task, main: Chosen, layers: Sequence[int]) -> list[Question]:
        """A question for each query, seed and layer, in that order."""
        prompter = task.model.prompter
        extractions = self._extractions(task, main, layers)
        readings = task.model.engine.run([extraction.run for extraction in extractions])
        questions = []
        for (query, seed, _), (states,) in zip(extractions, readings, strict=True):
            tokens = prompter.build([], query).tokens
            for layer, vector in zip(layers, states.reshape(len(layers), 1, -1), strict=True):
                strength = tuple(self.strength if other == layer else 0.0 for other in range(prompter.info.layers))
                edit = Edit(len(tokens) - 1, Change("mix", strength, vector))
                questions.append(Question(query, seed, tokens, edits=(edit,)))
        return questions

    def _ask(self, task: Task, main: Chosen, layers: Sequence[int]) -> list[Score]:
        """A score for each query, seed and layer, in that order."""
        return ask(task.model, self._edited_questions(task, main, layers), self)

    def _layer(self, task: Task) -> int:
        """The layer that is edited. Under `auto` it has the best held-out balanced accuracy; of equals, the deepest."""
        layers = range(task.model.prompter.info.layers)
        if self.layer != "auto":
            return layer_number(self.layer, len(layers))
        trial = self.model_copy(update={"seeds": 1, "decode": "margin"})
        right: dict[str | None, list[np.ndarray]] = {label: [] for label in task.labels}
        for inner in inner_tasks(replace(task, repeat=None)):  # seed 0's demos choose it, in any repeat
            scores = trial._ask(inner, choose_demos(inner, trial._demo_index()), layers)
            answers = np.reshape(favoured_answers(Classes(task.labels), scores), (-1, len(layers)))
            for query, by_layer in zip(inner.queries, answers, strict=True):
                right[task.by_id[query.id].label].append(by_layer == task.truth([query.id]))
        quality = np.mean([np.mean(rows, axis=0) for rows in right.values()], axis=0).round(12)
        return max(layers, key=lambda layer: (quality[layer], layer))

    def with_chosen_layer(self, task: Task) -> Self:
        """The method with its layer filled in, once for all queries."""
        return self.model_copy(update={"layer": self._layer(task)})

    def passes(self, task: Task, prepared: Prepared) -> Iterable[Pass]:
        return [extraction.run for extraction in self._extractions(task, prepared.demos, [self._layer(task)])]

    def later_passes(self, task: Task, prepared: Prepared) -> Iterable[Pass]:
        """The edited zero-shot prompts. All task-vector methods share each query's tokens up to its arrow."""
        return passes_for(task.model, self._edited_questions(task, prepared.demos, [self._layer(task)]), self)

    def score(self, task: Task, prepared: Prepared) -> Scored:
        layer = self._layer(task)
        return Scored(self._ask(task, prepared.demos, [layer]), {"layer": layer})

    def _demo_index(self) -> Index:
        return self._index("main", self.retrieval, self.order, pseudo_query=True)

    @property
    def needs(self) -> Needs:
        return replace(super().needs, inner_folds=self.layer == "auto")

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        super().check_model(task, prompter, held_out, findings)
        check_layer(self.name, self.layer, prompter.info.layers, findings)
        if self.layer not in ("last", prompter.info.layers - 1):
            return
        if prompter.shared:
            findings.note(
                "The label texts begin with the same token, so the margin is read after the arrow, where a task vector "
                "at the last layer has no effect. Give the tv- methods an earlier layer, or change labels[].text."
            )
        elif self.strength == 1 and self._demo_index().serves_every_query:
            findings.note(
                "tv-replace at the last layer overwrites the only hidden state that the margin reads. With random "
                "demos and `draw: seed`, its margin is one number for all the queries of a seed."
            )
        elif self.strength == 1:
            findings.note(
                "tv-replace at the last layer overwrites the only hidden state that the margin reads. It sees the "
                "query only through the choice of demos, as in the paper."
            )

    def description(self, target: Target) -> str:
        return f"a task vector (strength {self.strength:g}, layer {self.layer}) from {super().description(target)}"
