"""DA4ICL: in-context learning in which each demo's anchor is edited with a task vector.

The paper's steps, and where each is:

1. DCR chooses each query's demos, and each demo's sub-demos (Eq. 3): `retrieval.dcr`, for what `needs` asks.
2. A demo's task vector v is the hidden state at its arrow after its sub-demos (Eq. 5 and 6): `preparing.task_vectors`.
3. The prompt shows the demos and then the query (Eq. 13): `InContext.questions`.
4. Each demo's arrow is an anchor, with an `Edit` that holds its v, μ and γ: `Anchored.questions`.
5. After each layer, the engine applies that edit (Eq. 7 to 9): `anchoring.project`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Self, cast

import numpy as np
from pydantic import model_validator

from da4icl.anchoring import spread_over_layers
from da4icl.engine.passes import Change, Edit
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.hashing import uniform
from da4icl.methods.base import Method, Needs, shown
from da4icl.methods.demos import Retrieval, exclusions
from da4icl.methods.in_context import InContext
from da4icl.methods.questions import Question
from da4icl.methods.task import Prepared, Task, Vectors, VectorSource, demos_for
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import Anchoring, Order, named_layers
from da4icl.target import Target
from da4icl.user_code import is_reference


class Anchored(InContext, Anchoring):
    """The paper's method: DCR chooses the demos, and PVA edits the hidden state at each demo's arrow.

    A subclass has all of its settings, and writes `score`. It gets all the queries of a task in one call.

    >>> from da4icl.methods import Anchored, Scored
    >>> class Centred(Anchored):
    ...     def score(self, task, prepared):
    ...         scores = super().score(task, prepared).scores
    ...         mean = sum(score.margin for score in scores) / max(len(scores), 1)
    ...         return Scored([score._replace(margin=score.margin - mean, answer=None) for score in scores])
    """

    retrieval: Retrieval = "dcr"
    sub_retrieval: Retrieval = "dcr"
    """How each demo's sub-demos are chosen."""

    def questions(self, task: Task, prepared: Prepared) -> list[Question]:
        """The prompts of plain in-context learning, with an edit at each demo's anchor."""
        plain = super().questions(task, prepared)
        if not self.needs.vectors:  # γ is 0
            return plain
        vectors = cast(Vectors, prepared.vectors)
        gamma = self.gamma_by_layer(task.model.prompter.info.layers)
        mu = vectors.mu if self.mu == "support" else None

        @cache  # so that each vector is hashed once
        def change(source: VectorSource | None) -> Change:
            return Change(self.anchoring, gamma, vectors.rows[source] if source else None, mu)

        questions = []
        for question in plain:
            mu_span = len(question.tokens) if self.mu == "prompt" else 0  # then the engine measures μ as it runs
            sources = zip(question.anchors, self.vector_sources(task, prepared, question), strict=True)
            edits = tuple(Edit(anchor, change(source), mu_span) for anchor, source in sources)
            questions.append(question._replace(edits=edits))
        return questions

    def vector_sources(self, task: Task, prepared: Prepared, question: Question) -> list[VectorSource | None]:
        """For each demo, whose vector anchors it: its own, or under the two controls another demo's or none."""
        if self.vectors == "none":
            return [None] * len(question.demos)
        donors = task.transcripts(question.demos)
        if self.vectors == "shuffled":
            donors = _shuffled(donors, question)
        excluded = exclusions(question.demos) if self.sub_exclude == "main" else ()
        sources: list[VectorSource | None] = []
        for donor in donors:
            sub_demos = demos_for(prepared.sub_demos, donor, question.seed, excluded=excluded)
            sources.append(VectorSource(donor.id, tuple(demo.id for demo in sub_demos)))
        return sources

    def gamma_by_layer(self, depth: int) -> tuple[float, ...]:
        """γ(ℓ) of Eq. 9, for a model of this depth. It is 0 outside the layers that `blocks` names."""
        if isinstance(self.gamma, str):
            raise TypeError("γ has not been chosen")
        anchored = named_layers(self.blocks, depth)
        gammas = spread_over_layers(self.gamma, depth)
        return tuple(gamma if layer in anchored else 0.0 for layer, gamma in enumerate(gammas))

    @property
    def needs(self) -> Needs:
        needs = super().needs
        has_edits = any(np.any(candidate.gamma) for candidate in self.candidates)
        sub_demos = None
        if self.vectors != "none":  # also with γ = 0, so that no γ changes the choice of demos
            order: Order = "listed" if self.order == "shuffled" else self.order
            sub_demos = self._index("sub", self.sub_retrieval, order, exclude_main=self.sub_exclude == "main")
        is_seeded = needs.seeds or self.vectors == "shuffled" or bool(has_edits and sub_demos and sub_demos.seeds)
        return replace(needs, vectors=has_edits, sub_demos=sub_demos, seeds=is_seeded)

    # `gamma: auto`, and what the workflow asks

    @property
    def candidates(self) -> Sequence[Self]:
        """The method with each γ that it may take. Under `auto`, 0 is always one, and the first."""
        if self.gamma != "auto":
            return [self]
        return [self.model_copy(update={"gamma": gamma}) for gamma in dict.fromkeys((0.0, *self.gamma_candidates))]

    def description(self, target: Target) -> str:
        gamma = "chosen in the training set" if self.gamma == "auto" else f"= {shown(self.gamma)}"
        where = "" if self.blocks == "all" else f" in layers {self.blocks}"
        edit = f"our own edit {self.anchoring}" if is_reference(self.anchoring) else self.anchoring
        sub_demos = f"{self.sub_retrieval} sub-demos"
        if is_reference(self.sub_retrieval):
            sub_demos = f"sub-demos that our own function {self.sub_retrieval} chose"
        vectors = "no task vectors" if self.vectors == "none" else f"{self.vectors} vectors from {sub_demos}"
        choices = self.retrieval, self.sub_retrieval, self.anchoring, self.vectors
        name = "DA4ICL" if choices == ("dcr", "dcr", "project", "own") else "a variant of DA4ICL"
        return f"{name}: {super().description(target)}, and vector anchoring ({edit}, γ {gamma}{where}, {vectors})"

    def for_scoring(self) -> Self:
        method = super().for_scoring()
        return method if self.gamma == "auto" else method.model_copy(update={"gamma_candidates": ()})

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if self.anchoring == "replace" and self.vectors == "none":
            raise ValueError("anchoring: replace needs a vector to put in. Set vectors to own or shuffled.")
        if not self.n_pairs:
            raise ValueError("with pairs: 0 there is no demo to anchor. Use icl-zero.")
        return self

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        super().check_model(task, prompter, held_out, findings)
        depth = prompter.info.layers
        bands = max(np.size(candidate.gamma) for candidate in self.candidates)
        if bands > depth:
            findings.error(f"{self.name}: gamma has {bands} values for {depth} layers. Give fewer.")
        elif not named_layers(self.blocks, depth) <= set(range(depth)):
            findings.error(f"{self.name}: blocks is {self.blocks}, and the model has 0-{depth - 1}. Name those.")
        elif self.needs.vectors and not any(any(candidate.gamma_by_layer(depth)) for candidate in self.candidates):
            findings.error(f"{self.name}: gamma is 0 in all of blocks {self.blocks}. Change one of the two.")


def _shuffled(donors: Sequence[Transcript], question: Question) -> list[Transcript]:
    """The donors moved round a random ring, in which each demo takes another's vector and never its own."""
    if len(donors) < 2:
        raise StudyError("vectors: shuffled needs two demos or more. Retrieve more, or set vectors to own.")
    ring = sorted(donors, key=lambda donor: uniform(question.seed, "vectors", question.query.text, donor.id))
    return [ring[ring.index(donor) - 1] for donor in donors]


def chooses_gamma(method: Method) -> bool:
    """Whether held-out support scores choose a method's γ."""
    return isinstance(method, Anchored) and method.gamma == "auto"
