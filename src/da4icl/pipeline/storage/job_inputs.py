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
from da4icl.engine.passes import Floats
from da4icl.methods.base import Method
from da4icl.methods.fitting.rows import as_transcript
from da4icl.methods.prompting.index import Index
from da4icl.methods.task import Chosen, FrozenModel, Prepared, Pretrained, Task, Vectors
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage import method_files, schemas, state_files
from da4icl.pipeline.storage.artifacts import MEMO, Artifact, StrPath, checked
from da4icl.pipeline.storage.facts import Facts
from da4icl.pipeline.storage.outer_folds import Draw, Fold, fold_name, fold_of, is_within
from da4icl.prompt import ModelCard
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings
from da4icl.study_folder import in_study

Files = Sequence[StrPath]


@dataclass
class JobInputs:
    """A job's files, named as its rule's inputs are. Each is read, and checked, when it is first needed."""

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

    # The model

    @cached_property
    def cache(self) -> Cache:
        """The study's memo."""
        return Cache(in_study(MEMO), is_optional=self.is_finished)

    @cached_property
    def _card(self) -> ModelCard | None:
        return ModelCard(**json.loads(checked(self.card[0]).read_bytes())) if self.card else None

    @cached_property
    def _pretrained(self) -> Pretrained | None:
        if not self.setup.model:
            return None
        return self.setup.start(self._card.parameters if self._card else 0)

    @cached_property
    def model(self) -> FrozenModel | None:
        """The job's language model, if it has one. Its weights are loaded for the first pass that the memo lacks."""
        if not (self._card and self._pretrained):
            return None
        locked = self._pretrained.model
        tokenizer = Tokenizer.from_file(str(checked(self.tokenizer[0])))
        engine = Engine(partial(load_model, *self._pretrained), locked.identity, self.cache)
        return FrozenModel(self.setup.prompter(self._card, tokenizer), engine, locked.rounds_coarsely)

    def spent(self, folder: Path) -> Facts:
        """What the job took from the model and the memo. Each pass's cost goes to a file in its folder."""
        facts = Facts(devices=sorted(self.cache.devices), versions=sorted(self.cache.versions))
        if model := vars(self).get("model"):  # unless the job never asked for it
            accounts = model.engine.accounts
            method_files.write_costs(folder / schemas.PASSES, accounts)
            facts["tokens"] = model.engine.tokens
            facts["tokens_cold"] = {account: sum(passes.values()) for account, passes in accounts.items()}
        return facts

    # Transcripts and tasks

    @cached_property
    def embedded(self) -> dict[tuple[str, str], schemas.EmbeddingRow]:
        """What `embed` gave for each transcript, by its corpus and id."""
        return {key: row for file in self.embeddings for key, row in schemas.read_embeddings(file).items()}

    @cached_property
    def _states(self) -> dict[tuple[str, str], Floats]:
        return {key: states for file in self.states for key, states in state_files.read_states(file).items()}

    def _with_embedding(self, transcript: Transcript) -> Transcript:
        key = transcript.corpus, transcript.id
        transcript = replace(transcript, states=self._states.get(key))
        row = self.embedded.get(key)
        return replace(transcript, length=row.n_tokens, embedding=row.embedding) if row else transcript

    def transcripts(self, files: Files, labelled: bool) -> list[Transcript]:
        """Either the files' transcripts that have what is predicted, with it, or all of them without it."""
        transcripts = []
        for file in files:
            for row in schemas.read_rows(file):
                transcript = as_transcript(row, self.setup.quantity, labelled)
                if transcript.is_known or not labelled:
                    transcripts.append(self._with_embedding(transcript))
        return transcripts

    @cached_property
    def _draws(self) -> dict[Draw, dict[str, int]]:
        """For each draw, the number of each support transcript's fold, by its id."""
        return schemas.read_folds(self.folds)

    @property
    def tasks(self) -> list[Fold | None]:
        """None for the whole support set, which is a task even with no query, and then each fold of each draw."""
        tasks: list[Fold | None] = [None]
        for draw, numbers in self._draws.items():
            tasks += [Fold(number, draw) for number in sorted(set(numbers.values()))]
        return tasks

    def tasks_within(self, draws: int) -> list[Fold | None]:
        """The tasks of a method that runs in this many draws of the folds."""
        return [fold for fold in self.tasks if is_within(fold, draws)]

    def task(self, fold: Fold | None = None) -> Task:
        """One of `tasks`. With a fold, that part of the support corpus is the queries, without their labels."""
        support = self.transcripts(self.support, labelled=True)
        if fold is None:
            queries = self.transcripts(self.queries, labelled=False)
        else:
            numbers = self._draws[fold.draw]
            support = [transcript for transcript in support if numbers[transcript.id] != fold.number]
            corpus = self.transcripts(self.support, labelled=False)
            queries = [transcript for transcript in corpus if numbers[transcript.id] == fold.number]
        task = self.setup.task(support, queries)
        draw = fold.draw if fold else None
        return replace(task, frozen=self.model, pretrained=self._pretrained, cache=self.cache, draw=draw)

    # What was prepared for a task

    @cached_property
    def _demos(self) -> dict[tuple[Index, Fold | None], Chosen]:
        demos: dict[tuple[Index, Fold | None], Chosen] = {}
        for file in (*self.main_demos, *self.sub_demos):
            params = Artifact.holding(file).params
            for draw, chosen in method_files.read_index(file).items():
                # Sub-demos that avoid the main demos have a file for each choice of those.
                demos.setdefault((Index(**params["index"]), fold_of(params.get("fold"), draw)), {}).update(chosen)
        return demos

    def demos(self, index: Index | None, fold: Fold | None) -> Chosen:
        """The demos that were chosen in this way for one task."""
        return dict(self._demos.get((index, fold), {})) if index else {}

    @cached_property
    def _vectors(self) -> Vectors:
        return state_files.read_vectors(self.vectors[0])

    def vectors_of(self, fold: Fold | None) -> Vectors:
        """One task's μ, with the vectors of all the tasks that have queries."""
        if fold is None:
            return self._vectors
        _, *folds = self.tasks
        return replace(self._vectors, mu=state_files.read_fold_mu(self.vectors[0], folds.index(fold)))

    @cached_property
    def _fitted(self) -> dict[str, Path]:
        """By a method's key, the folder of its `train` job."""
        trainings = list(map(Artifact.holding, self.fitted))
        for artifact in trainings:
            artifact.verify()
        return {artifact.facts.get("method", ""): artifact.folder for artifact in trainings}

    def weights(self, method: Method, fold: Fold | None) -> Path:
        """The folder that the method's `fit` wrote for one task."""
        return fitted_folder(self._fitted[method.key], fold)

    def prepared(self, method: Method, fold: Fold | None) -> Prepared:
        """All that earlier jobs derived for the method from one task's support set."""
        return Prepared(
            self.demos(method.needs.main_index, fold),
            self.demos(method.needs.sub_index, fold),
            self.vectors_of(fold) if method.needs.vectors else None,
            self.weights(method, fold) if method.is_fitted else None,
        )

    def choice(self, method: Method, fold: Fold | None) -> dict[str, Any]:
        """The settings that `tune` chose for the method in one task."""
        choices = json.loads(checked(self.choices[0]).read_bytes())
        return dict(choices[method.key][fold_name(fold)]["chosen"])

    def chosen(self, method: Method, fold: Fold | None) -> Method:
        """The candidate that held-out scores favoured, or the method itself if it has none."""
        if not method.needs.chooses_gamma:
            return method
        return type(method).model_validate(method.model_dump() | self.choice(method, fold))


def fitted_folder(artifact: Path, fold: Fold | None) -> Path:
    """Where one task's files lie in the folder of a `train` job."""
    return artifact if fold is None else artifact / fold_name(fold)
