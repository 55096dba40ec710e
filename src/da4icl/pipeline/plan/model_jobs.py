"""The jobs of all the methods that share a model. Loading it is slow, so work is grouped by model and not by method."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from da4icl.methods.abilities import AsksModel, candidates_of
from da4icl.methods.base import Method
from da4icl.methods.needs import Work
from da4icl.methods.prompting.index import Index
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan.graph import Graph, Origin, code_of, in_role
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage.artifacts import Artifact, fold_name
from da4icl.settings import INNER_FOLDS


def _in_groups(methods: Iterable[Method], group_of: Callable[[Method], str]) -> list[list[Method]]:
    """The methods of each group. One whose group has no name stands alone."""
    groups = defaultdict(list)
    for method in methods:
        groups[group_of(method) or method.key].append(method)
    return list(groups.values())


def _kinds(methods: Sequence[Method]) -> str:
    """A job's word for its methods. It has their kinds and not their names, so that renaming one reruns nothing."""
    return "+".join(sorted({method.use for method in methods}))


def _tuning_work(method: Method) -> list[Work]:
    """What a method does in the inner folds of one support set."""
    needs = method.needs
    works = []
    if needs.scoring_work:
        works.append(needs.scoring_work.times(len(candidates_of(method))))
    if needs.vector_work:
        works.append(needs.vector_work)
    if needs.fitting_work:
        works.append(needs.fitting_work._replace(kept_bytes=0))
    return [work.in_one_of(INNER_FOLDS).times(INNER_FOLDS) for work in works]


def _has_noisy_margins(method: Method) -> bool:
    """Whether a method's margins are what `noise` measures: differences of logits, after demos."""
    index = method.needs.main_index
    return isinstance(method, AsksModel) and method.margin_is_logit and index is not None and index.pairs > 0


