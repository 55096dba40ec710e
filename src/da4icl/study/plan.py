"""From settings, input checksums and the model lock to nodes. It imports no torch and reads no transcript."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from da4icl.corpus.listing import file_checksum, input_checksums
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.hashing import digest, source_digest
from da4icl.method_settings import Anchored, Bert, Imported, InContext, Index, Method
from da4icl.settings import ModelSettings, Settings
from da4icl.study.node import Artifact, Node


@dataclass(frozen=True)
class Inputs:
    """All that the plan knows of the disk."""

    corpora: dict[str, str]  # by name, a digest of its files
    files: dict[str, str]  # by path, the checksums of retrieval functions and imported tables
    model: LockedModel | None
    encoders: dict[str, LockedModel]


def named_files(method: Method) -> list[str]:
    own = [index.own_file for index in (method.main_index, method.sub_index) if index and index.own_file]
    return [method.path] if isinstance(method, Imported) else own


def _encoders(settings: Settings) -> list[ModelSettings]:
    names = {method.encoder for method in settings.methods if isinstance(method, Bert)}
    return [ModelSettings(name=name, dtype="float32") for name in sorted(names)]


def needed_models(settings: Settings) -> list[ModelSettings]:
    return [settings.model] * any(method.uses_llm for method in settings.methods) + _encoders(settings)


def survey(settings: Settings, lock: ModelLock, cluster: bool = False) -> Inputs:
    methods = settings.methods
    return Inputs(
        {corpus.name: digest(input_checksums(corpus)) for corpus in settings.corpora},
        {name: file_checksum(Path(name).expanduser()) for method in methods for name in named_files(method)},
        lock.pin(settings.model, cluster) if any(method.uses_llm for method in methods) else None,
        {encoder.name: lock.pin(encoder) for encoder in _encoders(settings)},
    )


def _work(demos: int, per_query: float = 0, per_support: float = 0, corpus: str = "") -> dict[str, Any]:
    """How many prompts of how many demos a node runs, for estimates of its cost."""
    return {"demos": demos, "per_query": per_query, "per_support": per_support, "corpus": corpus}


class Plan:
    def __init__(self, settings: Settings, inputs: Inputs) -> None:
        self.settings, self.inputs = settings, inputs
        self.nodes: dict[Artifact, Node] = {}  # parents come before their children
        dumped = settings.model_dump(mode="json")
        self._labels = {"labels": dumped["labels"]}
        self._prompting = self._labels | {key: dumped[key] for key in ("prompt", "max_transcript_tokens")}

        params: dict[str, Any]
        self._model: list[Artifact] = []
        if inputs.model:
            self._prompting["model"] = asdict(inputs.model)
            # The card is the same in every precision.
            params = {"model": asdict(inputs.model) | {"dtype": ""}, "chat_template": settings.prompt.chat_template}
            self._model = [self._add("describe", inputs.model.name, params)]
        self.corpora = {
            corpus["name"]: self._add(
                "preprocess", corpus["name"], self._labels | {"corpus": corpus, "files": inputs.corpora[corpus["name"]]}
            )
            for corpus in dumped["corpora"]
        }
        self._support = [self.corpora[settings.support]]
        self._queries = [artifact for name, artifact in self.corpora.items() if name != settings.support]
        everyone: dict[str, Any] = {"support": self._support, "queries": self._queries}

        params = self._prompting | {"methods": dumped["methods"], "files": inputs.files}
        self.gate = self._add("validate", "the study", params, model=self._model, **everyone)
        self.scores = {method.name: self._score(method) for method in settings.methods}
        if inputs.model and inputs.model.dtype != "float32":
            self._add("noise", inputs.model.dtype, self._prompting, model=self._model, support=self._support)

        seeds = range(max(method.seeds for method in settings.methods))
        inferred = [self._infer(seed) for seed in seeds]
        params = self._labels | {"methods": list(self.scores), "reference": settings.reference_method}
        self._add("statistics", "all methods", params, infer=inferred, validate=[self.gate], **everyone)
        stages = dict.fromkeys(artifact.stage for artifact in self.nodes)
        parents: dict[str, Any] = {stage: [a for a in self.nodes if a.stage == stage] for stage in stages}
        params = {"config": dumped, "scores": self.scores, "inputs": asdict(inputs)}
        self.report = self._add("report", "tables and figures", params, **parents)

    def _add(
        self,
        stage: str,
        title: str,
        params: dict[str, Any],
        method: Method | None = None,
        work: dict[str, Any] | None = None,
        **parents: Sequence[Artifact],
    ) -> Artifact:
        modules = [f"da4icl.study.stages.{stage}", *([f"da4icl.methods.{method.module}"] if method else [])]
        hints = {"device": self.settings.model.device, "threads": self.settings.model.threads, "work": work}
        given = {role: list(group) for role, group in parents.items() if group}
        node = Node(stage, params, given, modules, source_digest(*modules), title, hints)
        return self.nodes.setdefault(node.artifact, node).artifact

    def _embed(self, corpora: Iterable[Artifact]) -> list[Artifact]:
        titles = {corpus: self.nodes[corpus].title for corpus in corpora}
        return [
            self._add("embed", name, self._prompting, work=_work(0, corpus=name), model=self._model, corpus=[corpus])
            for corpus, name in titles.items()
        ]

    def _index(self, index: Index, main: Sequence[Artifact] = ()) -> Artifact:
        queries = self._queries if index.role == "main" else []
        params = self._prompting | {"index": index.model_dump(), "source": self.inputs.files.get(index.own_file or "")}
        return self._add(
            "index",
            f"{index.retrieval} {index.role} demos",
            params,
            model=self._model,
            support=self._support,
            queries=queries,
            embeddings=self._embed([*self._support, *queries]) if index.uses_embeddings else [],
            main=main if index.exclude_main else [],
        )

    def _anchors(self, method: Anchored, main: Sequence[Artifact]) -> dict[str, Any]:
        index, sub, work = method.sub_index, [], None
        if index:
            sub, draws = [self._index(index, main)], index.seeds or 1
            each_query = 2 * method.n_pairs * draws if index.exclude_main else 0
            work = _work(2 * index.pairs, each_query, 0 if index.exclude_main else draws)
        parents: dict[str, Any] = {"model": self._model, "support": self._support, "sub": sub}
        title = f"{index.retrieval} sub-demos" if index else "μ alone"
        embeddings = self._embed(self._support)
        vectors = self._add("extract_vectors", title, self._prompting, work=work, embeddings=embeddings, **parents)
        return {"sub": sub, "vectors": [vectors]}

    def _score(self, method: Method) -> list[Artifact]:
        scoring = method.for_scoring()
        params = (self._prompting if method.uses_llm else self._labels) | {"method": scoring.model_dump(mode="json")}
        parents: dict[str, Any] = {"support": self._support, "model": self._model if method.uses_llm else []}
        shards, work = self.settings.shards if method.uses_llm or method.is_trained else 1, None
        if isinstance(method, Imported):
            params["source"] = self.inputs.files[method.path]
        if isinstance(method, Bert):
            params["encoder"] = asdict(self.inputs.encoders[method.encoder])
        if method.is_trained:
            # A backward pass costs about two forward ones.
            work = _work(0, per_support=3 * method.seeds * getattr(method, "epochs", 1))
            parents["weights"] = [self._add("train", method.name, params, method, work, **parents)]
            work = _work(0, method.seeds / shards)
        if isinstance(method, InContext):
            index = method.main_index
            parents["main"] = [self._index(index)] if index else []
            if isinstance(method, Anchored) and any(method.bands):
                parents |= self._anchors(method, parents["main"])
            drawn = (index and index.seeds) or (scoring.seeds if method.decode == "margin" and index else 1)
            work = _work(2 * method.n_pairs, drawn * (index.members if index else 1) / shards)
        return [
            self._add(
                "score",
                method.name + f", shard {shard + 1} of {shards}" * (shards > 1),
                params | {"shard": [shard, shards]},
                method,
                work,
                queries=self._queries,
                **parents,
            )
            for shard in range(shards)
        ]

    def _infer(self, seed: int) -> Artifact:
        methods = [method for method in self.settings.methods if seed < method.seeds]
        # Pairs, since a digest sorts a mapping's keys and the methods' order is the tables' order.
        temperatures = [[method.name, getattr(method, "temperature", 0.0)] for method in methods]
        scores: dict[str, Any] = {f"scores of {method.name}": self.scores[method.name] for method in methods}
        params = self._labels | {"seed": seed, "temperatures": temperatures}
        return self._add("infer", f"seed {seed}", params, queries=self._queries, **scores)
