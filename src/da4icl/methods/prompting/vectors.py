"""Task vectors (Eq. 5 and 6)."""

from collections.abc import Sequence

from da4icl.engine.passes import BlockStates, Floats, Pass
from da4icl.methods.task import Chosen, Task, Vectors
from da4icl.prompt import Prompt


def sub_prompt(task: Task, demo: str, sub_demos: Sequence[str]) -> Prompt:
    """The prompt whose last arrow gives a demo's task vector. The demo and its sub-demos are given by id."""
    return task.model.prompter.build([task.by_id[id_] for id_ in sub_demos], task.by_id[demo], as_demo=True)


def vector_passes(task: Task, sub: Chosen) -> dict[tuple[str, tuple[str, ...]], Pass]:
    """By demo and ordered sub-demos, the pass that reads h(ℓ) at the last arrow, with no edits."""
    rows = sorted({(slot.id, tuple(demo.id for demo in demos)) for slot, demos in sub.items()})
    read = BlockStates(tuple(range(task.model.prompter.card.blocks)))
    return {row: Pass(sub_prompt(task, *row).tokens, (read,)) for row in rows}


def extract_vectors(task: Task, sub: Chosen, mu: Floats) -> Vectors:
    """v(ℓ) for each demo and ordered set of sub-demos in the index."""
    card = task.model.prompter.card
    passes = vector_passes(task, sub)
    values = task.model.engine.run(list(passes.values()))
    return Vectors(mu, {row: v.reshape(card.blocks, card.width) for row, (v,) in zip(passes, values, strict=True)})
