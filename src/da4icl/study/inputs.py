"""Artifacts, read as tasks and as what was prepared for them."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from da4icl.checks.inspection import draw_folds
from da4icl.config.study import Settings
from da4icl.engine.lock import CACHE
from da4icl.engine.passes import Floats
from da4icl.fitting.fitted import Combination, Fitted, FittedPart
from da4icl.fitting.models import Models, Setup
from da4icl.fitting.scoring import with_choice
from da4icl.methods.anchored import chooses_gamma
from da4icl.methods.base import Method
from da4icl.methods.blend import Blend
from da4icl.methods.demos import Index
from da4icl.methods.preparing import Embedded, mean_norms
from da4icl.methods.task import ANY_SEED, Chosen, Prepared, Score, Task, Vectors, VectorSource, as_transcript
from da4icl.retrieval import Transcript
from da4icl.study.artifacts import (
    ARTIFACTS,
    Artifact,
    EmbeddingRow,
    demos_in,
    fold_in,
    read_embeddings,
    read_rows,
    read_states,
    read_vectors,
    score_in,
)
from da4icl.study.keys import Job
from da4icl.study.study import Fold, fold_name, outer_folds

Rows = list[dict[str, Any]]


@dataclass
class Inputs:
    """The artifacts that a job reads, or that a finished study has for one part of a method.

    Each file is read, and checked against its checksum, when it is first needed.
    """

    settings: Settings
    setup: Setup
    artifacts: Sequence[Artifact]
    models: Models
    _demos: dict[Index, dict[Fold | None, Chosen]] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Job, input: Iterable[str]) -> Self:
        """What a rule's `input` gives a job."""
        settings = job.study.settings
        setup = job.settings.get("setup") or Setup(labels=settings.labels, quantity=settings.quantity)
        folders = dict.fromkeys(Path(file).parent for file in input)
        return cls(settings, setup, [Artifact(folder) for folder in folders if folder != ARTIFACTS], Models(CACHE))

    def having(self, name: str) -> list[Artifact]:
        """The artifacts that have a file of this name."""
        return [artifact for artifact in self.artifacts if name in artifact.record["files"]]

    def files(self, name: str) -> list[Path]:
        return [artifact.file(name) for artifact in self.having(name)]

    # Transcripts and tasks

    @cached_property
    def rows(self) -> Rows:
        """The table of transcripts, with the support corpus first."""
        rows = [row for file in self.files("transcripts.parquet") for row in read_rows(file)]
        return sorted(rows, key=lambda row: row["corpus"] != self.settings.support)

    @cached_property
    def embeddings(self) -> dict[tuple[str, str], EmbeddingRow]:
        """What `embed` gave for each transcript, by its corpus and id."""
        return {key: row for file in self.files("embeddings.parquet") for key, row in read_embeddings(file).items()}

    @cached_property
    def transcripts(self) -> list[Transcript]:
        """All transcripts with their labels or numbers, and with what `embed` gave for them."""
        states = {key: row for file in self.files("states.h5") for key, row in read_states(file).items()}
        transcripts = []
        for row in self.rows:
            key = row["corpus"], row["id"]
            transcript = replace(as_transcript(row, self.setup.quantity), states=states.get(key))
            if embedded := self.embeddings.get(key):
                transcript = replace(transcript, length=embedded.n_tokens, embedding=embedded.embedding)
            transcripts.append(transcript)
        return transcripts

    @cached_property
    def support_corpus(self) -> list[Transcript]:
        return [transcript for transcript in self.transcripts if transcript.corpus == self.settings.support]

    @cached_property
    def fold_numbers(self) -> dict[int | None, dict[str, int]]:
        """For each repeat, each support transcript's outer fold by its id: as stored, or else drawn now."""
        files = self.files("folds.parquet")
        if not files:
            return draw_folds(self.settings, self.support_corpus)
        numbers: dict[int | None, dict[str, int]] = defaultdict(dict)
        for row in read_rows(files[0]):
            numbers[row.get("draw")][row["id"]] = row["fold"]
        return numbers

    def split(self, fold: Fold | None = None) -> Task:
        """A task without a model. Its queries are the fold that it holds out, or else the other corpora."""
        if fold is None:
            rest = self.support_corpus
            queries = self.transcripts[len(rest) :]
        else:
            numbers = self.fold_numbers[fold.repeat]
            rest = [transcript for transcript in self.support_corpus if numbers[transcript.id] != fold.number]
            queries = [transcript for transcript in self.support_corpus if numbers[transcript.id] == fold.number]
        support = [transcript for transcript in rest if transcript.is_known]
        task = self.setup.task(support, [replace(query, group="") for query in queries])
        return replace(task, repeat=fold.repeat if fold else None)

    def task(self, fold: Fold | None = None) -> Task:
        """The same task with its model."""
        return self.models.attach(self.split(fold), self.setup)

    # What was prepared for a task

    def demo_rows(self, index: Index) -> Iterable[Mapping[str, Any]]:
        for file in self.files("demos.parquet"):
            yield from read_rows(file, settings={index.model_dump_json()})

    def demos(self, index: Index | None, fold: Fold | None) -> Chosen:
        """The demos that were chosen in this way for one task."""
        if index is None:
            return {}
        if index not in self._demos:
            self._demos[index] = demos_in(self.demo_rows(index))
        return self._demos[index].get(fold, {})

    def mu(self, fold: Fold | None) -> Floats:
        """μ of one task's support set."""
        support = self.split(fold).support
        rows = [self.embeddings[transcript.corpus, transcript.id] for transcript in support]
        return mean_norms([Embedded(t, row.norm_sums, row.n_normed) for t, row in zip(support, rows, strict=True)])

    @cached_property
    def vectors(self) -> dict[VectorSource, Floats]:
        """The task vectors of all the tasks that have queries."""
        return {source: row for file in self.files("vectors.h5") for source, row in read_vectors(file).items()}

    @cached_property
    def _fit_folders(self) -> dict[str, Path]:
        """By a method's key, the folder of what its `fit` wrote."""
        folders = {}
        for artifact in self.artifacts:
            if artifact.kind == "train":
                artifact.verify()
                folders[artifact.facts["method"]] = artifact.folder
            elif artifact.kind == "linear":
                artifact.verify()
                folders |= {key: artifact.folder / key for key in artifact.facts["methods"]}
        return folders

    def weights(self, method: Method, fold: Fold | None) -> Path:
        """The folder that the method's `fit` wrote for one task."""
        return folder_of_fold(self._fit_folders[method.key], fold)

    def prepared(self, method: Method, fold: Fold | None) -> Prepared:
        """All that earlier jobs derived for the method from one task's support set."""
        needs = method.needs
        prepared = Prepared(
            self.demos(needs.demos, fold), weights=self.weights(method, fold) if method.is_fitted else None
        )
        if not needs.vectors:
            return prepared
        vectors = Vectors(self.mu(fold), self.vectors)
        return replace(prepared, sub_demos=self.demos(needs.sub_demos, fold), vectors=vectors)

    def tuning(self, method: Method, fold: Fold | None) -> dict[str, Any]:
        """What `tune` found for a method with `gamma: auto`: the `chosen` γ, and the `curve` of all candidates."""
        choices = [json.loads(file.read_bytes()) for file in self.files("choices.json")]
        return next(dict(of_job[method.key][fold_name(fold)]) for of_job in choices if method.key in of_job)

    def chosen(self, method: Method, fold: Fold | None) -> Method:
        """The candidate that held-out scores favoured, or the method itself if it has none."""
        return with_choice(method, self.tuning(method, fold)["chosen"]) if chooses_gamma(method) else method

    # Scores

    def scores(self, method: Method, name: str, **allowed: Container[Any]) -> dict[Fold | None, list[Score]]:
        """A method's scores in the files of this name, by outer fold."""
        by_fold = defaultdict(list)
        for file in self.files(name):
            for row in read_rows(file, method={method.key}, **allowed):
                by_fold[fold_in(row)].append(score_in(row))
        return by_fold


