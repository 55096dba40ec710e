"""Which jobs a study has, and their keys. It imports no torch and reads no transcript."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from da4icl.config.study import Settings
from da4icl.engine.lock import LockedModel
from da4icl.evaluation.analysis import Analysis
from da4icl.methods.abilities import answer_temperature, is_combined
from da4icl.methods.base import Method
from da4icl.methods.needs import Work
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan.fingerprints import Fingerprints
from da4icl.pipeline.plan.model_jobs import Graph, ModelJobs, Origin
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage.artifacts import Artifact
from da4icl.settings import CorpusSettings


def _all(origins: Iterable[Origin], stage: str) -> list[Artifact]:
    return list(dict.fromkeys(artifact for origin in origins for artifact in origin[stage]))


class Plan(Graph):
    def __init__(self, settings: Settings, found: Fingerprints) -> None:
        super().__init__(settings, found)
        self.setups = {part: self._setup(part) for part in settings.parts}
        self.cards = {s: [self._describe(s)] if s.prompt else [] for s in self.setups.values()}
        self.listen = [self._listen()] if found.recognisers else []
        corpora = {corpus.name: self._preprocess(corpus) for corpus in settings.corpora}
        self.support = [corpora.pop(settings.support)]
        self.queries = list(corpora.values())
        self.validate = self._validate()
        if found.earlier:
            self.add(Node("migrate", {}, {"earlier": found.earlier}, {}))
        self.split = [self._split()] if settings.folds else []

        self.parts = self._score()
        self.scores = self._combine()
        inferred = [self._infer(seed) for seed in range(max(method.seeds for method in settings.methods))]
        params = {"setup": JobSettings.without_model(settings), "analysis": Analysis.of(settings)}
        parents = self._corpora() | {"infer": inferred, "validate": [self.validate], "split": self.split}
        self.add(Node("statistics", {}, params, parents))
        self.report = self._report()

    def _corpora(self) -> dict[str, list[Artifact]]:
        return {"support": self.support, "queries": self.queries}

    def _target(self) -> dict[str, Any]:
        return {"labels": self.settings.label_names, "quantity": self.settings.quantity}

    def _setup(self, part: Method) -> JobSettings:
        pinned = self.found.models if part.needs.language_model else self.found.encoders
        return JobSettings.of(
            self.settings, part, lambda model: pinned[part.needs.model_key if part.needs.language_model else model.name]
        )

    def _describe(self, setup: JobSettings) -> Artifact:
        model = setup.model and replace(setup.model, dtype="")  # the card is the same in every dtype
        prompt = self.settings.prompt
        params = {"model": model, "chat_template": prompt.chat_template == "auto", "answer_turn": prompt.answer_turn}
        return self.add(Node("describe", {"model": setup.model_name}, params, {}))

    def _listen(self) -> Artifact:
        settings, found = self.settings, self.found
        params = {"corpora": settings.corpora, "labels": settings.labels, "needs_labels": not settings.quantity}
        return self.add(Node("listen", {}, params | {"recognisers": found.recognisers, "contents": found.corpora}, {}))

    def _transcribe(self, model: LockedModel) -> Iterator[Artifact]:
        settings, names = self.settings, [name for name, own in self.found.recognisers.items() if own == model]
        setup, shards = JobSettings.on(settings, model, settings.model, prompted=False), settings.shards
        work = [Work(recordings_of=name, share=1 / shards) for name in names]
        for shard in range(shards):
            words = {"model": setup.model_name, "shard": f"{shard + 1}of{shards}"}
            params = {"setup": setup, "corpora": names, "shard": (shard, shards)}
            yield self.add(Node("transcribe", words, params, {"listen": self.listen}, loads_model=True, work=work))

    def _preprocess(self, corpus: CorpusSettings) -> Artifact:
        params = {"corpus": corpus, "labels": self.settings.labels, "contents": self.found.corpora[corpus.name]}
        params |= {"needs_labels": not self.settings.quantity}
        parents = {"transcribe": list(self._transcribe(self.found.recognisers[corpus.name]))} if corpus.audio else {}
        return self.add(
            Node("preprocess", {"corpus": corpus.name}, params, parents, self.found.corrections[corpus.name])
        )

    def _validate(self) -> Artifact:
        models = {
            part.needs.model_key: (s, self.cards[s][0]) for part, s in self.setups.items() if part.needs.language_model
        }
        parents = self._corpora() | {"describe": list(dict.fromkeys(card for _, card in models.values()))}
        params = {"settings": self.settings, "models": dict(sorted(models.items()))}
        params |= {"warnings": self.found.unused_corrections}
        return self.add(Node("validate", {}, params, parents, self.found.files, self.code_of(self.settings.parts)))

    def _split(self) -> Artifact:
        settings = self.settings
        params = self._target() | {"n_folds": settings.folds, "fold_file": settings.fold_file}
        files = self.checksums(filter(None, [settings.fold_file]))
        return self.add(Node("split", {"corpus": settings.support}, params, {"support": self.support}, files))

    def _score(self) -> dict[str, list[Origin]]:
        """For each method, where each of its parts is computed."""
        held_out: dict[JobSettings, dict[Method, bool]] = defaultdict(lambda: defaultdict(bool))
        for method in self.settings.methods:
            for part in method.parts:
                held_out[self.setups[part]][part.for_scoring()] |= method.holds_out
        shared = self._corpora() | {"split": self.split}
        origins = {s: ModelJobs(self, s, shared | {"describe": self.cards[s]}).of(own) for s, own in held_out.items()}
        return {
            method.name: [origins[self.setups[part]][part.for_scoring()] for part in method.parts]
            for method in self.settings.methods
        }

    def _combine(self) -> dict[str, tuple[str, list[Artifact]]]:
        """For each method, the name that its final scores go by, and their artifacts."""
        methods, parts = self.settings.methods, self.parts
        scores = {method.name: (method.parts[0].key, parts[method.name][0]["score"]) for method in methods}
        if wrapped := [method for method in methods if is_combined(method)]:
            origins = [origin for method in wrapped for origin in parts[method.name]]
            parents = {stage: _all(origins, stage) for stage in ("score", "tune")}
            params = {
                "setup": JobSettings.without_model(self.settings),
                "methods": [(m, parts[m.name]) for m in wrapped],
            }
            parents |= {"support": self.support, "split": self.split}
            words = {"methods": "+".join(sorted({method.use for method in wrapped}))}
            combined = self.add(Node("combine", words, params, parents, modules=self.code_of(wrapped)))
            scores |= {method.name: (method.name, [combined]) for method in wrapped}
        return scores

    def _infer(self, seed: int) -> Artifact:
        methods = [
            (m.name, answer_temperature(m), *self.scores[m.name]) for m in self.settings.methods if seed < m.seeds
        ]
        parents: dict[str, list[Artifact]] = {"score": [], "combine": []}
        for artifact in dict.fromkeys(artifact for *_, artifacts in methods for artifact in artifacts):
            parents[artifact.stage].append(artifact)
        parents["preprocess"] = [*self.support * bool(self.split), *self.queries]
        params = self._target() | {"seed": seed, "methods": methods}
        return self.add(Node("infer", {"seed": f"seed{seed}"}, params, parents))

    def _report(self) -> Artifact:
        parents = defaultdict(list)
        for artifact in self.nodes:
            parents[artifact.stage].append(artifact)
        parents.pop("migrate", None)  # which changes no number
        found, scores = replace(self.found, earlier=[]), {name: own for name, (_, own) in self.scores.items()}
        params = {"settings": self.settings, "found": found, "parts": self.parts, "scores": scores}
        return self.add(Node("report", {}, params, dict(parents), modules=self.code_of(self.settings.parts)))
