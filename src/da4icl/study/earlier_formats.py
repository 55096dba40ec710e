"""All that reads what earlier releases stored. Their artifacts are read where they lie, and never changed.

The cache of model passes, `model.lock`, exports and transcriptions need nothing here. In format 2 of a study, each
choice of demos and each fold has its own `index` artifact. In format 1, so has each method and fold in every stage.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from pydantic_core import to_jsonable_python

from da4icl.config.recorded import recorded_settings
from da4icl.config.study import Settings
from da4icl.corpus.files import file_checksum
from da4icl.corpus.overlap import groups
from da4icl.delivery import Delivery
from da4icl.engine.cache import COMPUTING, Cache
from da4icl.engine.lock import CACHE
from da4icl.errors import StudyError
from da4icl.files import link
from da4icl.fitting.fitted import Combination, Fitted, FittedPart
from da4icl.fitting.models import Models, Setup
from da4icl.fitting.scoring import with_choice
from da4icl.hashing import digest
from da4icl.methods.anchored import chooses_gamma
from da4icl.methods.base import Method
from da4icl.methods.delta_knn import DeltaKnn
from da4icl.methods.demos import Index, choose_demos
from da4icl.methods.registry import method_from
from da4icl.methods.task import Arrays, Prepared, Score, Task, inner_tasks
from da4icl.methods.tfidf import SPLITS, Tfidf, _vectorizer
from da4icl.methods.trained import Trained, seal, weights_file
from da4icl.report.run_record import RunRecord
from da4icl.retrieval import Transcript
from da4icl.study.artifacts import ARTIFACTS, RECORD, Artifact, Damaged, fold_in, read_rows, score_in
from da4icl.study.inputs import Inputs
from da4icl.study.study import Fold
from da4icl.user_code import Definition, UserFile, holding

if TYPE_CHECKING:
    import pandas as pd

# The code digests of the jobs that trained, tuned and scored BERT and LoRA in format 1, whose numbers are version 1.
_TRAINED_CODE = {
    "282360fedb012ce06eb6",
    "ab4562d21c8b88e41cbb",
    "036ccba719b79a68481e",
    "3001f2a52160f3db27c8",
    "bcd2f6e9a014569ef6bd",
    "edb349bfb63765e5a535",
}


class _OldArtifact(Artifact):
    """An artifact whose record has its job's `params` and `parents`. In format 1 that has no seal."""

    @classmethod
    def named(cls, stage: str, name: str) -> Self:
        return cls(ARTIFACTS / stage.removeprefix("extract_") / name)

    @cached_property
    def record(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, RecursionError):
            match record := json.loads((self.folder / RECORD).read_bytes()):
                case {"format": 1, "node": {"params": dict(), "parents": dict()}, "files": dict()}:
                    return dict(record)
        return super().record

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.record["node"]["params"])

    def parents(self, *roles: str) -> list[Self]:
        parents = self.record["node"]["parents"]
        return [self.named(*name) for role in roles for name in parents.get(role, ())]


class _Format2(Inputs):
    def demo_rows(self, index: Index) -> Iterable[Mapping[str, Any]]:
        for artifact in cast(list[_OldArtifact], self.having("demos.parquet")):
            if Index(**artifact.params["index"]) == index:
                fold = {"fold": artifact.params.get("fold")}
                yield from (row | fold for row in read_rows(artifact.file("demos.parquet")))