def folder_of_fold(folder: Path, fold: Fold | None) -> Path:
    """Where one task's files lie in the folder of a method's fits."""
    return folder if fold is None else folder / fold_name(fold)


@dataclass
class ScoredMethod:
    """A method whose parts have been scored, with the artifacts of each."""

    method: Method
    inputs: Sequence[Inputs]

    @property
    def parts(self) -> list[tuple[Method, Inputs]]:
        return list(zip(self.method.parts, self.inputs, strict=True))

    @property
    def folds(self) -> list[Fold | None]:
        """The method's tasks: the whole support set, and each fold of the repeats that it ran in."""
        settings = self.inputs[0].settings
        return outer_folds(settings, len(settings.repeats_of(self.method)))

    @cached_property
    def _held_out(self) -> list[dict[Fold | None, list[Score]]]:
        return [inputs.scores(part, "held_out.parquet") for part, inputs in self.parts if self.method.holds_out]

    def held_out(self, fold: Fold | None, seed: int | None = None) -> list[list[Score]]:
        """Each part's out-of-fold scores on one task's support set: for one seed, or for all."""
        return [[score for score in part[fold] if seed is None or score.is_for(seed)] for part in self._held_out]

    def combination(self, fold: Fold | None, seed: int | None = None) -> Combination:
        """The blend and calibration for one task: of one seed, or of all."""
        if not (self.method.calibrate or isinstance(self.method, Blend)):
            return Combination()
        return Combination.fit(self.inputs[0].split(fold), self.method, self.held_out(fold, seed))

    def scores(self, seeds: Sequence[int]) -> Iterator[tuple[int, Fold | None, Score]]:
        """The method's final scores for these seeds, each with the outer fold that was held out."""
        # A combination is of one seed or of all that the parts have, which can be more than the method has.
        wanted = {"seed": {*seeds, ANY_SEED}} if len(seeds) <= 1 else {}
        parts = [inputs.scores(part, "scores.parquet", **wanted) for part, inputs in self.parts]
        for fold in self.folds:
            of_fold = [seed for seed in seeds if fold is None or fold.repeat in (None, seed)]
            if not (of_fold and parts[0][fold]):
                continue
            combination = self.combination(fold, of_fold[0] if len(of_fold) == 1 else None)
            for score in combination.apply(self.inputs[0].split(fold), [part[fold] for part in parts]):
                yield from ((seed, fold, score) for seed in of_fold if score.is_for(seed))

    def fitted(self, fold: Fold | None = None, seed: int = 0) -> Fitted:
        """The method as it was fitted with this outer fold held out, or with none."""
        parts = []
        for part, inputs in self.parts:
            task = replace(inputs.split(fold), queries=[])
            parts.append(FittedPart(inputs.chosen(part, fold), inputs.setup, task, inputs.prepared(part, fold)))
        return Fitted(self.method, parts, self.combination(fold, seed))
