"""Task vectors (Eq. 5 and 6)."""

from collections.abc import Sequence

from da4icl.engine.passes import BlockStates, Floats, Pass
from da4icl.methods.task import Chosen, Task, Vectors
from da4icl.prompt import Prompt


def sub_prompt(task: Task, demo: str, sub_demos: Sequence[str]) -> Prompt:
    return task.model.prompter.build([task.by_id[id_] for id_ in sub_demos], task.by_id[demo], as_demo=True)


def extract_vectors(task: Task, sub: Chosen, mu: Floats) -> Vectors:
    """v(ℓ) for each demo and ordered set of sub-demos in the index: h(ℓ) at the last arrow, with no edits."""
    card = task.model.prompter.card
    rows = sorted({(slot.id, tuple(demo.id for demo in demos)) for slot, demos in sub.items()})
    read = BlockStates(tuple(range(card.blocks)))
    values = task.model.engine.run([Pass(sub_prompt(task, *row).tokens, (read,)) for row in rows])
    return Vectors(mu, {row: v.reshape(card.blocks, card.width) for row, (v,) in zip(rows, values, strict=True)})
