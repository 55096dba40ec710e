"""Studies in format 1, where each method and fold had artifacts of its own, named by a bare key.

They are read where they lie, and never changed. The frozen model's memo needs no migration.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from da4icl.config.recorded import with_turn_of_format_1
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
from da4icl.pipeline.storage.artifacts import Artifact
from da4icl.pipeline.storage.finished import Finished, StoredPart
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.pipeline.storage.outer_folds import Fold, fold_of
from da4icl.pipeline.storage.results_folder import RESULTS
from da4icl.settings import ModelSettings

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


class _InputsInFormat1(JobInputs):
    """A job's inputs, of which each file is for one method and one fold."""

    @classmethod
    def of(cls, artifact: Artifact, on: ModelSettings) -> Self:
        params = artifact.params
        prompting = {key: params.get(key) for key in ("labels", "prompt", "max_transcript_tokens")}
        prompting["prompt"] = with_turn_of_format_1(prompting["prompt"])
        model = params.get("encoder", params.get("model"))
        setup = JobSettings(**prompting, model=model, device=on.device, threads=on.threads)
        parents = artifact.parents()
        files: dict[str, Any] = {}
        for field, (role, name) in _INPUTS.items():
            files[field] = [parent.folder / name for parent in parents.get(role, ())]
        return cls(setup, **files, is_finished=True)

    def vectors_of(self, fold: Fold | None) -> Vectors:
        return super().vectors_of(None)

    def weights(self, method: Method, fold: Fold | None) -> Path:
        return self._fitted[""]

    def choice(self, method: Method, fold: Fold | None) -> dict[str, Any]:
        return {"gamma": json.loads(Artifact.holding(self.choices[0]).file("choice.json").read_bytes())["gamma"]}

    def prepared(self, method: Method, fold: Fold | None) -> Prepared:
        known = super().prepared(method, fold)
        # Delta-KNN's demos were not stored.
        return known if self.main_demos else replace(known, main=main_demos(self.task(fold), method, known))


class FinishedInFormat1(Finished):
    """A method of a run in format 1."""

    def _finals(self, fold: Fold | None) -> list[Artifact]:
        finals = map(Artifact._make, self.run["scores"][self.method.name])
        return [final for final in finals if fold_of(final.params.get("fold")) == fold]

    def scores(self) -> dict[Fold | None, list[Score]]:
        return {fold: _scores(self._finals(fold)) for fold in self.folds}

    def parts(self, fold: Fold | None) -> list[StoredPart]:
        finals = self._finals(fold)
        parents = finals[0].parents() if finals[0].stage == "combine" else {"scores 0": finals, "held_out": []}
        parts = []
        for number, part in enumerate(self.method.parts):
            shards = parents[f"scores {number}"]
            held_out = _scores(parents["held_out"][number : number + 1], schemas.HELD_OUT)
            inputs = _InputsInFormat1.of(shards[0], self.settings.model_of(part))
            parts.append(StoredPart(part.for_scoring(), inputs, _scores(shards), held_out))
        return parts


def shown_in_format_1() -> list[Artifact]:
    """The report that `results/` shows, if that is in format 1."""
    return [Artifact("report", path.name.removeprefix(".stamp-")) for path in RESULTS.glob(".stamp-*")]


def _adopt_weights(artifact: Artifact, method: Trained, inputs: JobInputs, task: Task) -> None:
    for seed in range(method.seeds):
        file = weights_file(method.store(task, inputs.cache), seed)
        if not file.exists():
            link(artifact.file(file.name), file)
            seal(file, [(package, "unrecorded") for package in (*COMPUTING, *method.packages)])


def _adopt_margins(
    method: Trained, inputs: JobInputs, task: Task, names: Sequence[str], scores: Sequence[Score]
) -> None:
    """`names` has the name of each seed's weights."""
    margins = {(score.corpus, score.id, score.seed): score.margin for score in scores}
    memo = method.margin_memo(task, inputs.cache)
    memo.packages = ()
    memo.is_optional = False
    for seed, name in enumerate(names):
        for query, key in zip(task.queries, method.margin_keys(task, name), strict=True):
            if (query.corpus, query.id, seed) in margins:  # a shard has only some
                memo.add(key, np.array([margins[query.corpus, query.id, seed]], np.float32))
    memo.flush()


def _adopt(artifact: Artifact) -> None:
    method = method_from(artifact.params["method"])
    inputs = _InputsInFormat1.of(artifact, ModelSettings())
    if not isinstance(method, Trained) or method.weights_version != 1:
        return
    task = inputs.task(fold_of(artifact.params.get("fold")))
    if artifact.stage == "train":
        _adopt_weights(artifact, method, inputs, task)
    elif method.version_of_margins(task) == 1 and artifact.stage == "score":
        files = artifact.parents()["weights"][0].record()["files"]
        names = [files[weights_file(Path(), seed).name]["sha256"] for seed in range(method.seeds)]
        _adopt_margins(method, inputs, task, names, _scores([artifact]))
    elif method.version_of_margins(task) == 1:
        held_out = _scores([artifact], schemas.HELD_OUT)
        for inner in inner_tasks(task):
            _adopt_margins(method, inputs, inner, method.held_out_names(inner), held_out)


def adopt(earlier: Sequence[Artifact]) -> int:
    """Puts weights and margins where they are looked for now. Gives how many of the artifacts were whole."""
    reports = [report for report in shown_in_format_1() if report.is_done]
    shown = {training for report in reports for training in report.parents().get("train", ())}
    adopted = 0
    # Of two trainings of one recipe the first wins, so those behind results/ lead.
    for artifact in sorted(earlier, key=lambda artifact: artifact not in shown):
        with suppress(StudyError):
            _adopt(artifact)
            adopted += 1
    return adopted
