"""A fitted method: the one form in which a study, an export and an estimator score new transcripts."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, cast

import numpy as np

from da4icl.delivery import Delivery
from da4icl.fitting.calibration import Fit, Fits, fit_calibrations, stored_fit
from da4icl.fitting.models import Models, Setup
from da4icl.fitting.scoring import best, score_together, trials, with_choice
from da4icl.methods.anchored import Anchored
from da4icl.methods.base import Method, Portable
from da4icl.methods.blend import Blend, Reals, blending_matrix
from da4icl.methods.demos import choose_demos
from da4icl.methods.in_context import InContext
from da4icl.methods.preparing import fit, prepare, with_embeddings
from da4icl.methods.task import ANY_SEED, Arrays, Chosen, Prepared, Score, Task
from da4icl.retrieval import Transcript

Refuse = Callable[[Mapping[str, str]], None]  # is told, by id, why queries cannot be scored; it may raise


def _values(task: Task, scores: Iterable[Score], seed: int) -> dict[tuple[str, str], tuple[float, ...]]:
    """By corpus and id, the values of the scores that hold for a seed."""
    return {score.query: task.target.compact(score) for score in scores if score.is_for(seed)}


def _shared_seeds(parts: Sequence[Sequence[Score]]) -> list[int]:
    """The seeds for which all parts have scores."""
    seeds = [{score.seed for score in scores} for scores in parts]
    drawn = [of_part for of_part in seeds if ANY_SEED not in of_part]
    return sorted(set.intersection(*drawn)) if drawn else [ANY_SEED]


@dataclass(frozen=True)
class Combination:
    """How the scores of a method's parts become its own: blended, calibrated, both or neither."""

    matrices: Mapping[int, Reals] = field(default_factory=dict)  # by seed, from `blending_matrix`
    calibrations: Fits = field(default_factory=dict)

    @classmethod
    def fit(cls, task: Task, method: Method, held_out: Sequence[Sequence[Score]]) -> Self:
        """Learns it from each part's out-of-fold scores on the task's support set."""
        matrices = {}
        if isinstance(method, Blend):
            for seed in _shared_seeds(held_out):
                parts = [_values(task, scores, seed) for scores in held_out]
                in_order = [np.array([values[t.corpus, t.id] for t in task.support]) for values in parts]
                matrices[seed] = blending_matrix(task, in_order)
        if not method.calibrate:
            return cls(matrices)
        return cls(matrices, fit_calibrations(task, cls(matrices).blend(task, held_out), method.min_sensitivity))

    def blend(self, task: Task, parts: Sequence[Sequence[Score]]) -> list[Score]:
        """The method's scores before any calibration."""
        if not self.matrices:
            return list(parts[0])
        scores = []
        for seed, matrix in self.matrices.items():
            values = [_values(task, of_part, seed) for of_part in parts]
            for query in values[0]:
                row = np.concatenate([*(of_part[query] for of_part in values), [1]])
                scores.append(task.score_of(Transcript(*query, text=""), row @ matrix, seed))
        return scores

    def apply(self, task: Task, parts: Sequence[Sequence[Score]]) -> list[Score]:
        """The method's final scores."""
        scores = self.blend(task, parts)
        return [self.calibrations[score.seed].applied(score) for score in scores] if self.calibrations else scores


@dataclass(frozen=True)
class FittedPart:
    """One part of a method, with all that it took from its support set."""

    method: Method  # with any γ that was chosen
    setup: Setup
    task: Task  # the support set, without a model
    prepared: Prepared = field(default_factory=Prepared)
    learned: Arrays | None = None  # of a `Portable` method, in place of the two before

    def arrays(self) -> Arrays:
        """What a `Portable` method has learned."""
        return self.learned or cast(Portable, self.method).learned(self.task, self.prepared)

    def score(self, queries: Sequence[Transcript], models: Models, refuse: Refuse) -> list[Score]:
        """The scores for the first seed, of those queries whose prompts fit the model."""
        method = self.method.model_copy(update={"seeds": 1})
        needs = method.needs
        task = _fitting_only(models.attach(replace(self.task, queries=queries), self.setup), method, {}, refuse)
        task = with_embeddings(task, needs)
        if self.learned and isinstance(method, Portable):
            return list(map(task.score_of, task.queries, np.asarray(method.values_from(task, self.learned))))
        if needs.demos and not needs.demos.pseudo_query:
            task = _fitting_only(task, method, choose_demos(task, needs.demos, self.prepared), refuse)
        (scored,) = score_together(task, [(method, prepare(task, method, self.prepared))])
        return scored.scores


def _fitting_only(task: Task, method: Method, chosen: Chosen, refuse: Refuse) -> Task:
    """The task without the queries that are too long for the model, alone or after their demos."""
    if not task.frozen:
        return task
    generates = isinstance(method, InContext) and method.decode == "generate"
    queries = {query.id: query for query in task.queries}
    prompts = [(task.transcripts(demos), queries[slot.id]) for slot, demos in chosen.items()]
    too_long = {}
    for demos, query in prompts or [([], query) for query in task.queries]:
        if problem := task.frozen.prompter.too_long(demos, query, generate=generates):
            too_long[query.id] = problem
    refuse(too_long)
    return replace(task, queries=[query for query in task.queries if query.id not in too_long])