@dataclass
class _Format1(_Format2):
    # By the name of their file, the artifacts of the part's scores and of its held-out ones, for all folds.
    scored: Mapping[str, Sequence[_OldArtifact]] = field(default_factory=dict)

    def _read_by_score(self, role: str, fold: Fold | None) -> _OldArtifact:
        return next(shard for shard in self.scored["scores.parquet"] if fold_in(shard.params) == fold).parents(role)[0]

    def weights(self, method: Method, fold: Fold | None) -> Path:
        artifact = self._read_by_score("weights", fold)
        artifact.verify()
        return artifact.folder

    def tuning(self, method: Method, fold: Fold | None) -> dict[str, Any]:
        return {"chosen": json.loads(self._read_by_score("choice", fold).file("choice.json").read_bytes())}

    def prepared(self, method: Method, fold: Fold | None) -> Prepared:
        prepared = super().prepared(method, fold)
        if isinstance(method, DeltaKnn) and (index := method.needs.demos):  # whose demos were not stored
            return replace(prepared, demos=choose_demos(self.split(fold), index, prepared))
        return prepared

    def scores(self, method: Method, name: str, **allowed: Container[Any]) -> dict[Fold | None, list[Score]]:
        by_fold: dict[Fold | None, list[Score]] = defaultdict(list)
        for artifact in self.scored[name]:
            by_fold[fold_in(artifact.params)] += map(score_in, read_rows(artifact.file(name), **allowed))
        return by_fold


def _with_answer_turn(prompt: Any) -> Any:
    """A prompt as format 1 stored it, which had no `answer_turn`: the answer stood in the user's turn."""
    return {"answer_turn": "user"} | prompt if isinstance(prompt, dict) else prompt


def _format_1(
    settings: Settings, shards: Sequence[_OldArtifact], held_out: Sequence[_OldArtifact], models: Models
) -> _Format1:
    params = shards[0].params
    setup = Setup(
        labels=params.get("labels") or settings.labels,
        model=params.get("encoder", params.get("model")),
        prompt=_with_answer_turn(params.get("prompt")),
        max_transcript_tokens=params.get("max_transcript_tokens"),
    )
    roles = "support", "queries", "split", "embeddings", "main", "sub", "vectors", "weights", "choice"
    artifacts = dict.fromkeys([*(parent for shard in shards for parent in shard.parents(*roles)), *shards, *held_out])
    return _Format1(
        settings, setup, list(artifacts), models, scored={"scores.parquet": shards, "held_out.parquet": held_out}
    )


def _parts_in_format_1(run: Any, settings: Settings, method: Method, models: Models) -> Iterator[Inputs]:
    finals = [_OldArtifact.named(*name) for name in run["scores"][method.name]]
    if finals[0].kind != "combine":
        yield _format_1(settings, finals, [], models)
        return
    for number in range(len(method.parts)):
        shards = [shard for final in finals for shard in final.parents(f"scores {number}")]
        inputs = _format_1(settings, shards, [final.parents("held_out")[number] for final in finals], models)
        yield replace(inputs, artifacts=[*inputs.artifacts, *finals])


def _parts_in_format_2(run: Any, settings: Settings, method: Method, models: Models) -> Iterator[Inputs]:
    for by_role in run["parts"][method.name]:
        artifacts = [_OldArtifact.named(*name) for names in by_role.values() for name in names]
        shard = _OldArtifact.named(*by_role["score"][0])
        corpora = shard.parents("support", "queries", "split")
        yield _Format2(settings, Setup(**shard.params["setup"]), [*corpora, *artifacts], models)


def inputs_of(run: RunRecord, settings: Settings, method: Method, models: Models) -> list[Inputs]:
    """The artifacts of each part of a method, in a run of format 1 or 2."""
    parts_of = _parts_in_format_1 if run["format_version"] == 1 else _parts_in_format_2
    return list(parts_of(run, settings, method, models))


def upgraded_run(run: RunRecord) -> RunRecord:
    """A run.json whose config, and whose records of users' methods, mean today what they meant when it was written."""
    if run["format_version"] == 1:
        run["config"]["prompt"] = _with_answer_turn(run["config"].get("prompt"))
    if run["format_version"] == 2:
        for record in cast(list[dict[str, Any]], run.get("own_methods", [])):
            needs = record["needs"]
            record["needs"] = needs | {"demos": needs["main_index"], "sub_demos": needs["sub_index"]}
    return run


def checksums_of_results() -> dict[str, set[str]]:
    """For each file that the first release may have put into `results/`, the checksums that it may have had."""
    checksums = defaultdict(set)
    for folder in (ARTIFACTS / "report").glob("*/"):
        for path in filter(Path.is_file, folder.rglob("*") if (folder / RECORD).exists() else ()):
            checksums[path.relative_to(folder).as_posix()].add(file_checksum(path))
    return dict(checksums)


