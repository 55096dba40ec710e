"""The jobs of all the methods that share a model. Loading it is slow, so work is grouped by model and not by method."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from da4icl.config.study import Settings
from da4icl.methods.abilities import candidates_of
from da4icl.methods.base import Method
from da4icl.methods.needs import Work
from da4icl.methods.prompting.index import Index
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan.fingerprints import Fingerprints
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage.artifacts import Artifact, fold_name
from da4icl.settings import INNER_FOLDS

Origin = dict[str, list[Artifact]]  # by stage or role, the artifacts that one method needs


class Graph:
    """The plan while it is built."""

    def __init__(self, settings: Settings, found: Fingerprints) -> None:
        self.settings, self.found = settings, found
        self.nodes: dict[Artifact, Node] = {}  # parents come before their children

    def add(self, node: Node) -> Artifact:
        return self.nodes.setdefault(node.artifact, node).artifact

    def checksums(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.found.files[name] for name in names}

    @staticmethod
    def code_of(methods: Iterable[Method]) -> list[str]:
        """Of a class that is defined outside the package, only its bases count."""
        modules = {kind.__module__ for method in methods for kind in type(method).__mro__}
        return sorted(module for module in modules if module.startswith("da4icl.methods."))


def _grouped(methods: Iterable[Method], name: Callable[[Method], str]) -> list[list[Method]]:
    groups = defaultdict(list)
    for method in methods:
        groups[name(method) or method.key].append(method)
    return list(groups.values())


def _inner_work(method: Method) -> list[Work | None]:
    works = [
        method.needs.scoring_work and method.needs.scoring_work.times(len(candidates_of(method))),
        method.needs.vector_work,
    ]
    works.append(method.needs.fitting_work and method.needs.fitting_work._replace(kept_bytes=0))
    return [work and work.in_one_of(INNER_FOLDS).times(INNER_FOLDS) for work in works]


class ModelJobs:
    def __init__(self, graph: Graph, setup: JobSettings, shared: Origin) -> None:
        """`shared` has the corpora, the folds and the model's card."""
        self._graph, self._setup, self._shared = graph, setup, shared
        self._folds = graph.settings.folds or 0
        self._origins: dict[Method, Origin] = defaultdict(lambda: defaultdict(list))

    def of(self, held_out: Mapping[Method, bool]) -> dict[Method, Origin]:
        """`held_out` has each method, and whether it must also score the support set."""
        methods = sorted(held_out, key=lambda method: method.key)
        self._embed([m for m in methods if m.needs.support_phi or m.needs.vectors or m.needs.states])
        for method in methods:
            self._train(method)
            for fold in (None, *range(self._folds)):
                main = self._index(method, method.needs.main_index, fold, [])
                self._index(method, method.needs.sub_index, fold, main)
        self._extract([method for method in methods if method.needs.vectors])
        for group in _grouped(filter(held_out.get, methods), lambda method: method.needs.group and "any"):
            self._tune(group)
        for group in _grouped(methods, lambda method: method.needs.group):
            self._score(group)
        has_margins = self._shared["describe"] and not self._setup.quantity
        if has_margins and self._setup.model and self._setup.model.rounds_coarsely:
            self._add("noise", [], {}, {}, self._parents([], "describe", "support"), loads_model=True)
        return {method: dict(self._origins[method]) for method in methods}

    def _parents(self, methods: Sequence[Method], *roles: str) -> Origin:
        own = ((role, [a for method in methods for a in self._origins[method].get(role, ())]) for role in roles)
        return {role: list(dict.fromkeys(self._shared.get(role, found))) for role, found in own}

    def _add(
        self,
        stage: str,
        users: Sequence[Method],
        words: dict[str, Any],
        params: dict[str, Any],
        parents: Origin,
        **more: Any,
    ) -> Artifact:
        words, params = {"model": self._setup.model_name} | words, {"setup": self._setup} | params
        artifact = self._graph.add(Node(stage, words, params, parents, **more))
        for method in users:
            self._origins[method][params["index"].role if stage == "index" else stage].append(artifact)
        return artifact

    def _in_every_task(self, works: Iterable[Work | None]) -> list[Work]:
        given = list(filter(None, works))
        return given + [work.in_one_of(self._folds) for work in given for _ in range(self._folds)]

    def _running(self, methods: Sequence[Method], works: Iterable[Work | None]) -> dict[str, Any]:
        """For a job that runs the methods' own code."""
        return {
            "files": self._graph.checksums(name for method in methods for name in method.needs.files),
            "modules": self._graph.code_of(methods),
            "loads_model": any(method.needs.runs_network for method in methods),
            "work": self._in_every_task(works),
        }

    def _embed(self, users: Sequence[Method]) -> None:
        params = {
            "support_phi": any(method.needs.support_phi or method.needs.vectors for method in users),
            "query_phi": any(method.needs.query_phi for method in users),
            "with_states": any(method.needs.states for method in users),
        }
        parents = self._parents(users, "describe", "support", "queries", "split")
        parents["queries"] *= params["query_phi"] or params["with_states"]
        parents["split"] *= params["with_states"]
        names = [self._graph.nodes[corpus].params["corpus"].name for corpus in parents["support"] + parents["queries"]]
        work = [Work(corpus=name, states="all" if params["with_states"] else "one") for name in names]
        if users:
            self._add("embed", users, {"corpora": "+".join(names)}, params, parents, loads_model=True, work=work)

    def _train(self, method: Method) -> None:
        if method.is_fitted:
            parents = self._parents([method], "describe", "support", "split", "embed")
            running = self._running([method], [method.needs.fitting_work])
            self._add("train", [method], {"method": method.use}, {"method": method}, parents, **running)

    def _index(self, method: Method, index: Index | None, fold: int | None, main: list[Artifact]) -> list[Artifact]:
        if index is None:
            return []
        parents = self._parents([method], "describe", "support", "queries", "split", "embed", "train")
        needs = {"queries": index.role == "main" and fold is None, "split": fold is not None}
        needs |= {"embed": index.uses_embeddings, "train": index.is_fitted}
        parents = {role: group * needs.get(role, True) for role, group in parents.items()}
        words = {"retrieval": index.retrieval.rpartition(":")[2], "role": index.role, "fold": fold_name(fold)}
        params = {"index": index, "fold": fold, "learner": method if index.is_fitted else None}
        files = self._graph.checksums(filter(None, [index.own_file]))
        return [self._add("index", [method], words, params, parents | {"main": main * index.exclude_main}, files=files)]

    def _extract(self, users: Sequence[Method]) -> None:
        if users:
            work = self._in_every_task({method.needs.sub_index: method.needs.vector_work for method in users}.values())
            parents = self._parents(users, "describe", "support", "split", "embed", "sub")
            self._add("extract_vectors", users, {}, {}, parents, loads_model=True, work=work)

    def _tune(self, methods: Sequence[Method]) -> None:
        running = self._running(methods, (work for method in methods for work in _inner_work(method)))
        parents = self._parents(methods, "describe", "support", "split", "embed", "train")
        # What a method fits to the whole support set has run the passes that each inner fold needs.
        self._add("tune", methods, self._named(methods), {"methods": methods}, parents, **running)

    def _score(self, methods: Sequence[Method]) -> None:
        parents = self._parents(methods, *self._shared, "embed", "main", "sub", "extract_vectors", "train")
        parents |= self._parents([method for method in methods if method.needs.chooses_gamma], "tune")
        shards = self._graph.settings.shards if any(method.needs.runs_network for method in methods) else 1
        running = self._running(
            methods, (m.needs.scoring_work and m.needs.scoring_work.times(1 / shards) for m in methods)
        )
        for shard in range(shards):
            words = self._named(methods) | {"shard": f"{shard + 1}of{shards}"}
            self._add("score", methods, words, {"methods": methods, "shard": (shard, shards)}, parents, **running)

    @staticmethod
    def _named(methods: Sequence[Method]) -> dict[str, str]:
        # By kind and not by name, so that renaming a method reruns nothing.
        return {"methods": "+".join(sorted({method.use for method in methods}))}
