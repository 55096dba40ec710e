"""What the jobs of a run recorded, gathered by method for the report."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from da4icl.config.study import Settings
from da4icl.methods.abilities import shown
from da4icl.methods.base import Method
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, fold_name
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.report.results import Choice, Cost, GammaCurve, States

Origins = Mapping[str, Sequence[Mapping[str, Sequence[Artifact]]]]  # by method, for each part, its artifacts by stage


class Lineage:
    def __init__(
        self,
        settings: Settings,
        artifacts: Iterable[Artifact],
        parts: Origins,
        scores: Mapping[str, Sequence[Artifact]],
    ) -> None:
        self._settings, self._parts, self._scores = settings, parts, scores
        self._folds = [None, *range(settings.folds or 0)]
        self._passes = cache(schemas.read_costs)
        self.facts = {artifact: artifact.facts for artifact in artifacts}

    def _each_part(self, method: Method) -> Iterator[tuple[Method, Mapping[str, Sequence[Artifact]]]]:
        return zip(method.parts, self._parts[method.name], strict=True)

    def cost(self, method: Method) -> Cost:
        """A job that serves several methods is shared out by the tokens that each would take alone."""
        accounts: dict[tuple[str, Artifact], set[str]] = defaultdict(set)
        for part, origin in self._each_part(method):
            for stage in ("embed", "extract_vectors", "train", "tune", "score"):
                for job in origin.get(stage, ()):
                    accounts[part.needs.model_key, job] |= {"", part.key, *(sub.name for sub in origin.get("sub", ()))}
        passes: dict[tuple[str, bytes], int] = {}  # folds ask for many of the same, and each counts once
        tokens = seconds = 0.0
        for (model, job), own in accounts.items():
            cold = self.facts[job].get("tokens_cold", {})
            share = sum(cold.get(account, 0) for account in own) / sum(cold.values()) if any(cold.values()) else 1
            tokens += share * self.facts[job].get("tokens", 0)
            seconds += share * self.facts[job]["seconds"]
            for account in own & {account for account in cold if cold[account]}:
                costs = self._passes(job.folder / schemas.PASSES)[account]
                passes |= {(model, key): max(size, passes.get((model, key), 0)) for key, size in costs.items()}
        peaks = (max(self.facts[job].get(key, 0) for _, job in accounts) for key in ("peak_ram", "peak_gpu"))
        return Cost(sum(passes.values()), round(tokens), seconds, *peaks)

    def _told(self, artifacts: Sequence[Artifact], name: str, fold: int | None) -> list[dict[str, Any]]:
        return [self.facts[artifact]["methods"].get(name, {}).get(fold_name(fold), {}) for artifact in artifacts]

    def score_facts(self, method: Method) -> list[dict[str, Any]]:
        """Of the whole support set's shards. A blend has no block of its own, but its encoder may have cut texts."""
        parts = [self._told(origin["score"], part.key, None) for part, origin in self._each_part(method)]
        return parts[0] if len(parts) == 1 else next((part for part in parts if "support_cut" in part[0]), [{}])

    def _choices(self, method: Method, fold: int | None) -> Iterator[tuple[Method, dict[str, Any]]]:
        for part, origin in self._each_part(method):
            if part.needs.chooses_gamma:
                yield part, json.loads(origin["tune"][0].file(schemas.CHOICES).read_bytes())[part.key][fold_name(fold)]

    def choices(self, method: Method) -> Iterator[Choice]:
        for fold in self._folds if method.holds_out or method.needs.chooses_layer else ():
            chosen = [choice for _, choice in self._choices(method, fold)]
            gammas = [shown(list(choice["chosen"].values())) for choice in chosen]
            told = [self._told(origin["score"], part.key, fold)[0] for part, origin in self._each_part(method)]
            layers = [str(facts["layer"]) for facts in told if "layer" in facts]
            facts = (chosen or [{}])[0] | self._told(self._scores[method.name], method.name, fold)[0]
            found = facts.get("held_out", {}) | facts.get("calibration", [{}])[0]
            numbers = {key: found[key] for key in Choice._fields if key in found}
            yield Choice(method.name, fold, ", ".join(gammas), ", ".join(layers), **numbers)

    def gamma_curves(self, method: Method) -> Iterator[GammaCurve]:
        for fold in self._folds:
            for part, choice in self._choices(method, fold):
                name = method.name if part is method else f"{part.name} in {method.name}"
                points = {shown(p["gamma"]): (p["balanced_accuracy"], p["auroc"]) for p in choice["curve"]}
                yield GammaCurve(name, fold, shown(choice["chosen"]["gamma"]), points)

    def states(self) -> States | None:
        """The task vectors of the first method that has some, one for each demo."""
        for method in self._settings.methods:
            if method.needs.sub_index:
                (origin,) = self._parts[method.name]
                data = JobInputs.of(origin["score"][0], self._settings.model)
                sub = schemas.read_index(origin["sub"][0].folder / "demos.parquet")
                rows = dict(sorted((slot.id, tuple(demo.id for demo in demos)) for slot, demos in sub.items()))
                vectors = data.vectors_of(None).rows
                return States(method.name, list(rows), np.array([vectors[row] for row in rows.items()]))
        return None

    def versions(self) -> dict[str, str]:
        """Of each package, those that made the numbers: several, where a study was run across an upgrade."""
        found = defaultdict(set)
        for facts in self.facts.values():
            for package, version in facts["versions"]:
                found[package].add(version)
        return {package: " and ".join(sorted(own)) for package, own in found.items()}