class ModelJobs:
    """Adds one model's jobs to a plan."""

    def __init__(self, graph: Graph, setup: JobSettings, shared: Origin) -> None:
        """`shared` has the corpora, the folds and the model's card."""
        self._graph = graph
        self._setup = setup
        self._shared = shared
        self._folds = graph.settings.folds or 0
        self._origins: dict[Method, Origin] = defaultdict(lambda: defaultdict(list))

    def add(self, holds_out: Mapping[Method, bool]) -> dict[Method, Origin]:
        """Gives each method's artifacts. `holds_out` has the methods, and whether each must score the support set."""
        methods = sorted(holds_out, key=lambda method: method.key)
        self._embed(methods)
        for method in methods:
            self._train(method)
            for fold in (None, *range(self._folds)):
                main = self._index(method, method.needs.main_index, fold, [])
                self._index(method, method.needs.sub_index, fold, main)
        self._extract_vectors(methods)
        tuned = [method for method in methods if holds_out[method]]
        for group in _in_groups(tuned, lambda method: "all groups" if method.needs.group else ""):
            self._tune(group)
        for group in _in_groups(methods, lambda method: method.needs.group):
            self._score(group)
        self._noise(methods)
        return {method: dict(self._origins[method]) for method in methods}

    def _parents(self, methods: Sequence[Method], *roles: str) -> Origin:
        """In each of these roles, what the methods share or have so far."""
        origins = [self._shared, *(self._origins[method] for method in methods)]
        return {role: in_role(origins, role) for role in roles}

    def _node(self, stage: str, words: dict[str, Any], params: dict[str, Any], parents: Origin) -> Node:
        return Node(stage, {"model": self._setup.model_name} | words, {"setup": self._setup} | params, parents)

    def _add(self, node: Node, users: Sequence[Method], role: str = "") -> Artifact:
        """Adds a job to the plan, and to the origins of the methods that use it. Its role is its stage, by default."""
        artifact = self._graph.add(node)
        for method in users:
            self._origins[method][role or node.stage].append(artifact)
        return artifact

    def _in_folds(self, works: Sequence[Work]) -> list[Work]:
        return [work.in_one_of(self._folds) for work in works for _ in range(self._folds)]

    def _add_running_methods(self, node: Node, methods: Sequence[Method], works: Iterable[Work | None]) -> None:
        """Adds a job that runs the methods' own code, for the whole support set and for each fold."""
        whole = [work for work in works if work]
        node = replace(
            node,
            files=self._graph.checksums(name for method in methods for name in method.needs.files),
            modules=code_of(methods),
            loads_model=any(method.needs.runs_network for method in methods),
            work=whole + self._in_folds(whole),
        )
        self._add(node, methods)

    def _embed(self, methods: Sequence[Method]) -> None:
        users = [
            method for method in methods if method.needs.support_phi or method.needs.vectors or method.needs.states
        ]
        if not users:
            return
        support_phi = any(method.needs.support_phi or method.needs.vectors for method in users)
        query_phi = any(method.needs.query_phi for method in users)
        with_states = any(method.needs.states for method in users)
        parents = self._parents(users, "describe", "support", "queries", "split")
        if not (query_phi or with_states):
            parents["queries"] = []
        if not with_states:
            parents["split"] = []
        names = [self._graph.nodes[corpus].params["corpus"].name for corpus in parents["support"] + parents["queries"]]
        params = {"support_phi": support_phi, "query_phi": query_phi, "with_states": with_states}
        node = self._node("embed", {"corpora": "+".join(names)}, params, parents)
        work = [Work(corpus=name, states="all" if with_states else "one") for name in names]
        self._add(replace(node, loads_model=True, work=work), users)

    def _train(self, method: Method) -> None:
        if method.is_fitted:
            parents = self._parents([method], "describe", "support", "split", "embed")
            node = self._node("train", {"method": method.use}, {"method": method}, parents)
            self._add_running_methods(node, [method], [method.needs.fitting_work])

    def _index(self, method: Method, index: Index | None, fold: int | None, main: list[Artifact]) -> list[Artifact]:
        """The job that chooses these demos, if the method has them. `main` is that of the same task's main demos."""
        if index is None:
            return []
        parents = self._parents([method], "describe", "support", "queries", "split", "embed", "train") | {"main": main}
        is_needed = {
            "queries": index.role == "main" and fold is None,
            "split": fold is not None,
            "embed": index.uses_embeddings,
            "train": index.is_fitted,
            "main": index.exclude_main,
        }
        parents |= {role: [] for role in is_needed if not is_needed[role]}
        words = {"retrieval": index.retrieval.rpartition(":")[2], "role": index.role, "fold": fold_name(fold)}
        params = {"index": index, "fold": fold, "learner": method if index.is_fitted else None}
        node = replace(self._node("index", words, params, parents), files=self._graph.checksums([index.own_file]))
        return [self._add(node, [method], index.role)]

    def _extract_vectors(self, methods: Sequence[Method]) -> None:
        users = [method for method in methods if method.needs.vectors]
        if not users:
            return
        parents = self._parents(users, "describe", "support", "split", "embed", "sub")
        work_by_index = {method.needs.sub_index: method.needs.vector_work for method in users}
        whole = [work for work in work_by_index.values() if work]
        work = self._in_folds(whole)
        if self._shared["queries"]:
            work = whole + work
        else:  # only `predict` asks anything of the whole support set, and it extracts the few vectors that it needs
            parents["sub"] = [index for index in parents["sub"] if self._graph.nodes[index].params["fold"] is not None]
        self._add(replace(self._node("extract_vectors", {}, {}, parents), loads_model=True, work=work), users)

    def _tune(self, methods: Sequence[Method]) -> None:
        # What a method fits to the whole support set has run the passes that each inner fold needs.
        parents = self._parents(methods, "describe", "support", "split", "embed", "train")
        node = self._node("tune", {"methods": _kinds(methods)}, {"methods": methods}, parents)
        self._add_running_methods(node, methods, [work for method in methods for work in _tuning_work(method)])

    def _score(self, methods: Sequence[Method]) -> None:
        parents = self._parents(methods, *self._shared, "embed", "main", "sub", "extract_vectors", "train")
        parents |= self._parents([method for method in methods if method.needs.chooses_gamma], "tune")
        shards = self._graph.settings.shards if any(method.needs.runs_network for method in methods) else 1
        works = [method.needs.scoring_work.times(1 / shards) for method in methods if method.needs.scoring_work]
        for shard in range(shards):
            words = {"methods": _kinds(methods), "shard": f"{shard + 1}of{shards}"}
            node = self._node("score", words, {"methods": methods, "shard": (shard, shards)}, parents)
            self._add_running_methods(node, methods, works)

    def _noise(self, methods: Sequence[Method]) -> None:
        model = self._setup.model
        if model and model.rounds_coarsely and not self._setup.quantity and any(map(_has_noisy_margins, methods)):
            node = self._node("noise", {}, {}, self._parents([], "describe", "support"))
            self._add(replace(node, loads_model=True), [])
