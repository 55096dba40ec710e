"""What the jobs of a run recorded, gathered by method for the report."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from da4icl.config.study import Settings
from da4icl.methods.abilities import AsksModel, shown
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import vector_row
from da4icl.pipeline.storage import method_files, schemas
from da4icl.pipeline.storage.artifacts import Artifact
from da4icl.pipeline.storage.facts import MethodFacts, Tuning
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.pipeline.storage.outer_folds import Fold, fold_name, outer_folds
from da4icl.report.results import Choice, Cost, GammaCurve, States

Origin = Mapping[str, Sequence[Artifact]]  # one part's artifacts, by role
Origins = Mapping[str, Sequence[Origin]]  # by method, for each of its parts

COSTLY_STAGES = ("embed", "extract_vectors", "train", "tune", "score")
SHARED_ACCOUNT = ""  # that of the passes that a job runs for all its methods


class Lineage:
    """The records of a run's jobs. `parts` and `scores` say which jobs each method has."""

    def __init__(
        self,
        settings: Settings,
        artifacts: Iterable[Artifact],
        parts: Origins,
        scores: Mapping[str, Sequence[Artifact]],
    ) -> None:
        self._settings = settings
        self.parts = parts
        self.scores = scores
        self._read_costs = cache(method_files.read_costs)
        self.facts = {artifact: artifact.facts for artifact in artifacts}

    def jobs(self, stage: str) -> list[Artifact]:
        """The artifacts of one stage."""
        return [artifact for artifact in self.facts if artifact.stage == stage]

    def _folds(self, method: Method) -> list[Fold | None]:
        return outer_folds(self._settings.folds, self._settings.draws_of(method))

    def _each_part(self, method: Method) -> Iterator[tuple[Method, Origin]]:
        return zip(method.parts, self.parts[method.name], strict=True)

    def _accounts(self, method: Method) -> dict[tuple[str, Artifact], set[str]]:
        """For each model and job that a method needs, the accounts to which its passes are charged there."""
        accounts: dict[tuple[str, Artifact], set[str]] = defaultdict(set)
        for part, origin in self._each_part(method):
            of_part = {SHARED_ACCOUNT, part.key, *(index.name for index in origin.get("sub", ()))}
            for stage in COSTLY_STAGES:
                for job in origin.get(stage, ()):
                    accounts[part.needs.model_key, job] |= of_part
        return accounts

    def cost(self, method: Method) -> Cost:
        """What a method took. A job that serves several is shared out by the tokens that each would take alone."""
        accounts = self._accounts(method)
        passes: dict[tuple[str, bytes], int] = {}  # folds ask for many of the same, and each counts once
        tokens = 0.0
        seconds = 0.0
        for (model, job), names in accounts.items():
            facts = self.facts[job]
            cold = facts.get("tokens_cold", {})
            share = sum(cold.get(name, 0) for name in names) / sum(cold.values()) if any(cold.values()) else 1
            tokens += share * facts.get("tokens", 0)
            seconds += share * facts["seconds"]
            for name in filter(cold.get, names):
                for key, size in self._read_costs(job.folder / schemas.PASSES)[name].items():
                    passes[model, key] = max(size, passes.get((model, key), 0))
        peak_ram = max(self.facts[job].get("peak_ram", 0) for _, job in accounts)
        peak_gpu = max(self.facts[job].get("peak_gpu", 0) for _, job in accounts)
        return Cost(sum(passes.values()), round(tokens), seconds, peak_ram, peak_gpu)

    def _method_facts(self, shards: Sequence[Artifact], name: str, fold: Fold | None) -> list[MethodFacts]:
        """What the method that is stored under this name told of one task, in each shard."""
        return [self.facts[shard]["methods"].get(name, {}).get(fold_name(fold), {}) for shard in shards]

    def score_facts(self, method: Method) -> list[MethodFacts]:
        """What a method told of the whole support set, in each shard."""
        parts = [self._method_facts(origin["score"], part.key, None) for part, origin in self._each_part(method)]
        if len(parts) == 1:
            return parts[0]
        # A blend has no block of its own, but its encoder may have cut texts.
        return next((shards for shards in parts if "support_cut" in shards[0]), [{}])

    def _tunings(self, method: Method, fold: Fold | None) -> Iterator[tuple[Method, Tuning]]:
        """Each part that chose its γ, and what it found in one task."""
        for part, origin in self._each_part(method):
            if part.needs.chooses_gamma:
                choices = json.loads(origin["tune"][0].file(schemas.CHOICES).read_bytes())
                yield part, choices[part.key][fold_name(fold)]

    def _choice(self, method: Method, fold: Fold | None) -> Choice:
        tunings = [tuning for _, tuning in self._tunings(method, fold)]
        gammas = [shown(list(tuning["chosen"].values())) for tuning in tunings]
        layers = []
        for part, origin in self._each_part(method):
            facts = self._method_facts(origin["score"], part.key, fold)[0]
            if "layer" in facts:
                layers.append(str(facts["layer"]))
        final = self._method_facts(self.scores[method.name], method.name, fold)[0]
        held_out = final.get("held_out", tunings[0]["held_out"] if tunings else {})
        figures = held_out | final.get("calibration", [{}])[0]
        numbers = {name: figures[name] for name in Choice._fields if name in figures}
        number, draw = fold or (None, None)
        return Choice(method.name, number, ", ".join(gammas), ", ".join(layers), **numbers, draw=draw)

    def choices(self, method: Method) -> list[Choice]:
        """What a method took from each task's support set, if it chooses or calibrates anything."""
        if not (method.holds_out or method.needs.chooses_layer):
            return []
        return [self._choice(method, fold) for fold in self._folds(method)]

    def gamma_curves(self, method: Method) -> Iterator[GammaCurve]:
        """How each candidate for γ did, for each task and each part that chooses one."""
        for fold in self._folds(method):
            for part, tuning in self._tunings(method, fold):
                name = method.name if part is method else f"{part.name} in {method.name}"
                points = {
                    shown(point["gamma"]): (point["balanced_accuracy"], point["auroc"]) for point in tuning["curve"]
                }
                number, draw = fold or (None, None)
                yield GammaCurve(name, number, shown(tuning["chosen"]["gamma"]), points, draw)

    def states(self) -> States | None:
        """The task vectors of the first method that has some, one for each demo."""
        method = next((method for method in self._settings.methods if method.needs.sub_index), None)
        if method is None:
            return None
        (origin,) = self.parts[method.name]
        whole, *of_folds = origin["sub"]
        # With no other corpus the whole support set has no vectors, and a demo's comes from the first fold that has it.
        indexes = [whole] if len(self._settings.corpora) > 1 else of_folds
        sub_demos: dict[str, tuple[str, ...]] = {}
        for index in reversed(indexes):
            by_draw = method_files.read_index(index.folder / "demos.parquet")
            chosen = next(iter(by_draw.values()), {})  # the first draw's
            sub_demos.update(sorted(vector_row(slot, demos) for slot, demos in chosen.items()))
        vectors = JobInputs.of(origin["score"][0], self._settings.model).vectors_of(None).rows
        ids = sorted(sub_demos)
        return States(method.name, ids, np.array([vectors[id_, sub_demos[id_]] for id_ in ids]))

    def layers(self) -> pd.DataFrame:
        """What each block showed for each query and seed of the in-context methods, which go by their names."""
        read = cache(lambda shard: pd.read_parquet(shard.file(schemas.LAYER_FILE)))
        frames = []
        for method in self._settings.methods:
            if isinstance(method, AsksModel):
                (origin,) = self.parts[method.name]
                for rows in map(read, origin["score"]):
                    # A method with the same scores and more seeds may have run in further draws of the folds.
                    is_own = (rows["method"] == method.key) & (rows["draw"].fillna(0) < method.seeds)
                    frames.append(rows[is_own].assign(method=method.name))
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=schemas.LAYERS.names)

    def versions(self) -> dict[str, str]:
        """For each package, the versions that made the numbers: several, where a study was run across an upgrade."""
        by_package = defaultdict(set)
        for facts in self.facts.values():
            for package, version in facts["versions"]:
                by_package[package].add(version)
        return {package: " and ".join(sorted(versions)) for package, versions in by_package.items()}
