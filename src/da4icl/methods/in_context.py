"""DA4ICL, and plain in-context learning: the same prompts without edits."""

from typing import NamedTuple

from da4icl.anchoring import gamma_by_block
from da4icl.engine.passes import Change, Edit
from da4icl.errors import StudyError
from da4icl.hashing import uniform
from da4icl.method_settings import Anchored, InContext
from da4icl.methods.index import exclusions
from da4icl.methods.scoring import Question, ask, seeds_of
from da4icl.methods.task import Prepared, Scored, Task, demos_for
from da4icl.retrieval import Demo, Transcript


class VectorSource(NamedTuple):
    """The row of the task vectors that anchors a demo."""

    id: str
    sub_demos: tuple[str, ...]


class Questions:
    """Builds each query's prompt and its edits."""

    def __init__(self, task: Task, method: InContext, prepared: Prepared) -> None:
        self.task, self.method, self.prepared = task, method, prepared
        self._changes: dict[VectorSource | None, Change] = {}

    def demos(self, query: Transcript, seed: int, member: int = 0) -> tuple[Demo, ...]:
        return demos_for(self.prepared.main, query, seed, member) if self.method.main_index else ()

    def sources(self, query: Transcript, seed: int) -> list[VectorSource | None]:
        """For each demo, where its vector comes from."""
        demos, method = self.demos(query, seed), self.method
        if not isinstance(method, Anchored) or method.sub_index is None:
            return [None] * len(demos)
        excluded = exclusions(demos) if method.sub_exclude == "main" else ()
        donors = self.task.transcripts(demos)
        if method.vectors == "shuffled":
            if len(donors) < 2:
                raise StudyError("vectors: shuffled needs two demos or more. Retrieve more, or set vectors to own.")
            # A random ring, in which each demo takes the vector of the one before it and never its own.
            ring = sorted(donors, key=lambda donor: uniform(seed, "vectors", query.text, donor.id))
            donors = [ring[ring.index(donor) - 1] for donor in donors]
        return [
            VectorSource(donor.id, tuple(sub.id for sub in demos_for(self.prepared.sub, donor, seed, 0, excluded)))
            for donor in donors
        ]

    def _change(self, method: Anchored, source: VectorSource | None) -> Change:
        if source not in self._changes:
            vectors = self.prepared.vectors
            if vectors is None:
                raise TypeError("Anchoring needs prepared vectors")
            self._changes[source] = Change(
                method.anchoring,
                gamma_by_block(method.bands, self.task.model.prompter.card.blocks),
                vectors.rows[source] if source else None,
                vectors.mu if method.mu == "support" else None,
            )
        return self._changes[source]

    def question(self, query: Transcript, seed: int, member: int = 0) -> Question:
        demos, method = self.demos(query, seed, member), self.method
        prompt = self.task.model.prompter.build(self.task.transcripts(demos), query)
        edits: tuple[Edit, ...] = ()
        if isinstance(method, Anchored) and any(method.bands):
            mu_span = len(prompt.tokens) if method.mu == "prompt" else 0
            edits = tuple(
                Edit(anchor, self._change(method, source), mu_span)
                for anchor, source in zip(prompt.anchors, self.sources(query, seed), strict=True)
            )
        return Question(query, seed, prompt.tokens, edits, member, zero_shot=not demos)

    def ask_all(self) -> Scored:
        asked = [self.question(query, seed) for query in self.task.queries for seed in seeds_of(self.method)]
        return Scored(ask(self.task.model, asked, self.method))


def score(task: Task, method: InContext, prepared: Prepared) -> Scored:
    return Questions(task, method, prepared).ask_all()
