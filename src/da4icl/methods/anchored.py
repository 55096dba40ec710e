"""DA4ICL: in-context learning in which each demo's anchor is edited with a task vector."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import model_validator

from da4icl.anchoring import gamma_by_block
from da4icl.engine.passes import Change, Edit
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.hashing import digest, uniform
from da4icl.methods.abilities import shown
from da4icl.methods.in_context import InContext, Questions, VectorSource
from da4icl.methods.needs import Needs, Work
from da4icl.methods.prompting.index import Index, Retrieval, exclusions
from da4icl.methods.task import Prepared, Score, Task, demos_for
from da4icl.prompt import Prompt, Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import Anchoring, Order, as_gamma, named_blocks
from da4icl.target import Target

# The settings in which a method's control may differ from it.
_BESIDE_THE_CONTROL = {"vectors", "name", "model", "seeds", "calibrate", "temperature", "decode"}


class Anchored(InContext, Anchoring):
    """The paper's method: DCR chooses the demos, and PVA edits the state at each one's arrow."""

    retrieval: Retrieval = "dcr"
    sub_retrieval: Retrieval = "dcr"
    """How each demo's sub-demos are chosen."""

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if self.anchoring == "replace" and self.vectors == "none":
            raise ValueError("anchoring: replace needs a vector to put in. Set vectors to own or shuffled.")
        if not self.n_pairs:
            raise ValueError("with pairs: 0 there is no demo to anchor. Use icl-zero.")
        return self

    # Scoring

    def sources(self, asker: Questions, query: Transcript, seed: int) -> list[VectorSource | None]:
        demos = asker.demos(query, seed)
        if self.vectors == "none" or not any(self.bands):
            return [None] * len(demos)
        excluded = exclusions(demos) if self.sub_exclude == "main" else ()
        donors = asker.task.transcripts(demos)
        if self.vectors == "shuffled":
            if len(donors) < 2:
                raise StudyError("vectors: shuffled needs two demos or more. Retrieve more, or set vectors to own.")
            # A random ring, in which each demo takes the vector of the one before it and never its own.
            ring = sorted(donors, key=lambda donor: uniform(seed, "vectors", query.text, donor.id))
            donors = [ring[ring.index(donor) - 1] for donor in donors]
        sources: list[VectorSource | None] = []
        for donor in donors:
            sub_demos = demos_for(asker.prepared.sub, donor, seed, excluded=excluded)
            sources.append(VectorSource(donor.id, tuple(demo.id for demo in sub_demos)))
        return sources

    def _change(self, asker: Questions, source: VectorSource | None) -> Change:
        """How an anchor is edited with the vector from this source."""
        if source not in asker.changes:
            vectors = asker.prepared.vectors
            if vectors is None:
                raise TypeError("Anchoring needs prepared vectors")
            asker.changes[source] = Change(
                self.anchoring,
                self.strengths(asker.task.model.prompter.card.blocks),
                vectors.rows[source] if source else None,
                vectors.mu if self.mu == "support" else None,
            )
        return asker.changes[source]

    def edits(self, asker: Questions, query: Transcript, seed: int, prompt: Prompt) -> tuple[Edit, ...]:
        if not any(self.bands):
            return ()
        mu_span = len(prompt.tokens) if self.mu == "prompt" else 0
        return tuple(
            Edit(anchor, self._change(asker, source), mu_span)
            for anchor, source in zip(prompt.anchors, self.sources(asker, query, seed), strict=True)
        )

    def explain(self, task: Task, prepared: Prepared, query: Transcript, score: Score) -> dict[str, Any]:
        return super().explain(task, prepared, query, score) | {
            "anchoring": self.anchoring,
            "gamma": list(self.strengths(task.model.prompter.card.blocks)),
            "mu": prepared.vectors.mu.tolist() if prepared.vectors and self.mu == "support" else None,
        }

    def readout_file(self, seed: int) -> str:
        # Each candidate for γ has states of its own.
        return f"gamma-{digest(self.bands)[:12]}-{super().readout_file(seed)}"

    # Controls

    def _key_with(self, vectors: str) -> Hashable:
        return vectors, self.model_dump_json(exclude=_BESIDE_THE_CONTROL)

    @property
    def controls(self) -> Mapping[str, Hashable]:
        if self.vectors != "own" or not self.may_edit:
            return {}
        return {"plain": self._plain_key, "none": self._key_with("none"), "shuffled": self._key_with("shuffled")}

    @property
    def control_key(self) -> Hashable:
        return self._key_with(self.vectors) if self.may_edit else self._plain_key

    # γ

    @property
    def chooses_gamma(self) -> bool:
        return self.gamma == "auto"

    def with_gamma(self, gamma: Any) -> Self:
        return self.model_copy(update={"gamma": as_gamma(gamma)})

    @property
    def candidates(self) -> Sequence[Self]:
        """The method with each γ that it may take. Under `auto`, 0 is always one, and the first."""
        gammas = (0.0, *self.gamma_candidates) if self.chooses_gamma else (self.gamma,)
        return [self.with_gamma(gamma) for gamma in dict.fromkeys(gammas)]

    @property
    def bands(self) -> tuple[float, ...]:
        """γ for equal bands of the model's depth."""
        if isinstance(self.gamma, str):
            raise TypeError("γ has not been chosen")
        return self.gamma if isinstance(self.gamma, tuple) else (self.gamma,)

    def strengths(self, depth: int) -> tuple[float, ...]:
        """γ(ℓ) for each block of a model of this depth."""
        anchored = named_blocks(self.blocks, depth)
        gammas = gamma_by_block(self.bands, depth)
        return tuple(gamma if block in anchored else 0.0 for block, gamma in enumerate(gammas))

    @property
    def may_edit(self) -> bool:
        """Whether any γ that it may take is other than 0."""
        return any(any(candidate.bands) for candidate in self.candidates)

    # What it needs

    @property
    def needs(self) -> Needs:
        needs = replace(super().needs, group="anchored", vectors=self.may_edit, chooses_gamma=self.chooses_gamma)
        index = self.sub_index
        if index is None:
            return needs
        draws = index.seeds or 1
        if index.exclude_main:
            work = Work(index.pairs, per_query=self.n_pairs * draws, for_each_class=True, states="all")
        else:
            work = Work(index.pairs, per_support=draws, states="all")
        excluded = self.n_pairs if index.exclude_main else 1  # of a class, from a demo's sub-demos
        return replace(
            needs,
            sub_index=index,
            least_per_class=max(needs.least_per_class, 0 if index.own_file else index.pairs + excluded),
            vector_work=work,
        )

    @property
    def retrievals(self) -> set[str]:
        return {self.retrieval, self.sub_retrieval}

    @property
    def sub_index(self) -> Index | None:
        """How each demo's sub-demos are chosen, if it needs task vectors."""
        if self.vectors == "none" or not self.may_edit:
            return None
        order: Order = "listed" if self.order == "shuffled" else self.order
        return self._index("sub", self.sub_retrieval, order, exclude_main=self.sub_exclude == "main")

    @property
    def indexes(self) -> list[Index]:
        index = self.sub_index
        return [*super().indexes, index] if index else super().indexes

    @property
    def depends_on_seed(self) -> bool:
        return super().depends_on_seed or self.vectors == "shuffled"

    def for_scoring(self) -> Self:
        method = super().for_scoring()
        return method if self.chooses_gamma else method.model_copy(update={"gamma_candidates": ()})

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        super().check_model(task, prompter, held_out, findings)
        depth = prompter.card.blocks
        bands = max(len(candidate.bands) for candidate in self.candidates)
        if bands > depth:
            findings.error(f"{self.name}: gamma has {bands} values for {depth} blocks. Give fewer.")
        elif not named_blocks(self.blocks, depth) <= set(range(depth)):
            findings.error(f"{self.name}: blocks is {self.blocks}, and the model has 0-{depth - 1}. Name those.")
        elif self.may_edit and not any(any(candidate.strengths(depth)) for candidate in self.candidates):
            findings.error(f"{self.name}: gamma is 0 in all of blocks {self.blocks}. Change one of the two.")

    # In words

    def description(self, target: Target) -> str:
        gamma = "chosen on the support set" if self.chooses_gamma else f"= {shown(self.gamma)}"
        where = "" if self.blocks == "all" else f" in blocks {self.blocks}"
        how = f"{self.anchoring}, γ {gamma}{where}, {self.vectors} vectors from {self.sub_retrieval} sub-demos"
        return f"DA4ICL: {super().description(target)}, and vector anchoring ({how})"

    def paper_role(self, defaults: Anchoring) -> str | None:
        is_usual = all(getattr(self, key) == getattr(defaults, key) for key in ("gamma", "blocks", "mu", "sub_exclude"))
        if not (is_usual and self._role("da4icl", defaults)) or self.vectors != "own" or self.pairs != 4:
            return None
        if self.anchoring == "project":
            return f"da4icl/{self.retrieval}/{self.sub_retrieval}"
        return f"da4icl/{self.anchoring}" if self.retrievals == {"dcr"} else None