def with_text_digests(transcripts: "pd.DataFrame") -> "pd.DataFrame":
    """A run's transcripts.parquet with `group` and `text_digest`. Before version 0.3.0 it had the texts instead."""
    if "text" not in transcripts:
        return transcripts
    rows = transcripts.assign(named_participant=False)
    for _, corpus in rows.groupby("corpus"):
        rows.loc[corpus.index, "group"] = groups(corpus.to_dict("records"))
    return rows.assign(text_digest=rows["text"].map(digest))


# Trained weights, which in format 1 lay in artifacts alone


def _adopt_margins(method: Trained, task: Task, cached: Cache, names: Sequence[str], scores: Iterable[Score]) -> None:
    """`names` has the name of each seed's weights."""
    margins = {(score.corpus, score.id, score.seed): score.margin for score in scores}
    store = method.margin_store(task, cached)
    store.packages = ()
    for seed, name in enumerate(names):
        keys = method.margin_keys(task, name)
        known = store.find(set(keys))
        for query, key in zip(task.queries, keys, strict=True):
            if (query.corpus, query.id, seed) in margins and key not in known:  # a shard has only some
                store.add(key, np.array([margins[query.corpus, query.id, seed]], np.float32))
    store.flush()


def _adopt(artifact: _OldArtifact, settings: Settings, models: Models) -> None:
    method = method_from(artifact.params["method"])
    if not isinstance(method, Trained) or method.weights_version != 1:
        return
    # Its support corpus may have had another name than today's.
    support = next(read_rows(artifact.parents("support")[0].file("transcripts.parquet")))["corpus"]
    inputs = _format_1(settings.model_copy(update={"support": support}), [artifact], [], models)
    task = inputs.task(fold_in(artifact.params))
    if artifact.kind == "train":
        for seed in range(method.seeds):
            file = weights_file(method.store(task, models.cache), seed)
            if not file.exists():
                link(artifact.file(file.name), file)
                seal(file, [(package, "unrecorded") for package in (*COMPUTING, *method.packages)])
    elif method.version_of_margins(task) == 1 and artifact.kind == "score":
        files = artifact.parents("weights")[0].record["files"]
        names = [files[weights_file(Path(), seed).name]["sha256"] for seed in range(method.seeds)]
        _adopt_margins(method, task, models.cache, names, map(score_in, read_rows(artifact.file("scores.parquet"))))
    elif method.version_of_margins(task) == 1:
        held_out = list(map(score_in, read_rows(artifact.file("held_out.parquet"))))
        for inner in inner_tasks(task):
            _adopt_margins(method, inner, models.cache, method.held_out_names(inner), held_out)


def adopt_trained_weights(settings: Settings) -> None:
    """Puts the weights and margins of format 1 into the cache, where they are looked for now."""
    behind_results: list[_OldArtifact] = []
    for stamp in Path("results").glob(".stamp-*"):
        with suppress(Damaged):
            behind_results += _OldArtifact.named("report", stamp.name.removeprefix(".stamp-")).parents("train")
    folders = (folder for stage in ("train", "score", "tune") for folder in sorted((ARTIFACTS / stage).glob("*/")))
    artifacts = [_OldArtifact(folder) for folder in folders if re.fullmatch("[0-9a-f]+", folder.name)]
    models = Models(CACHE)
    # Of two trainings of one recipe the first wins, so those behind results/ go first.
    for artifact in sorted(artifacts, key=lambda artifact: artifact not in behind_results):
        with suppress(StudyError):
            if artifact.record["node"]["code"] in _TRAINED_CODE:
                _adopt(artifact, settings, models)


# Pickled estimators, which in format 1 name the internal classes of their release

ESTIMATORS_MODULE = "da4icl.estimators.public"


class _Fields(dict[str, Any]):
    """Stands in for a pickled object as a dict of its fields, or for a named tuple as a plain one."""

    def __new__(cls, *items: Any) -> Any:
        return items or super().__new__(cls)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state.get("__dict__", state), **state.get("__pydantic_extra__") or {})


