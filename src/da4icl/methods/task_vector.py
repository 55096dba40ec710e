"""The test-centric baselines (Eq. 16 to 19): one vector, put into the zero-shot query's arrow at one block."""

from collections.abc import Sequence

import numpy as np

from da4icl.engine.passes import BlockStates, Change, Edit, Pass
from da4icl.method_settings import TaskVector
from da4icl.methods.folds import inner_tasks
from da4icl.methods.index import build_index
from da4icl.methods.scoring import Question, ask, seeds_of
from da4icl.methods.task import Chosen, Prepared, Scored, Task, demos_for


def questions(task: Task, method: TaskVector, main: Chosen, blocks: Sequence[int]) -> list[Question]:
    """A question for each query, seed and block, in that order."""
    prompter = task.model.prompter
    slots = [(query, seed) for query in task.queries for seed in seeds_of(method)]
    extractions = []
    for query, seed in slots:
        *demos, pseudo_query = task.transcripts(demos_for(main, query, seed))
        extractions.append(Pass(prompter.build(demos, pseudo_query).tokens, (BlockStates(tuple(blocks)),)))
    asked = []
    for (query, seed), (states,) in zip(slots, task.model.engine.run(extractions), strict=True):
        tokens = prompter.build([], query).tokens
        for block, vector in zip(blocks, states.reshape(len(blocks), 1, -1), strict=True):
            strength = tuple(method.strength * (each == block) for each in range(prompter.card.blocks))
            asked.append(Question(query, seed, tokens, (Edit(len(tokens) - 1, Change("mix", strength, vector)),)))
    return asked


def best_block(task: Task, method: TaskVector) -> int:
    """The block with the best balanced accuracy on held-out support transcripts; of equals, the deepest."""
    blocks = range(task.model.prompter.card.blocks)
    trial = method.model_copy(update={"seeds": 1, "decode": "margin"})
    right: dict[str | None, list[np.ndarray]] = {label: [] for label in task.labels}
    for inner in inner_tasks(task):
        scores = ask(task.model, questions(inner, trial, build_index(inner, trial.main_index), blocks), trial)
        positive = np.reshape([score.margin > 0 for score in scores], (-1, len(blocks)))
        for query, answers in zip(inner.queries, positive, strict=True):
            label = task.by_id[query.id].label
            right[label].append(answers == (label == task.labels[0]))
    quality = np.mean([np.mean(rows, axis=0) for rows in right.values()], axis=0).round(12)
    return max(blocks, key=lambda block: (quality[block], block))


def score(task: Task, method: TaskVector, prepared: Prepared) -> Scored:
    if method.layer == "auto":
        block = best_block(task, method)
    else:
        block = task.model.prompter.card.blocks - 1 if method.layer == "last" else int(method.layer)
    return Scored(ask(task.model, questions(task, method, prepared.main, [block]), method), {"layer": block})
