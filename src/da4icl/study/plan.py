"""From settings, input checksums and the model lock to nodes. It imports no torch and reads no transcript."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from da4icl.corpus.listing import file_checksum, input_checksums
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.hashing import digest
from da4icl.method_settings import Bert, Method
from da4icl.settings import ModelSettings, Settings
from da4icl.study.branch import Branch, Data, Graph
from da4icl.study.node import Artifact, Node


@dataclass(frozen=True)
class Inputs:
    """All that the plan knows of the disk."""

    corpora: dict[str, str]  # by name, a digest of its files
    files: dict[str, str]  # by path, the checksums of retrieval functions, imported tables and the fold file
    model: LockedModel | None  # the study's, if a method runs on it
    encoders: dict[str, LockedModel]
    own_models: dict[str, LockedModel] = field(default_factory=dict)  # those that methods name, by their key

    @property
    def models(self) -> dict[str, LockedModel]:
        """By `Method.model_key`."""
        return ({"": self.model} if self.model else {}) | self.own_models


def named_files(method: Method) -> list[str]:
    return [name for part in method.parts for name in part.files]


def _encoders(settings: Settings) -> list[ModelSettings]:
    names = {method.encoder for method in settings.parts if isinstance(method, Bert)}
    return [ModelSettings(name=name, dtype="float32") for name in sorted(names)]


def _language_models(settings: Settings) -> dict[str, ModelSettings]:
    """The study's own comes first."""
    return dict(sorted({part.model_key: settings.model_of(part) for part in settings.parts if part.uses_llm}.items()))


def needed_models(settings: Settings) -> list[ModelSettings]:
    return [*_language_models(settings).values(), *_encoders(settings)]


def survey(settings: Settings, lock: ModelLock, cluster: bool = False) -> Inputs:
    files = [*(name for method in settings.methods for name in named_files(method)), settings.fold_file]
    models = {key: lock.pin(model, cluster) for key, model in _language_models(settings).items()}
    return Inputs(
        {corpus.name: digest(input_checksums(corpus)) for corpus in settings.corpora},
        {name: file_checksum(Path(name).expanduser()) for name in files if name},
        models.pop("", None),
        {encoder.name: lock.pin(encoder) for encoder in _encoders(settings)},
        models,
    )


class Plan:
    def __init__(self, settings: Settings, inputs: Inputs) -> None:
        self.settings, self.inputs = settings, inputs
        self.nodes: dict[Artifact, Node] = {}  # parents come before their children
        self._graph = Graph(settings, inputs.files, inputs.encoders, self.nodes)
        add, dumped = self._graph.add, settings.model_dump(mode="json")
        self._labels = {"labels": dumped["labels"]}
        self._prompting = self._labels | {key: dumped[key] for key in ("prompt", "max_transcript_tokens")}

        self._cards = {key: self._describe(model) for key, model in inputs.models.items()}
        self.corpora = {corpus["name"]: self._preprocess(corpus) for corpus in dumped["corpora"]}
        support = [self.corpora[settings.support]]
        queries = [artifact for name, artifact in self.corpora.items() if name != settings.support]
        everyone: dict[str, Any] = {"support": support, "queries": queries}

        splitting = {"splitting": settings.folds and [settings.folds, settings.fold_file]}
        params: dict[str, Any] = self._prompting | splitting | {"methods": dumped["methods"], "files": inputs.files}
        params["models"] = [[key, model.name] for key, model in inputs.models.items()]
        self.gate = add("validate", "the study", params, models=list(self._cards.values()), **everyone)

        # The whole support set is always a task, even with no query: new transcripts are scored by it.
        tasks, split = [Data(support, queries)], []
        if settings.folds:
            params = self._labels | splitting | {"source": inputs.files.get(settings.fold_file or "")}
            split = [add("split", f"{settings.folds} folds", params, support=support)]
            tasks += [Data(support, [], split, fold) for fold in range(settings.folds)]
        self.scores = {m.name: [a for data in tasks for a in self._score(m, data)] for m in settings.methods}
        for key, wanted in _language_models(settings).items():
            if (dtype := inputs.models[key].dtype) != "float32":
                add("noise", dtype, self._on(key), on=wanted, model=[self._cards[key]], support=support)

        seeds = range(max(method.seeds for method in settings.methods))
        inferred = [self._infer(seed, [*support * bool(split), *queries]) for seed in seeds]
        params = self._labels | {"methods": list(self.scores), "reference": settings.reference_method}
        add("statistics", "all methods", params, infer=inferred, validate=[self.gate], split=split, **everyone)
        stages = dict.fromkeys(artifact.stage for artifact in self.nodes)
        parents: dict[str, Any] = {stage: [a for a in self.nodes if a.stage == stage] for stage in stages}
        params = {"config": dumped, "scores": self.scores, "inputs": asdict(inputs)}
        self.report = add("report", "tables and figures", params, **parents)

    def _describe(self, model: LockedModel) -> Artifact:
        # The card is the same in every precision.
        params = {"model": asdict(model) | {"dtype": ""}, "chat_template": self.settings.prompt.chat_template}
        return self._graph.add("describe", model.name, params)

    def _preprocess(self, corpus: dict[str, Any]) -> Artifact:
        name = corpus["name"]
        params = {"corpus": corpus, "files": self.inputs.corpora[name], "grouped": name == self.settings.support}
        return self._graph.add("preprocess", name, self._labels | params)

    def _on(self, model_key: str) -> dict[str, Any]:
        return self._prompting | {"model": asdict(self.inputs.models[model_key])}

    def _branch(self, method: Method, data: Data) -> Branch:
        if not method.uses_llm:
            return Branch(self._graph, data, method, self._labels, [])
        return Branch(self._graph, data, method, self._on(method.model_key), [self._cards[method.model_key]])

    def _score(self, method: Method, data: Data) -> list[Artifact]:
        branches = [self._branch(part, data) for part in method.parts]
        if len(branches) == 1 and not method.calibrate:
            return branches[0].score()
        parents: dict[str, Any] = {f"scores {number}": branch.score() for number, branch in enumerate(branches)}
        parents |= {"held_out": [branch.tune() for branch in branches], "support": data.support, "split": data.split}
        title = method.name + f", fold {data.fold}" * (data.fold is not None)
        params = self._labels | {"calibrate": method.calibrate, "fold": data.fold}
        return [self._graph.add("combine", title, params, **parents)]

    def _infer(self, seed: int, queries: list[Artifact]) -> Artifact:
        methods = [method for method in self.settings.methods if seed < method.seeds]
        # Pairs, since a digest sorts a mapping's keys and the methods' order is the tables' order.
        temperatures = [[method.name, getattr(method, "temperature", 0.0)] for method in methods]
        scores: dict[str, Any] = {f"scores of {method.name}": self.scores[method.name] for method in methods}
        params = self._labels | {"seed": seed, "temperatures": temperatures}
        return self._graph.add("infer", f"seed {seed}", params, queries=queries, **scores)