@dataclass(frozen=True)
class Fitted:
    """A method that is ready for new transcripts. It has one seed."""

    method: Method
    parts: Sequence[FittedPart]
    combination: Combination
    scratch: TemporaryDirectory[str] | None = None  # holds the files of `fit`, unless a study does

    @classmethod
    def fit(cls, method: Method, setups: Sequence[Setup], support: Sequence[Transcript], models: Models) -> Self:
        """Does in one process what a study's rules do. `setups` has that of each part."""
        scratch = TemporaryDirectory(prefix="da4icl-")
        parts = []
        held_out = []
        for number, (entry, setup) in enumerate(zip(method.parts, setups, strict=True)):
            part = entry.for_scoring().model_copy(update={"seeds": 1})
            task = with_embeddings(models.attach(setup.task(support), setup), part.needs)
            prepared = fit(task, part, Path(scratch.name, str(number)))
            if method.holds_out:
                (tried,) = trials(task, [part])
                part, scores, _ = best(tried)
                held_out.append(scores)
            learned = part.learned(task, prepared) if isinstance(part, Portable) else None
            parts.append(FittedPart(part, setup, setup.task([] if learned else task.support), prepared, learned))
        return cls(method, parts, Combination.fit(setups[0].task(support), method, held_out), scratch)

    @property
    def calibration(self) -> Fit | None:
        return next(iter(self.combination.calibrations.values()), None)

    def with_setups(self, setups: Iterable[Setup]) -> Self:
        """The method with other setups for its parts, as when a model's folder lies elsewhere."""
        return replace(self, parts=[replace(part, setup=setup) for part, setup in zip(self.parts, setups, strict=True)])

    def score(self, queries: Sequence[Transcript], models: Models, refuse: Refuse, keep: bool = False) -> list[Score]:
        """The scores of the queries that are not refused. Unless `keep`, one model is in memory at a time."""
        by_part = []
        for part in self.parts:
            models.keep_only(other.setup for other in (self.parts if keep else [part]))
            by_part.append(part.score(queries, models, refuse))
            scored = {score.id for score in by_part[-1]}
            queries = [query for query in queries if query.id in scored]
        kept = [[score for score in scores if score.id in scored] for scores in by_part]
        return self.combination.apply(self.parts[0].task, kept)

    def save(self) -> tuple[dict[str, Any], Arrays]:
        """The method as settings that JSON can hold, and arrays. It has transcripts only where it cannot do without."""
        arrays: Arrays = {}
        for number, part in enumerate(self.parts):
            of_part = part.arrays() if isinstance(part.method, Portable) else _with_support(part)
            arrays |= {f"{number}/{name}": array for name, array in of_part.items()}
        if self.combination.matrices:
            (arrays["mixing"],) = self.combination.matrices.values()
        settings = {
            "method": self.method.model_dump(mode="json"),
            "setups": [part.setup.model_dump(mode="json") for part in self.parts],
            "calibration": self.calibration._asdict() if self.calibration else None,
        }
        return settings, arrays

    @classmethod
    def load(cls, method: Method, settings: Mapping[str, Any], arrays: Arrays) -> Self:
        """The inverse of `save`. The caller makes `method` from its settings, since that may run a user's code."""
        scratch = TemporaryDirectory(prefix="da4icl-")
        parts = []
        for number, (entry, fields) in enumerate(zip(method.parts, settings["setups"], strict=True)):
            part = entry.for_scoring().model_copy(update={"seeds": 1})
            setup = Setup.model_validate(fields)
            if isinstance(part, Portable):
                parts.append(FittedPart(part, setup, setup.task([]), learned=under(arrays, str(number))))
            else:
                parts.append(_from_support(part, setup, under(arrays, str(number)), Path(scratch.name, str(number))))
        seed = 0 if any(part.method.needs.seeds for part in parts) else ANY_SEED
        matrices = {seed: arrays["mixing"]} if isinstance(method, Blend) else {}
        calibrations = {seed: stored_fit(settings["calibration"])} if settings["calibration"] else {}
        return cls(method, parts, Combination(matrices, calibrations), scratch)


def under(arrays: Arrays, heading: str) -> Arrays:
    """The arrays whose names begin with this heading and a slash, without those."""
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{heading}/")}


def _with_support(part: FittedPart) -> Arrays:
    """The arrays of a part that is not `Portable`: its support set, the files of its `fit`, and the γ that it chose."""
    method = part.method
    support = part.task.support
    if not (method.needs.demos or method.own_definition):  # only their labels or numbers may still count
        support = [Transcript("", str(number), "", t.label, value=t.value) for number, t in enumerate(support)]
    columns = ("corpus", "id", "text", "label", "group", "length", "value", "covariates")
    rows = [{name: getattr(t, name) for name in columns} | {"delivery": t.delivery.as_json()} for t in support]
    chosen = method.model_dump(mode="json", include={"gamma"}) if isinstance(method, Anchored) else {}
    arrays = {"json": np.frombuffer(json.dumps({"support": rows, "chosen": chosen}).encode(), np.uint8)}
    for name in ("embedding", "states"):
        if getattr(support[0], name) is not None:
            arrays[name] = np.array([getattr(transcript, name) for transcript in support])
    if folder := part.prepared.weights:
        for file in filter(Path.is_file, folder.rglob("*")):
            arrays[f"files/{file.relative_to(folder).as_posix()}"] = np.fromfile(file, np.uint8)
    return arrays


def _from_support(method: Method, setup: Setup, arrays: Arrays, folder: Path) -> FittedPart:
    """The inverse of `_with_support`. It writes the files into `folder`."""
    stored = json.loads(arrays["json"].tobytes())
    support = []
    for number, row in enumerate(stored["support"]):
        states = {name: arrays[name][number] for name in ("embedding", "states") if name in arrays}
        support.append(Transcript(**row | {"delivery": Delivery.from_json(row["delivery"])}, **states))
    for name, contents in under(arrays, "files").items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        contents.tofile(folder / name)
    prepared = Prepared(weights=folder if method.is_fitted else None)
    return FittedPart(with_choice(method, stored["chosen"]), setup, setup.task(support), prepared)