def _own_method(definition: Definition) -> _Fields:
    """Stands in for a method of a user's class. Its file is run, since its settings may be of types from there."""
    _ = definition.value
    return _Fields()


# By their names in format 1, the classes and functions for which `_Fields` will not do.
_UNPICKLED_AS = {
    "Address": SimpleNamespace,
    "Definition": Definition,
    "Delivery": Delivery,
    "OwnFile": UserFile,
    "Score": Score,
    "Transcript": Transcript,
    "_blank": _own_method,
}


def upgrade_estimator(path: str | os.PathLike[str]) -> Any:
    """Opens an estimator that an earlier release saved with pickle or joblib. The file is not changed.

    `path` may also hold a pipeline or a search with such estimators in it. Like any pickle it can run code, so open
    only a file that you trust. Nothing is trained again, and the margins are the same.

    >>> import da4icl, joblib
    >>> joblib.dump(da4icl.upgrade_estimator("old.pkl"), "new.joblib")
    ['new.joblib']
    """
    from joblib.numpy_pickle import NumpyUnpickler, _validate_fileobject_and_memmap

    class Unpickler(NumpyUnpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module == ESTIMATORS_MODULE:
                return super().find_class("da4icl", name)
            if module.startswith("da4icl."):
                return _UNPICKLED_AS.get(name, _Fields)
            return super().find_class(module, name)

    with Path(path).open("rb") as file, _validate_fileobject_and_memmap(file, file.name) as (decompressed, _):
        return Unpickler(file.name, decompressed, ensure_native_byte_order=True).load()


class _UnsplitTfidf(Tfidf):
    """TF-IDF as the first estimators had it, which took a run of Chinese characters for one word."""

    def _fit_vectorizer(self, support: Sequence[Transcript]) -> tuple[Any, Any]:
        vectorizer = _vectorizer(splits_characters=False)
        return vectorizer, vectorizer.fit_transform([transcript.text for transcript in support])

    def learned(self, task: Task, prepared: Prepared) -> Arrays:
        return {name: array for name, array in super().learned(task, prepared).items() if name != SPLITS}


def _fitted(method: Method, state: Mapping[str, Any]) -> Fitted:
    """The fitted method in an estimator's state, whose `_folder` has the files that each part's `fit` wrote."""
    scratch = TemporaryDirectory(prefix="da4icl-")
    for name, contents in state["_folder"]["files"].items():
        file = Path(scratch.name, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(contents)
    parts = []
    held_out = []
    for number, entry in enumerate(method.parts):
        fields, (chosen, old_task, _, scores) = state["_parts"][number]
        part = entry.for_scoring().model_copy(update={"seeds": 1})
        if chooses_gamma(part):
            part = with_choice(part, chosen)
        setup = Setup.model_validate(fields)
        task = setup.task(old_task["support"])
        prepared = Prepared(weights=Path(scratch.name, str(number)) if part.is_fitted else None)
        learned = None
        if isinstance(part, Tfidf) and "_own_files" not in state:  # so it is from the release before the split
            learned = _UnsplitTfidf(name=part.name, use=part.use).learned(task, prepared)
        parts.append(FittedPart(part, setup, task, prepared, learned))
        held_out.append(scores)
    return Fitted(method, parts, Combination.fit(parts[0].task, method, held_out), scratch)


def estimator_state(
    state: Mapping[str, Any],
) -> tuple[dict[str, Any], tuple[Settings, Fitted, dict[str, UserFile]] | None]:
    """From an estimator's state in format 1: its attributes that are still in use, and its fit, if it has one."""
    gone = {"_engines", "_folder", "_parts", "_own_files", "settings_", "chosen_"}
    attributes = {name: value for name, value in state.items() if name not in gone}
    if "settings_" not in state:
        return attributes, None
    config = to_jsonable_python(state["settings_"])
    user_files = dict(state.get("_own_files", {}))
    with holding(user_files):
        settings = recorded_settings({"config": config}, "the pickled estimator", loaded=config["methods"][0]["name"])
        return attributes, (settings, _fitted(settings.methods[0], state), user_files)
