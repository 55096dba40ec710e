"""A rule's input files, read as tasks and as what was prepared for them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer

from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model
from da4icl.engine.memo import Cache
from da4icl.methods.base import Method
from da4icl.methods.prompting.index import Index
from da4icl.methods.task import Chosen, FrozenModel, Prepared, Pretrained, Task, Vectors
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import MEMO, Artifact, Facts, StrPath, checked, fold_name
from da4icl.prompt import ModelCard
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings
from da4icl.study_folder import in_study

Files = Sequence[StrPath]


@dataclass
class JobInputs:
    """The fields are named as the rules' inputs are. Each file is read, and checked, when it is first needed."""

    setup: JobSettings
    card: Files = ()
    tokenizer: Files = ()
    support: Files = ()
    queries: Files = ()
    folds: Files = ()
    embeddings: Files = ()
    states: Files = ()
    main_demos: Files = ()
    sub_demos: Files = ()
    vectors: Files = ()
    fitted: Files = ()
    choices: Files = ()
    is_finished: bool = False  # a command reads it, perhaps from a study that it may not write to

    @classmethod
    def of(cls, artifact: Artifact, on: ModelSettings) -> Self:
        """What a finished job read, with the device of today."""
        setup = JobSettings(**artifact.params["setup"], device=on.device, threads=on.threads)
        return cls(setup, **artifact.record()["inputs"], is_finished=True)

    @cached_property
    def cache(self) -> Cache:
        return Cache(in_study(MEMO), is_optional=self.is_finished)

    @cached_property
    def _card(self) -> ModelCard | None:
        return next((ModelCard(**json.loads(checked(file).read_bytes())) for file in self.card), None)

    @cached_property
    def _pretrained(self) -> Pretrained | None:
        return self.setup.start(self._card.parameters if self._card else 0) if self.setup.model else None

    @cached_property
    def model(self) -> FrozenModel | None:
        if not (self._card and self._pretrained):
            return None
        locked, tokenizer = self._pretrained.model, Tokenizer.from_file(str(checked(self.tokenizer[0])))
        engine = Engine(partial(load_model, *self._pretrained), locked.identity, self.cache)
        return FrozenModel(self.setup.prompter(self._card, tokenizer), engine, locked.rounds_coarsely)

    @cached_property
    def embedded(self) -> dict[tuple[str, str], schemas.EmbeddingRow]:
        return {key: row for file in self.embeddings for key, row in schemas.read_embeddings(file).items()}

    @cached_property
    def _states(self) -> dict[tuple[str, str], Any]:
        return {key: row for file in self.states for key, row in schemas.read_states(file).items()}

    def transcripts(self, files: Files, labelled: bool) -> list[Transcript]:
        def completed(t: Transcript) -> Transcript:
            row, t = self.embedded.get((t.corpus, t.id)), replace(t, states=self._states.get((t.corpus, t.id)))
            return replace(t, length=row.n_tokens, embedding=row.embedding) if row else t

        return [completed(t) for file in files for t in schemas.read_transcripts(file, labelled, self.setup.quantity)]

    @cached_property
    def _fold_of(self) -> dict[str, int]:
        return {row["id"]: row["fold"] for file in self.folds for row in schemas.read_rows(file)}

    @property
    def tasks(self) -> list[int | None]:
        """None for the whole support set, which is a task even with no query, and then each outer fold."""
        return [None, *sorted(set(self._fold_of.values()))]

    def task(self, fold: int | None = None) -> Task:
        """With a fold, that part of the support corpus is the queries, and the task has none of their labels."""
        support = self.transcripts(self.support, labelled=True)
        if fold is None:
            queries = self.transcripts(self.queries, labelled=False)
        else:
            support = [t for t in support if self._fold_of[t.id] != fold]
            queries = [t for t in self.transcripts(self.support, labelled=False) if self._fold_of[t.id] == fold]
        task = self.setup.task(support, queries)
        return replace(task, frozen=self.model, pretrained=self._pretrained, cache=self.cache)

    @cached_property
    def _indexes(self) -> list[tuple[Index, int | None, Chosen]]:
        files = {file: Artifact.holding(file).params for file in (*self.main_demos, *self.sub_demos)}
        return [(Index(**params["index"]), params.get("fold"), schemas.read_index(f)) for f, params in files.items()]

    def demos(self, index: Index | None, fold: int | None) -> Chosen:
        """Sub-demos that avoid the main demos have a file for each choice of those."""
        found = (chosen for *own, chosen in self._indexes if own == [index, fold])
        return {slot: demos for chosen in found for slot, demos in chosen.items()}

    @cached_property
    def _vectors(self) -> Vectors:
        return schemas.read_vectors(self.vectors[0])

    def vectors_of(self, fold: int | None) -> Vectors:
        mu = self._vectors.mu if fold is None else schemas.read_fold_mu(self.vectors[0], fold)
        return replace(self._vectors, mu=mu)

    @cached_property
    def _fitted(self) -> dict[str, Path]:
        trained = list(map(Artifact.holding, self.fitted))
        for artifact in trained:
            artifact.verify()
        return {artifact.facts.get("method", ""): artifact.folder for artifact in trained}

    def weights(self, method: Method, fold: int | None) -> Path:
        return fitted_folder(self._fitted[method.key], fold)

    def prepared(self, method: Method, fold: int | None) -> Prepared:
        return Prepared(
            self.demos(method.needs.main_index, fold),
            self.demos(method.needs.sub_index, fold),
            self.vectors_of(fold) if method.needs.vectors else None,
            self.weights(method, fold) if method.is_fitted else None,
        )

    def choice(self, method: Method, fold: int | None) -> dict[str, Any]:
        return dict(json.loads(checked(self.choices[0]).read_bytes())[method.key][fold_name(fold)]["chosen"])

    def chosen(self, method: Method, fold: int | None) -> Method:
        """The candidate that held-out scores favoured."""
        if not method.needs.chooses_gamma:
            return method
        return type(method).model_validate(method.model_dump() | self.choice(method, fold))

    def spent(self, folder: Path) -> Facts:
        """What the job took from the model and the memo. Each pass's cost goes to a file in its folder."""
        facts: Facts = {"devices": sorted(self.cache.devices), "versions": sorted(self.cache.versions)}
        if model := vars(self).get("model"):
            accounts = model.engine.accounts
            schemas.write_costs(folder / schemas.PASSES, accounts)
            facts |= {"tokens": model.engine.tokens, "tokens_cold": {a: sum(accounts[a].values()) for a in accounts}}
        return facts


def fitted_folder(artifact: Path, fold: int | None) -> Path:
    return artifact if fold is None else artifact / fold_name(fold)
