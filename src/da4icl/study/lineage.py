"""What the jobs of a run recorded, gathered by method for the report."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from da4icl.hashing import digest
from da4icl.method_settings import Method, shown
from da4icl.report.results import Choice, Cost, GammaCurve, States
from da4icl.study import store
from da4icl.study.node import MODEL_STAGES, Artifact, Node


class Lineage:
    """A method's `finals` are its score shards, or its `combine` artifacts; the whole support set's come first."""

    def __init__(self, artifacts: Iterable[Artifact]) -> None:
        manifests = {artifact: artifact.manifest() for artifact in artifacts}
        self.facts = {artifact: manifest["facts"] for artifact, manifest in manifests.items()}
        self.nodes = {artifact: Node.from_dict(manifest["node"]) for artifact, manifest in manifests.items()}

    def ancestry(self, artifacts: Iterable[Artifact]) -> set[Artifact]:
        parents = {parent for a in artifacts for group in self.nodes[a].parents.values() for parent in group}
        return {*artifacts, *(self.ancestry(parents) if parents else ())}

    def cost(self, finals: Sequence[Artifact]) -> Cost:
        jobs = {a: self.facts[a] for a in sorted(self.ancestry(finals)) if a.stage in MODEL_STAGES}
        # Folds ask for many of the same passes, and each counts once.
        passes: dict[tuple[str, bytes], int] = {}
        for job in (job for job in jobs if jobs[job].get("tokens_cold")):
            model = digest(self.nodes[job].params["model"])
            passes |= {
                (model, key): max(tokens, passes.get((model, key), 0)) for key, tokens in store.read_costs(job).items()
            }
        sums = (sum(facts.get(key, 0) for facts in jobs.values()) for key in ("tokens", "seconds"))
        peaks = (max(facts.get(key, 0) for facts in jobs.values()) for key in ("peak_ram", "peak_gpu"))
        return Cost(sum(passes.values()), *sums, *peaks)

    def _by_fold(self, finals: Sequence[Artifact]) -> dict[int | None, list[Artifact]]:
        folds: dict[int | None, list[Artifact]] = {}
        for artifact in finals:
            folds.setdefault(self.nodes[artifact].params.get("fold"), []).append(artifact)
        return folds

    def score_facts(self, finals: Sequence[Artifact]) -> list[dict[str, Any]]:
        """Of the whole support set's shards. A blend has no block of its own, but its encoder may have cut texts."""
        parts = [[self.facts[shard] for shard in part] for part in self._parts(self._by_fold(finals)[None])]
        return parts[0] if len(parts) == 1 else next((part for part in parts if "support_cut" in part[0]), [{}])

    def _parts(self, finals: Sequence[Artifact]) -> list[Sequence[Artifact]]:
        return self.nodes[finals[0]].blended if finals[0].stage == "combine" else [finals]

    def _gamma_facts(self, shards: Sequence[Artifact]) -> dict[str, Any]:
        return next((self.facts[tuned] for tuned in self.nodes[shards[0]].parents.get("choice", ())), {})

    def choices(self, method: Method, finals: Sequence[Artifact]) -> Iterator[Choice]:
        if not method.holds_out and getattr(method, "layer", None) != "auto":
            return
        for fold, own in self._by_fold(finals).items():
            parts = self._parts(own)
            gammas = [shown(facts["gamma"]) for facts in map(self._gamma_facts, parts) if facts]
            layers = [str(self.facts[part[0]]["layer"]) for part in parts if "layer" in self.facts[part[0]]]
            facts = self._gamma_facts(own) | self.facts[own[0]]
            found = facts.get("held_out", {}) | facts.get("calibration", [{}])[0]
            numbers = {key: found[key] for key in Choice._fields if key in found}
            yield Choice(method.name, fold, ", ".join(gammas), ", ".join(layers), **numbers)

    def gamma_curves(self, method: Method, finals: Sequence[Artifact]) -> Iterator[GammaCurve]:
        for fold, own in self._by_fold(finals).items():
            for part, shards in zip(method.parts, self._parts(own), strict=True):
                if facts := self._gamma_facts(shards):
                    name = method.name if part is method else f"{part.name} in {method.name}"
                    points = {shown(p["gamma"]): (p["balanced_accuracy"], p["auroc"]) for p in facts["curve"]}
                    yield GammaCurve(name, fold, shown(facts["gamma"]), points)

    def states(self, methods: Sequence[Method], scores: dict[str, list[Artifact]]) -> States | None:
        """The task vectors of the first method that has some, one for each demo."""
        for method in methods:
            if method.sub_index:
                (shards,) = self._parts(scores[method.name])
                vectors = store.read_vectors(self.nodes[shards[0]].parents["vectors"][0])
                by_id = {id_: vector for (id_, _), vector in vectors.rows.items()}
                return States(method.name, list(by_id), np.array(list(by_id.values())))
        return None
