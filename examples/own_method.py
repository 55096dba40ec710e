"""Use it in a config as `use: examples/own_method.py:Nearest`."""

import numpy as np
from pydantic import Field

from da4icl.methods import OnModel


class Nearest(OnModel):
    """The class whose nearest training transcripts lie closest to the query."""

    uses_embeddings = True

    neighbours: int = Field(3, ge=1)

    def description(self, target):  # for the report's paragraph on methods
        return f"the class whose {self.neighbours} nearest embeddings are closest"

    def values(self, task, prepared):  # a row for each query, a number for each class
        return [[self.closeness(query, task.support, label) for label in task.labels] for query in task.queries]

    def closeness(self, query, support, label):
        distances = [np.linalg.norm(other.embedding - query.embedding) for other in support if other.label == label]
        return -np.mean(sorted(distances)[: self.neighbours])
