"""The jobs of all the methods that share a model. Loading it is slow, so work is grouped by model and not by method."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from da4icl.methods.abilities import AsksModel, candidates_of
from da4icl.methods.base import Method
from da4icl.methods.needs import Work
from da4icl.methods.prompting.index import Index
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan.graph import Graph, Origin, code_of, in_role
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage.artifacts import Artifact
from da4icl.pipeline.storage.outer_folds import fold_name, fold_of
from da4icl.settings import INNER_FOLDS


@dataclass
class Use:
    """What the study's methods ask of a part that they share. Each is a number of draws of the folds."""

    scored: int = 0
    tuned: int = 0  # in how many it must also score the support set

    def add(self, draws: int, holds_out: bool) -> None:
        """Lets the part serve one more method, which runs in this many draws."""
        self.scored = max(self.scored, draws)
        if holds_out:
            self.tuned = max(self.tuned, draws)


WorkOf = Callable[[Method], Iterable[Work | None]]  # what a method does in one job, for the whole support set


def _in_groups(methods: Iterable[Method], group_of: Callable[[Method], str]) -> list[list[Method]]:
    """The methods of each group. One whose group has no name stands alone."""
    groups = defaultdict(list)
    for method in methods:
        groups[group_of(method) or method.key].append(method)
    return list(groups.values())


def _kinds(methods: Sequence[Method]) -> str:
    """A job's word for its methods. It has their kinds and not their names, so that renaming one reruns nothing."""
    return "+".join(sorted({method.use for method in methods}))


def _in_inner_folds(works: Iterable[Work]) -> list[Work]:
    return [work.in_one_of(INNER_FOLDS).times(INNER_FOLDS) for work in works]


def _answering_work(method: Method) -> list[Work]:
    """What it takes for each of a fitted method's candidates to answer one task's queries."""
    needs = method.needs
    works = []
    if needs.scoring_work:
        works.append(needs.scoring_work.times(len(candidates_of(method))))
    if needs.vector_work:
        works.append(needs.vector_work)
    return works


def _fitting_work(method: Method) -> list[Work]:
    """What it takes to fit a method to one support set."""
    needs = method.needs
    works = [needs.fitting_work] if needs.fitting_work else []
    if needs.fits_readout:
        readouts = len(candidates_of(method)) * (method.seeds if needs.seeds else 1)
        works += [*_in_inner_folds(_answering_work(method)), Work(fits_a_block=readouts)]
    return works


def _tuning_work(method: Method) -> list[Work]:
    """What a method does in the inner folds of one support set."""
    fitting = [work._replace(kept_bytes=0) for work in _fitting_work(method)]
    return _in_inner_folds([*_answering_work(method), *fitting])


def _by_labels(method: Method) -> Method | None:
    """The twin of a method that reads the states: the same prompts, read by their label logits."""
    return method.model_copy(update={"readout": "labels"}) if method.needs.fits_readout else None


def _served_by_twins(draws: Mapping[Method, int]) -> set[Method]:
    """The methods whose passes are all run anyway, for one that differs only in reading the states."""
    served = set()
    for method in draws:
        by_labels = _by_labels(method)
        if by_labels and by_labels in draws and draws[by_labels] <= draws[method]:
            served |= {by_labels, by_labels.model_copy(update={"seeds": 1})}  # the latter as it runs in one draw
    return served


