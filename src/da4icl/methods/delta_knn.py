"""Delta-KNN (Li et al., ACL 2025): the demos that most helped the model on the query's nearest support transcripts."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from da4icl.findings import Findings
from da4icl.methods.in_context import InContext, by_length
from da4icl.methods.needs import Needs, Work
from da4icl.methods.prompting.deltas import deltas
from da4icl.methods.prompting.index import Index
from da4icl.methods.task import Prepared, Task
from da4icl.prompt import Prompter
from da4icl.settings import Anchoring
from da4icl.settings.types import Positive

FILE = "delta.npy"


class DeltaKnn(InContext):
    """In-context learning with the demos of the greatest Δ."""

    retrieval: Literal["delta"] = "delta"
    """Always by Δ."""
    pairs: Positive = 2
    """Demos of each class."""
    neighbours: Positive = 13
    """The nearest support transcripts over which Δ is averaged."""

    def fit(self, task: Task, folder: Path) -> None:
        np.save(folder / FILE, deltas(task))

    def learned(self, prepared: Prepared) -> Any:
        return np.load(prepared.fitted(FILE))

    @property
    def main_index(self) -> Index:
        return self._index("main", self.retrieval, self.order, neighbours=self.neighbours)

    @property
    def needs(self) -> Needs:
        return replace(super().needs, fitting_work=Work(per_pair=1))

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        super().check_model(task, prompter, held_out, findings)
        if len(task.support) > 1:
            *_, demo, longest = by_length(prompter, task.support)
            if problem := prompter.misfit([demo], longest):
                findings.error(problem)

    def paper_role(self, defaults: Anchoring) -> str:
        return self.use
