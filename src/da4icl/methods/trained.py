"""The base of the methods that train a network, and how their weights and margins are kept.

Both are keyed by what decides their numbers, so that no other change to a study trains anything again.
"""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol

import numpy as np
from pydantic import Field

from da4icl.engine.cache import COMPUTING, ArrayStore, Cache, installed
from da4icl.engine.engine import NETWORK_LOCK, Progress
from da4icl.errors import StudyError
from da4icl.files import link, write_json
from da4icl.hashing import checksum, digest
from da4icl.methods.base import Method, Needs
from da4icl.methods.task import Prepared, Score, Scored, Task
from da4icl.retrieval import Transcript
from da4icl.settings.types import Number, Positive

if TYPE_CHECKING:
    from torch import Tensor


class Learner(Protocol):
    """A network with what training and scoring ask of it."""

    net: Any

    def reset(self) -> None:
        """Puts the network back to before training, with new random values from torch's generator."""

    def losses(self, batch: Sequence[Transcript]) -> Iterator[Tensor]:
        """The batch's mean loss, in parts that add up to it and can each be differentiated alone."""

    def values(self, query: Transcript) -> Sequence[float]:
        """A score for each class, or an estimate."""


def weights_file(folder: Path, seed: int) -> Path:
    """Where a fit keeps one seed's trained weights."""
    return folder / f"seed-{seed}.safetensors"