def _has_noisy_margins(method: Method) -> bool:
    """Whether a method's margins are what `noise` measures: differences of logits, after demos."""
    if method.needs.fits_readout:
        return False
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
        self._draws = graph.settings.draws
        self._uses: Mapping[Method, Use] = {}
        self._origins: dict[Method, Origin] = defaultdict(lambda: defaultdict(list))

    def add(self, uses: Mapping[Method, Use]) -> dict[Method, Origin]:
        """Gives each method's artifacts. `uses` has the methods, and what is asked of each."""
        self._uses = uses
        methods = sorted(uses, key=lambda method: method.key)
        self._embed(methods)
        for method in methods:
            self._train(method)
            for fold in (None, *range(self._folds)):
                main = self._index(method, method.needs.main_index, fold, [])
                self._index(method, method.needs.sub_index, fold, main)
        self._extract_vectors(methods)
        tuned = [method for method in methods if uses[method].tuned]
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

    def _in_folds(self, method: Method, work_of: WorkOf, draws: int) -> list[Work]:
        """A method's work in the folds of this many draws. A seed's own draw has the work of one seed."""
        if self._graph.settings.redraw_folds:
            method = method.model_copy(update={"seeds": 1})
        if isinstance(method, AsksModel) and method.needs.main_index is None:
            draws = 1  # prompts without demos are the same in every draw
        return [work.in_one_of(self._folds) for work in work_of(method) if work for _ in range(self._folds * draws)]

    def _add_running_methods(
        self, node: Node, draws: Mapping[Method, int], work_of: WorkOf, has_whole: bool = True
    ) -> None:
        """Adds a job that runs the methods' own code, for the whole support set and for each fold of their draws."""
        methods = list(draws)
        whole = [work for method in methods for work in work_of(method) if work]
        in_folds = [work for method in methods for work in self._in_folds(method, work_of, draws[method])]
        node = replace(
            node,
            files=self._graph.checksums(name for method in methods for name in method.input_files),
            modules=code_of(methods),
            loads_model=any(method.needs.runs_network for method in methods),
            work=whole + in_folds if has_whole else in_folds,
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
        # The prompts of methods without demos are this job's, so it reads for them what they will ask.
        zero_shot = [method for method in methods if isinstance(method, AsksModel) and not method.needs.main_index]
        params["layers"] = self._graph.settings.report.layers and bool(zero_shot)
        params["arrow_states"] = any(method.needs.fits_readout for method in zero_shot)
        node = self._node("embed", {"corpora": "+".join(names)}, params, parents)
        work = [Work(corpus=name, states="all" if with_states else "one") for name in names]
        self._add(replace(node, loads_model=True, work=work), users)

    def _train(self, method: Method) -> None:
        if method.is_fitted:
            parents = self._parents([method], "describe", "support", "split", "embed")
            draws = self._uses[method].scored
            # With no other corpus only `predict` needs the whole support set's readout, which is costly. It fits that.
            has_whole = bool(self._shared["queries"]) or not method.needs.fits_readout
            params = {"method": method, "draws": draws, "has_whole": has_whole}
            node = self._node("train", {"method": method.use}, params, parents)
            self._add_running_methods(node, {method: draws}, _fitting_work, has_whole)

    def _index(self, method: Method, index: Index | None, fold: int | None, main: list[Artifact]) -> list[Artifact]:
        """The job that chooses these demos for this fold of every draw. `main` is that of those tasks' main demos."""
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
        words = {"retrieval": index.retrieval.rpartition(":")[2], "role": index.role, "fold": fold_name(fold_of(fold))}
        draws = [None] if fold is None else list(self._draws[: self._uses[method].scored])
        params = {"index": index, "fold": fold, "draws": draws, "learner": method if index.is_fitted else None}
        node = replace(self._node("index", words, params, parents), files=self._graph.checksums([index.own_file]))
        return [self._add(node, [method], index.role)]

    def _extract_vectors(self, methods: Sequence[Method]) -> None:
        users = [method for method in methods if method.needs.vectors]
        if not users:
            return
        parents = self._parents(users, "describe", "support", "split", "embed", "sub")
        # Of the methods that share an index, the one with the most draws stands for all.
        most_draws_last = sorted(users, key=lambda method: self._uses[method].scored)
        by_index = {method.needs.sub_index: method for method in most_draws_last}
        whole = [method.needs.vector_work for method in by_index.values() if method.needs.vector_work]
        work = []
        for method in by_index.values():
            work += self._in_folds(method, lambda method: [method.needs.vector_work], self._uses[method].scored)
        if self._shared["queries"]:
            work = whole + work
        else:  # only `predict` asks anything of the whole support set, and it extracts the few vectors that it needs
            parents["sub"] = [index for index in parents["sub"] if self._graph.nodes[index].params["fold"] is not None]
        self._add(replace(self._node("extract_vectors", {}, {}, parents), loads_model=True, work=work), users)

    def _tune(self, methods: Sequence[Method]) -> None:
        # What a method fits to the whole support set has run the passes that each inner fold needs.
        parents = self._parents(methods, "describe", "support", "split", "embed", "train")
        # A readout of the states has run those of its twin that reads the labels.
        twins = [method for method in self._uses if _by_labels(method) in methods]
        parents |= self._parents([*methods, *twins], "train")
        draws = {method: self._uses[method].tuned for method in methods}
        params = {"methods": methods, "draws": {method.key: draws[method] for method in methods}}
        node = self._node("tune", {"methods": _kinds(methods)}, params, parents)
        self._add_running_methods(node, draws, _tuning_work)

    def _score(self, methods: Sequence[Method]) -> None:
        parents = self._parents(methods, *self._shared, "embed", "main", "sub", "extract_vectors", "train")
        parents |= self._parents([method for method in methods if method.needs.chooses_gamma], "tune")
        shards = self._graph.settings.shards if any(method.needs.runs_network for method in methods) else 1
        draws = {method: self._uses[method].scored for method in methods}
        params = {"methods": methods, "draws": {method.key: draws[method] for method in methods}}
        layers = self._graph.settings.report.layers and any(isinstance(method, AsksModel) for method in methods)
        served = _served_by_twins(draws)

        def work_of(method: Method) -> list[Work]:
            if method in served:
                return []
            return [method.needs.scoring_work.times(1 / shards)] if method.needs.scoring_work else []

        for shard in range(shards):
            words = {"methods": _kinds(methods), "shard": f"{shard + 1}of{shards}"}
            node = self._node("score", words, params | {"shard": (shard, shards), "layers": layers}, parents)
            self._add_running_methods(node, draws, work_of)

    def _noise(self, methods: Sequence[Method]) -> None:
        model = self._setup.model
        if model and model.rounds_coarsely and not self._setup.quantity and any(map(_has_noisy_margins, methods)):
            node = self._node("noise", {}, {}, self._parents([], "describe", "support"))
            self._add(replace(node, loads_model=True), [])
