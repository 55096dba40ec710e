"""Studies in format 1, where each method and fold had artifacts of its own, named by a bare key.

They are read where they lie, and never changed. The frozen model's memo needs no migration.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from da4icl.engine.memo import COMPUTING
from da4icl.errors import StudyError
from da4icl.files import link
from da4icl.methods.base import Method
from da4icl.methods.finetuned.base import Trained, seal, weights_file
from da4icl.methods.fitting.folds import inner_tasks
from da4icl.methods.fitting.steps import main_demos
from da4icl.methods.registry import method_from
from da4icl.methods.task import Prepared, Score, Task, Vectors
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import ARTIFACTS, Artifact, Damaged
from da4icl.pipeline.storage.finished import Finished, StoredPart
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.pipeline.storage.results_folder import RESULTS
from da4icl.settings import ModelSettings

# The code digests of the jobs that trained, tuned and scored BERT and LoRA. Their numbers are those of version 1.
_TRAINED_CODE = {
    "282360fedb012ce06eb6",
    "ab4562d21c8b88e41cbb",
    "036ccba719b79a68481e",
    "3001f2a52160f3db27c8",
    "bcd2f6e9a014569ef6bd",
    "edb349bfb63765e5a535",
}
# For each field of `JobInputs`: the parents' role, and their file.
_INPUTS = {
    "card": ("model", "card.json"),
    "tokenizer": ("model", "tokenizer.json"),
    "support": ("support", "transcripts.parquet"),
    "queries": ("queries", "transcripts.parquet"),
    "folds": ("split", "folds.parquet"),
    "embeddings": ("embeddings", "embeddings.parquet"),
    "main_demos": ("main", "demos.parquet"),
    "sub_demos": ("sub", "demos.parquet"),
    "vectors": ("vectors", "vectors.h5"),
    "fitted": ("weights", "node.json"),
    "choices": ("choice", "choice.json"),
}


def _scores(artifacts: Iterable[Artifact], name: str = schemas.SCORE_FILE) -> list[Score]:
    return [Score(**row) for artifact in artifacts for row in schemas.read_rows(artifact.folder / name)]


class _Data(JobInputs):
    """Each file is for one method and one fold."""

    @classmethod
    def of(cls, artifact: Artifact, on: ModelSettings) -> Self:
        params, parents = artifact.params, artifact.parents()
        given = {key: params.get(key) for key in ("labels", "prompt", "max_transcript_tokens")}
        setup = JobSettings(
            **given, model=params.get("encoder", params.get("model")), device=on.device, threads=on.threads
        )
        files: Any = {
            field: [a.folder / name for a in parents.get(role, ())] for field, (role, name) in _INPUTS.items()
        }
        return cls(setup, **files, is_finished=True)

    def vectors_of(self, fold: int | None) -> Vectors:
        return super().vectors_of(None)

    def weights(self, method: Method, fold: int | None) -> Path:
        return self._fitted[""]

    def choice(self, method: Method, fold: int | None) -> dict[str, Any]:
        return {"gamma": json.loads(Artifact.holding(self.choices[0]).file("choice.json").read_bytes())["gamma"]}

    def prepared(self, method: Method, fold: int | None) -> Prepared:
        known = super().prepared(method, fold)
        # Delta-KNN's demos were not stored.
        return known if self.main_demos else replace(known, main=main_demos(self.task(fold), method, known))


class FinishedInFormat1(Finished):
    def _finals(self, fold: int | None) -> list[Artifact]:
        finals = map(Artifact._make, self.run["scores"][self.method.name])
        return [final for final in finals if final.params.get("fold") == fold]

    def scores(self) -> dict[int | None, list[Score]]:
        return {fold: _scores(self._finals(fold)) for fold in (None, *range(self.settings.folds or 0))}

    def parts(self, fold: int | None) -> list[StoredPart]:
        finals, found = self._finals(fold), []
        parents = finals[0].parents() if finals[0].stage == "combine" else {"scores 0": finals, "held_out": []}
        for number, part in enumerate(self.method.parts):
            shards, tuned = parents[f"scores {number}"], parents["held_out"][number : number + 1]
            data = _Data.of(shards[0], self.settings.model_of(part))
            found.append(StoredPart(part.for_scoring(), data, _scores(shards), _scores(tuned, schemas.HELD_OUT)))
        return found


def shown_in_format_1() -> list[Artifact]:
    return [Artifact("report", path.name.removeprefix(".stamp-")) for path in RESULTS.glob(".stamp-*")]


def trained_in_format_1() -> list[Artifact]:
    found = []
    for stage in ("train", "score", "tune"):
        for folder in sorted((ARTIFACTS / stage).glob("*/")):
            with suppress(Damaged):
                artifact = Artifact(stage, folder.name)
                if re.fullmatch("[0-9a-f]+", folder.name) and artifact.record()["node"]["code"] in _TRAINED_CODE:
                    found.append(artifact)
    return found


def _adopt_weights(artifact: Artifact, method: Trained, data: JobInputs, task: Task) -> None:
    for seed in range(method.seeds):
        kept = weights_file(method.store(task, data.cache), seed)
        if not kept.exists():
            link(artifact.file(kept.name), kept)
            seal(kept, [(package, "unrecorded") for package in (*COMPUTING, *method.packages)])


def _adopt_margins(method: Trained, data: JobInputs, task: Task, names: Sequence[str], scores: Sequence[Score]) -> None:
    margins, memo = {score[:3]: score.margin for score in scores}, method.margin_memo(task, data.cache)
    memo.packages, memo.is_optional = (), False
    for seed, name in enumerate(names):
        for query, key in zip(task.queries, method.margin_keys(task, name), strict=True):
            if (query.corpus, query.id, seed) in margins:  # a shard has only some
                memo.add(key, np.array([margins[query.corpus, query.id, seed]], np.float32))
    memo.flush()


def _adopt(artifact: Artifact) -> None:
    method, data = method_from(artifact.params["method"]), _Data.of(artifact, ModelSettings())
    if not isinstance(method, Trained) or method.weights_version != 1:
        return
    task = data.task(artifact.params.get("fold"))
    if artifact.stage == "train":
        _adopt_weights(artifact, method, data, task)
    elif method.version_of_margins(task) == 1 and artifact.stage == "score":
        files = artifact.parents()["weights"][0].record()["files"]
        names = [files[weights_file(Path(), seed).name]["sha256"] for seed in range(method.seeds)]
        _adopt_margins(method, data, task, names, _scores([artifact]))
    elif method.version_of_margins(task) == 1:
        held_out = _scores([artifact], schemas.HELD_OUT)
        for inner in inner_tasks(task):
            _adopt_margins(method, data, inner, method.held_out_names(inner), held_out)


def adopt(earlier: Sequence[Artifact]) -> int:
    """Puts weights and margins where they are looked for now. Gives how many of the artifacts were whole."""
    shown = {a for report in shown_in_format_1() if report.is_done for a in report.parents().get("train", ())}
    adopted = 0
    # Of two trainings of one recipe the first wins, so those behind results/ lead.
    for artifact in sorted(earlier, key=lambda artifact: artifact not in shown):
        with suppress(StudyError):
            _adopt(artifact)
            adopted += 1
    return adopted
