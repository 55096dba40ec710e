"""Which jobs a study has, and their keys. It imports no torch and reads no transcript.

A job's parents have each role that its rule reads, even where there is none in it. `rule_inputs.py` holds both to that.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from da4icl.config.study import Settings
from da4icl.engine.lock import LockedModel
from da4icl.evaluation.analysis import Analysis
from da4icl.methods.abilities import answer_temperature, is_combined
from da4icl.methods.base import Method
from da4icl.methods.needs import Work
from da4icl.methods.task import ANY_SEED
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan.fingerprints import Fingerprints
from da4icl.pipeline.plan.graph import Graph, Origin, code_of, in_role
from da4icl.pipeline.plan.model_jobs import ModelJobs, Use
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage.artifacts import Artifact
from da4icl.settings import CorpusSettings, ModelSettings


class FinalScores(NamedTuple):
    """Where a method's scores lie, after any blending and calibration."""

    stored_as: str  # their `method` in the files
    artifacts: list[Artifact]


class Plan(Graph):
    """All the jobs of a study, in an order in which they can run."""

    def __init__(self, settings: Settings, fingerprints: Fingerprints) -> None:
        super().__init__(settings, fingerprints)
        self.setups = {part: self._setup(part) for part in settings.parts}
        self.cards = {setup: [self._describe(setup)] if setup.prompt else [] for setup in self.setups.values()}
        self.listen = [self._listen()] if fingerprints.recognisers else []
        corpora = {corpus.name: self._preprocess(corpus) for corpus in settings.corpora}
        self.support = [corpora.pop(settings.support)]
        self.queries = list(corpora.values())
        self.split = [self._split()] if settings.folds else []
        self.validate = self._validate()
        if fingerprints.earlier:
            self.add(Node("migrate", {}, {"earlier": fingerprints.earlier}, {}))

        self.parts = self._score()
        self.scores = self._combine()
        seeds = range(max(method.seeds for method in settings.methods))
        # A job for each seed outlasts a further seed, unless that brings a draw, which is in the key of all scores.
        groups = [seeds] if settings.redraw_folds else [[seed] for seed in seeds]
        self._statistics([self._infer(group) for group in groups])
        self.report = self._report()

    def _transcripts(self) -> Origin:
        """The parents from which a job reads its tasks."""
        return {"support": self.support, "queries": self.queries, "split": self.split}

    def _target(self) -> dict[str, Any]:
        """The params that say what is predicted."""
        return {"labels": self.settings.label_names, "quantity": self.settings.quantity}

    def _reading(self) -> dict[str, Any]:
        """The params with which every corpus is read."""
        return {"labels": self.settings.labels, "needs_labels": not self.settings.quantity}

    def _setup(self, part: Method) -> JobSettings:
        def pin(model: ModelSettings) -> LockedModel:
            if part.needs.language_model:
                return self.fingerprints.models[part.needs.model_key]
            return self.fingerprints.encoders[model.name]

        return JobSettings.of(self.settings, part, pin)

    def _describe(self, setup: JobSettings) -> Artifact:
        model = replace(setup.start().model, dtype="")  # the card is the same in every dtype
        prompt = self.settings.prompt
        params = {"model": model, "chat_template": prompt.chat_template == "auto", "answer_turn": prompt.answer_turn}
        return self.add(Node("describe", {"model": setup.model_name}, params, {}))

    def _listen(self) -> Artifact:
        params = self._reading() | {
            "corpora": self.settings.corpora,
            "recognisers": self.fingerprints.recognisers,
            "contents": self.fingerprints.corpora,
        }
        return self.add(Node("listen", {}, params, {}))

    def _transcribe(self, model: LockedModel) -> Iterator[Artifact]:
        """One recogniser's jobs, for all the corpora that use it."""
        corpora = [name for name, recogniser in self.fingerprints.recognisers.items() if recogniser == model]
        setup = JobSettings.on(self.settings, model, self.settings.model, prompted=False)
        shards = self.settings.shards
        work = [Work(recordings_of=name, share=1 / shards) for name in corpora]
        for shard in range(shards):
            words = {"model": setup.model_name, "shard": f"{shard + 1}of{shards}"}
            params = {"setup": setup, "corpora": corpora, "shard": (shard, shards)}
            yield self.add(Node("transcribe", words, params, {"listen": self.listen}, loads_model=True, work=work))

    def _preprocess(self, corpus: CorpusSettings) -> Artifact:
        params = self._reading() | {"corpus": corpus, "contents": self.fingerprints.corpora[corpus.name]}
        shards = list(self._transcribe(self.fingerprints.recognisers[corpus.name])) if corpus.audio else []
        corrections = self.fingerprints.corrections[corpus.name]
        return self.add(Node("preprocess", {"corpus": corpus.name}, params, {"transcribe": shards}, corrections))

    def _split(self) -> Artifact:
        settings = self.settings
        params = self._target() | {
            "n_folds": settings.folds,
            "fold_file": settings.fold_file,
            "draws": list(settings.draws),
        }
        files = self.checksums([settings.fold_file])
        return self.add(Node("split", {"corpus": settings.support}, params, {"support": self.support}, files))

    def _validate(self) -> Artifact:
        models = {}
        for part, setup in self.setups.items():
            if part.needs.language_model:
                (card,) = self.cards[setup]
                models[part.needs.model_key] = setup, card
        parents = self._transcripts() | {"describe": list(dict.fromkeys(card for _, card in models.values()))}
        params = {
            "settings": self.settings,
            "models": dict(sorted(models.items())),
            "warnings": self.fingerprints.unused_corrections,
        }
        return self.add(Node("validate", {}, params, parents, self.fingerprints.files, code_of(self.settings.parts)))

    def _score(self) -> dict[str, list[Origin]]:
        """For each method, where each of its parts is computed."""
        uses: dict[JobSettings, dict[Method, Use]] = defaultdict(lambda: defaultdict(Use))
        for method in self.settings.methods:
            for part in method.parts:
                uses[self.setups[part]][part.for_scoring()].add(len(self.settings.draws_of(method)), method.holds_out)
        origins = {}
        for setup, parts in uses.items():
            origins[setup] = ModelJobs(self, setup, self._transcripts() | {"describe": self.cards[setup]}).add(parts)
        return {
            method.name: [origins[self.setups[part]][part.for_scoring()] for part in method.parts]
            for method in self.settings.methods
        }

    def _combine(self) -> dict[str, FinalScores]:
        """Each method's final scores, by its name."""
        scores = {}
        for method in self.settings.methods:
            scores[method.name] = FinalScores(method.parts[0].key, self.parts[method.name][0]["score"])
        methods = [method for method in self.settings.methods if is_combined(method)]
        if not methods:
            return scores
        origins = [origin for method in methods for origin in self.parts[method.name]]
        parents = {
            "score": in_role(origins, "score"),
            "tune": in_role(origins, "tune"),
            "support": self.support,
            "split": self.split,
        }
        params = {
            "setup": JobSettings.without_model(self.settings),
            "methods": [(method, self.parts[method.name]) for method in methods],
        }
        words = {"methods": "+".join(sorted({method.use for method in methods}))}
        combined = self.add(Node("combine", words, params, parents, modules=code_of(methods)))
        return scores | {method.name: FinalScores(method.name, [combined]) for method in methods}

    def _infer(self, seeds: Sequence[int]) -> Artifact:
        methods = [method for method in self.settings.methods if seeds[0] < method.seeds]
        scored_corpora = [*self.support, *self.queries] if self.split else self.queries
        parents: Origin = {"score": [], "combine": [], "preprocess": scored_corpora}
        for method in methods:
            for artifact in self.scores[method.name].artifacts:
                if artifact not in parents[artifact.stage]:
                    parents[artifact.stage].append(artifact)
        answering = [
            (
                method.name,
                [seed for seed in seeds if seed < method.seeds],
                answer_temperature(method),
                *self.scores[method.name],
            )
            for method in methods
        ]
        params = self._target() | {"any_seed": ANY_SEED, "methods": answering}
        words = {"seed": f"seed{seeds[0]}" if len(seeds) == 1 else f"seeds{seeds[0]}-{seeds[-1]}"}
        return self.add(Node("infer", words, params, parents))

    def _statistics(self, answers: list[Artifact]) -> Artifact:
        params = {"setup": JobSettings.without_model(self.settings), "analysis": Analysis.of(self.settings)}
        parents = self._transcripts() | {"infer": answers, "validate": [self.validate]}
        return self.add(Node("statistics", {}, params, parents))

    def _report(self) -> Artifact:
        parents = defaultdict(list)
        for artifact in self.nodes:
            if artifact.stage != "migrate":  # which changes no number
                parents[artifact.stage].append(artifact)
        params = {
            "settings": self.settings,
            "pins": self.fingerprints.pins,
            "parts": self.parts,
            "scores": {name: final.artifacts for name, final in self.scores.items()},
        }
        return self.add(Node("report", {}, params, dict(parents), modules=code_of(self.settings.parts)))