def seal(weights: Path, versions: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Marks weights as whole, with the software that trained them."""
    sealed = {"sha256": checksum(weights), "versions": versions}
    write_json(weights.with_suffix(".json"), sealed)
    return sealed


def _seal_of(weights: Path) -> dict[str, Any] | None:
    """The seal of weights that are whole."""
    with suppress(OSError, ValueError, KeyError):
        sealed = json.loads(weights.with_suffix(".json").read_bytes())
        return sealed if sealed["sha256"] == checksum(weights) else None
    return None


class Trained(Method):
    """A method that fits a network's weights, anew for each seed."""

    # Raise the one whose numbers a change to the code moves. Nothing else in the code makes them stale.
    weights_version: ClassVar[int] = 1
    margins_version: ClassVar[int] = 1
    half_margins_version: ClassVar[int] = 1  # of a model in 16 bits
    packages: ClassVar[tuple[str, ...]] = ()
    weights_bytes: ClassVar[float]
    to_save_memory: ClassVar[str] = "Lower its batch_size"

    epochs: Positive
    """The most passes over the training set."""
    learning_rate: Annotated[Number, Field(gt=0)]
    """The learning rate of AdamW."""
    batch_size: Positive
    """Transcripts in a step."""

    def learner(self, task: Task) -> Learner:
        """The network that is trained, newly loaded."""
        raise NotImplementedError

    @contextmanager
    def learning(self, task: Task) -> Iterator[Learner]:
        """A learner for as long as it is needed. A method that borrows its network gives it back here."""
        yield self.learner(task)

    @contextmanager
    def _learner_on_demand(self, task: Task) -> Iterator[Callable[[], Learner]]:
        """A function that gives the task's one learner, so that work which is all stored loads no network."""
        with ExitStack() as stack:

            @cache
            def learner() -> Learner:
                stack.enter_context(NETWORK_LOCK)
                return stack.enter_context(self.learning(task))

            yield learner

    def train_seed(self, learner: Learner, task: Task, seed: int, folder: Path) -> None:
        """Trains the learner for one seed, and saves its weights in the folder."""
        raise NotImplementedError

    def inputs(self, task: Task, transcript: Transcript) -> object:
        """What the network is given for a transcript, under any label, in a form that JSON can hold."""
        return transcript.text

    @property
    def _kind(self) -> str:
        return self.key.rpartition("-")[0]

    def recipe(self, task: Task) -> str:
        """A hash of all that decides the weights, but the seed."""
        unused = {"name", "seeds", "calibrate", "model", "encoder"}
        examples = [(t.id, t.text, task.target.truth_of(t), t.group, self.inputs(task, t)) for t in task.support]
        settings = self.model_dump(mode="json", exclude=unused, exclude_defaults=True)
        deciding = [self.weights_version, settings, task.start.model.identity, task.labels, examples]
        return f"{self._kind}-{digest(deciding)}"

    def store(self, task: Task, cached: Cache) -> Path:
        """The cache's folder for the weights of all seeds."""
        return cached.folder / "weights" / self.recipe(task)

    @contextmanager
    def _on_the_device(self) -> Iterator[None]:
        """Chooses the attention for what runs within, and explains running out of memory."""
        from da4icl.engine.devices import attention_for_any_length, is_out_of_memory

        try:
            with attention_for_any_length():
                yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise StudyError(f"Out of memory in {self.use}. {self.to_save_memory}, or use a larger GPU.") from None

    def _trained(self, task: Task, seed: int, folder: Path, learner: Callable[[], Learner]) -> Path:
        """The file of one seed's weights, which are trained unless they are there and whole."""
        weights = weights_file(folder, seed)
        if not (sealed := _seal_of(weights)):
            with self._on_the_device():
                self.train_seed(learner(), task, seed, folder)
            sealed = seal(weights, sorted(installed(*COMPUTING, *self.packages)))
        if task.cache:
            task.cache.versions.update(map(tuple, sealed["versions"]))
        return weights

    def fit(self, task: Task, folder: Path) -> None:
        store = self.store(task, task.cache) if task.cache else folder
        with self._learner_on_demand(task) as learner:
            for seed in task.seeds(self.seeds):
                link(self._trained(task, seed, store, learner), weights_file(folder, seed))

    def version_of_margins(self, task: Task) -> int:
        return self.margins_version if task.start.model.dtype == "float32" else self.half_margins_version

    def margin_store(self, task: Task, cached: Cache) -> ArrayStore:
        return cached.store(f"{self._kind}-{self.version_of_margins(task)}", *self.packages)

    def margin_keys(self, task: Task, weights: str) -> list[bytes]:
        """Each query's key among the cached margins. `weights` tells one seed's from all others."""
        names = (json.dumps([weights, self.inputs(task, query)]) for query in task.queries)
        return [hashlib.blake2b(name.encode(), digest_size=16).digest() for name in names]

    def held_out_names(self, task: Task) -> list[str]:
        """Names for each seed's weights in an inner fold. Those are not kept, so they go by what made them."""
        recipe = self.recipe(task)
        return [f"{recipe} {seed}" for seed in task.seeds(self.seeds)]

    def _margins(
        self, task: Task, store: ArrayStore, names: Sequence[str], load: Callable[[int], Learner]
    ) -> list[Score]:
        """The queries' scores under each seed's weights, which `names` tells apart and `load` loads."""
        seeds = task.seeds(self.seeds)
        keys = {seed: self.margin_keys(task, name) for seed, name in zip(seeds, names, strict=True)}
        known = store.find({key for of_seed in keys.values() for key in of_seed})
        scores = []
        for seed in seeds:
            missing = {key: query for key, query in zip(keys[seed], task.queries, strict=True) if key not in known}
            if missing:
                self._compute(task, load(seed), missing, store, known)
            scores += [task.score_of(q, known[key], seed) for q, key in zip(task.queries, keys[seed], strict=True)]
        return scores

    def _compute(
        self, task: Task, learner: Learner, queries: dict[bytes, Transcript], store: ArrayStore, known: dict[bytes, Any]
    ) -> None:
        """Adds the queries' values to the store and to `known`. They run one at a time, so that none moves another."""
        import torch

        from da4icl.engine.devices import device_name, overflow_advice

        store.device = device_name(next(learner.net.parameters()).device)
        progress = Progress(len(queries), "queries")
        for key, query in queries.items():
            with torch.no_grad(), self._on_the_device():
                verdict = task.target.verdict(learner.values(query))
            known[key] = np.array(task.target.compact(verdict), np.float32)
            if not np.isfinite(known[key]).all():
                advice = overflow_advice(learner.net, "Lower learning_rate.")
                raise StudyError(f"{self.use} overflowed on {query.id}. {advice}")
            store.add(key, known[key])
            store.flush_if_due()
            progress.advance()
        store.flush()

    def score(self, task: Task, prepared: Prepared) -> Scored:
        folder = prepared.fitted("")
        names = [checksum(weights_file(folder, seed)) for seed in task.seeds(self.seeds)]
        store = self.margin_store(task, task.cache or Cache(folder / "memo"))
        with self._learner_on_demand(task) as learner:
            scores = self._margins(task, store, names, lambda seed: _loaded(learner(), weights_file(folder, seed)))
        return Scored(scores)

    def inner_scores(self, task: Task, cached: Cache) -> list[Score]:
        """Its scores on an inner fold. They are cached, and the weights, which are too large for that, are not."""
        scratch = cached.folder / "inner-folds" / self.recipe(task)
        with self._learner_on_demand(task) as learner:

            def load(seed: int) -> Learner:
                return _loaded(learner(), self._trained(task, seed, scratch, learner))

            scores = self._margins(task, self.margin_store(task, cached), self.held_out_names(task), load)
        shutil.rmtree(scratch, ignore_errors=True)
        return scores

    @property
    def needs(self) -> Needs:
        return replace(super().needs, gpu=True, seeds=True)


def _loaded(learner: Learner, weights: Path) -> Learner:
    """The learner with these weights, ready to score."""
    from safetensors.torch import load_file

    learner.net.eval().load_state_dict(load_file(weights), strict=False)
    return learner
