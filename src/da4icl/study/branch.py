"""The nodes that take one method from a support set to its scores: the whole support set, or one fold's."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from da4icl.engine.lock import LockedModel
from da4icl.hashing import source_digest
from da4icl.method_settings import Anchored, Bert, DeltaKnn, InContext, Index, Method, Probe
from da4icl.model_settings import ModelSettings
from da4icl.settings import Settings
from da4icl.study.node import Artifact, Node
from da4icl.study.work import Work, inner_work, scoring_work, training_work, vector_work


@dataclass
class Graph:
    """The plan while it is built."""

    settings: Settings
    files: dict[str, str]
    encoders: dict[str, LockedModel]
    nodes: dict[Artifact, Node]  # parents come before their children

    def add(
        self,
        stage: str,
        title: str,
        params: dict[str, Any],
        method: Method | None = None,
        work: Work | None = None,
        on: ModelSettings | None = None,
        **parents: Sequence[Artifact],
    ) -> Artifact:
        modules = [f"da4icl.study.stages.{stage}", *([f"da4icl.methods.{method.module}"] if method else [])]
        on = on or self.settings.model
        hints = {"device": on.device, "threads": on.threads, "work": work and work._asdict()}
        given = {role: list(group) for role, group in parents.items() if group}
        node = Node(stage, params, given, modules, source_digest(*modules), title, hints)
        return self.nodes.setdefault(node.artifact, node).artifact


@dataclass(frozen=True)
class Data:
    """A task's transcripts. With a fold, its queries are that fold of the support corpus."""

    support: list[Artifact]
    queries: list[Artifact]
    split: Sequence[Artifact] = ()
    fold: int | None = None


class Branch:
    def __init__(
        self, graph: Graph, data: Data, method: Method, base: dict[str, Any], model: Sequence[Artifact]
    ) -> None:
        """`base` holds the labels and, where the method has a model, the prompt and that model."""
        self._graph, self._data, self._method, self._base, self._model = graph, data, method, base, model
        self._on = graph.settings.model_of(method)
        self._scoring = method.for_scoring()
        self._own = {"method": self._scoring.model_dump(mode="json")}
        if isinstance(method, Bert):
            self._own["encoder"] = asdict(graph.encoders[method.encoder])

    def _add(
        self, stage: str, title: str, params: dict[str, Any], work: Work | None = None, **parents: Sequence[Artifact]
    ) -> Artifact:
        data = self._data
        if data.fold is not None:
            title, params = f"{title}, fold {data.fold}", params | {"fold": data.fold}
            work = work and work.in_one_of(self._graph.settings.folds or 1)
        method = self._method if "method" in params else None
        parents |= {"model": self._model, "support": data.support, "split": data.split}
        return self._graph.add(stage, title, self._base | params, method, work, self._on, **parents)

    def _embed(self, corpora: Iterable[Artifact]) -> list[Artifact]:
        graph = self._graph
        return [
            graph.add("embed", name, self._base, None, Work(corpus=name), self._on, model=self._model, corpus=[corpus])
            for corpus, name in {corpus: graph.nodes[corpus].title for corpus in corpora}.items()
        ]

    def _embeddings(self, queries: Sequence[Artifact] = ()) -> list[Artifact]:
        return self._embed([*self._data.support, *queries]) if self._method.uses_embeddings else []

    def _index(self, index: Index, main: Sequence[Artifact] = ()) -> Artifact:
        queries = self._data.queries if index.role == "main" else []
        return self._add(
            "index",
            f"{index.retrieval} {index.role} demos",
            {"index": index.model_dump(), "source": self._graph.files.get(index.own_file or "")},
            queries=queries,
            embeddings=self._embed([*self._data.support, *queries]) if index.uses_embeddings else [],
            main=main if index.exclude_main else [],
        )

    def _anchors(self, method: Anchored, main: Sequence[Artifact]) -> dict[str, Any]:
        index = method.sub_index
        sub = [self._index(index, main)] if index else []
        title, embeddings = f"{index.retrieval} sub-demos" if index else "μ alone", self._embed(self._data.support)
        vectors = self._add("extract_vectors", title, {}, vector_work(method), embeddings=embeddings, sub=sub)
        return {"sub": sub, "vectors": [vectors]}

    def _sources(self) -> dict[str, Any]:
        return {"sources": {name: self._graph.files[name] for name in self._method.files}}

    def _after_whole(self) -> list[Artifact]:
        """Any part of the support set needs passes that the whole one does, so its job waits and finds them done."""
        if not isinstance(self._method, DeltaKnn | Probe):
            return []
        return [Branch(self._graph, Data(self._data.support, []), self._method, self._base, self._model)._train()]

    def _train(self) -> Artifact:
        after = [] if self._data.fold is None else self._after_whole()
        return self._add(
            "train", self._method.name, self._own, None if after else training_work(self._scoring), after=after
        )

    def tune(self) -> Artifact:
        method = self._method
        # Calibration changes no held-out score, only which γ they favour.
        params = self._own | self._sources() | {"calibrate": method.calibrate and method.chooses_gamma}
        return self._add(
            "tune",
            method.name,
            params,
            inner_work(self._scoring),
            embeddings=self._embeddings(),
            after=self._after_whole(),
        )

    def score(self) -> list[Artifact]:
        method, data = self._method, self._data
        parents: dict[str, Any] = {"queries": data.queries}
        # The support set's φ is there for new transcripts, whose demos are yet to be chosen.
        parents["embeddings"] = self._embeddings(data.queries if isinstance(method, DeltaKnn) else ())
        if method.is_fitted:
            parents["weights"] = [self._train()]
        if isinstance(method, InContext) and method.main_index:
            parents["main"] = [self._index(method.main_index)]
        if isinstance(method, Anchored) and method.may_edit:
            parents |= self._anchors(method, parents["main"])
        if method.chooses_gamma:
            parents["choice"] = [self.tune()]
        is_costly = isinstance(method, InContext | Probe) or method.is_trained
        shards = self._graph.settings.shards if is_costly and (data.queries or data.fold is not None) else 1
        work = scoring_work(self._scoring)
        return [
            self._add(
                "score",
                method.name + f", shard {shard + 1} of {shards}" * (shards > 1),
                self._own | self._sources() | {"shard": [shard, shards]},
                work and work.times(1 / shards),
                **parents,
            )
            for shard in range(shards)
        ]
