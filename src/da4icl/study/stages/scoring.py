"""Fitting, tuning and scoring the methods in every fold, and each seed's answers."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from da4icl.engine.passes import Pass
from da4icl.files import write_json
from da4icl.fitting.export import Export
from da4icl.fitting.scoring import best, choice_of, score_together, trials
from da4icl.hashing import digest
from da4icl.methods.base import Method
from da4icl.methods.exported import Exported
from da4icl.methods.in_context import answer_temperature
from da4icl.methods.preparing import fit
from da4icl.methods.questions import Question, margin_pass
from da4icl.methods.task import Score, Scored, Task
from da4icl.retrieval import Transcript
from da4icl.study.artifacts import LAYERS, SCORES, ScoresByTask, layer_rows, predictions_schema, score_rows, write_rows
from da4icl.study.inputs import Inputs, ScoredMethod, folder_of_fold
from da4icl.study.job import Facts
from da4icl.study.keys import Job, jobs_of
from da4icl.study.stages.retrieval import attributes
from da4icl.study.study import Fold, Part, Study, fold_name, outer_folds

log = logging.getLogger(__name__)

NOISE_PROMPTS = 8  # each runs twice, and the second time shares nothing with the others
NOISE_DEMOS = 8


def _each_task(job: Job, repeats: Mapping[Part, int]) -> Iterator[tuple[Fold | None, list[Method]]]:
    """Each outer fold, with the methods that run in it. `repeats` says in how many repeats each part does."""
    folds = outer_folds(job.study.settings, max(repeats.values()))
    for number, fold in enumerate(folds):
        if fold:
            log.info(f"fold {number} of {len(folds) - 1}", extra={"task": True})
        repeat = (fold and fold.repeat) or 0
        yield fold, [part.method for part, count in repeats.items() if repeat < count]


def train(job: Job, inputs: Inputs, output: Any) -> Facts:
    """What a method fits to each support set, which is all that it sees: weights for all its seeds, a readout, or Δ."""
    (part,) = job.parts
    for fold, _ in _each_task(job, {part: part.repeats}):
        if fold or job.settings["whole_support_set"]:
            fit(inputs.task(fold), part.method, folder_of_fold(job.artifact.folder, fold))
    return {"method": part.method.key}


def _write_scores(job: Job, path: str, scores: ScoresByTask) -> None:
    methods = {part.method.name: part.method.model_dump(mode="json", exclude={"name"}) for part in job.parts}
    write_rows(path, score_rows(scores), SCORES, attributes(job, methods=methods))


def _tune(job: Job, inputs: Inputs) -> tuple[ScoresByTask, dict[str, dict[str, Any]]]:
    """The best candidate's held-out scores, and by method and task how each candidate for γ did."""
    held_out = {}
    choices: dict[str, dict[str, Any]] = defaultdict(dict)
    for fold, methods in _each_task(job, {part: part.tuned_repeats for part in job.parts}):
        for method, tried in zip(methods, trials(inputs.task(fold), methods) if methods else (), strict=True):
            winner = best(tried)
            held_out[method.name, fold] = winner.held_out
            choices[method.name][fold_name(fold)] = {
                "chosen": choice_of(method, winner.method),
                "held_out": winner.quality,
                "curve": [choice_of(method, trial.method) | trial.quality for trial in tried],
            }
    return held_out, choices


def tune(job: Job, inputs: Inputs, output: Any) -> None:
    """Methods' out-of-fold scores on each support set, and under `gamma: auto` their γ. It sees no query."""
    held_out, choices = _tune(job, inputs)
    _write_scores(job, output.held_out, held_out)
    write_json(Path(output.choices), choices)


def _score(job: Job, score_fold: Callable[[Fold | None, list[Method]], list[Scored]]) -> tuple[ScoresByTask, Facts]:
    """The scores of the job's methods in every task, and what each method told of each."""
    scores = {}
    told: dict[str, dict[str, Any]] = defaultdict(dict)
    for fold, methods in _each_task(job, {part: part.repeats for part in job.parts}):
        for method, result in zip(methods, score_fold(fold, methods), strict=True):
            scores[method.name, fold] = result.scores
            told[method.name][fold_name(fold)] = result.facts or {}
    return scores, {"methods": told}


def score(job: Job, inputs: Inputs, output: Any) -> Facts:
    """A group of methods' scores for one shard of the queries, in all corpora, folds and seeds."""
    shard, shards = job.settings["shard"]

    def task_of(fold: Fold | None) -> Task:
        task = inputs.task(fold)
        if job.settings["layers"]:
            task = replace(task, frozen=replace(task.model, reads_layers=True))
        # A query's id decides its shard, so a new query moves no other.
        return replace(task, queries=[query for query in task.queries if int(digest(query.id), 16) % shards == shard])

    def score_fold(fold: Fold | None, methods: list[Method]) -> list[Scored]:
        task = task_of(fold)
        if isinstance(methods[0], Exported):  # which has a job to itself
            return [Scored(Export.named_by(methods[0], inputs.settings).score(task.queries, inputs.models))]
        return score_together(task, [(inputs.chosen(each, fold), inputs.prepared(each, fold)) for each in methods])

    scores, facts = _score(job, score_fold)
    _write_scores(job, output.scores, scores)
    if job.settings["layers"]:
        write_rows(job.artifact.folder / "layers.parquet", layer_rows(scores), LAYERS)
    return facts


def linear(job: Job, inputs: Inputs, output: Any) -> Facts:
    """What `train`, `tune` and `score` do, in one job, for the methods that run no network."""

    def score_fold(fold: Fold | None, methods: list[Method]) -> list[Scored]:
        (method,) = methods
        task = inputs.task(fold)
        prepared = fit(task, method, folder_of_fold(job.artifact.folder / method.name, fold))
        return score_together(task, [(method, prepared)])

    held_out: dict[tuple[str, Fold | None], Iterable[Score]] = {}
    scores = held_out.copy()
    facts: Facts = {"methods": {}}
    for part in job.parts:
        alone = replace(job, parts=[part])
        held_out.update(_tune(alone, inputs)[0])
        of_part, told = _score(alone, score_fold)
        scores.update(of_part)
        facts["methods"] |= told["methods"]
    _write_scores(job, output.held_out, held_out)
    _write_scores(job, output.scores, scores)
    return facts


def _noise_pass(task: Task, query: Transcript) -> Pass:
    """The pass for a query's margin, after as many of the first support transcripts as fit."""
    prompter = task.model.prompter
    demos = [transcript for transcript in task.support if transcript is not query][:NOISE_DEMOS]
    while demos and prompter.too_long(demos, query):
        demos.pop()
    return margin_pass(task.model, Question(query, 0, prompter.build(demos, query).tokens))


def noise(job: Job, inputs: Inputs, output: Any) -> Facts:
    """How far half precision moves a margin when the same prompt is computed in another way.

    Support transcripts take the place of queries, so that a new query costs no new measurement.
    """
    task = inputs.task()
    sharing = [_noise_pass(task, query) for query in task.support[-NOISE_PROMPTS:]]
    alone = [replace(pass_, alone=True) for pass_ in sharing]
    values = task.model.engine.run([*sharing, *alone])
    margins = [logits[0] - logits[1:-1] for (logits,) in values]  # the last value is the label mass
    pairs = zip(margins[: len(sharing)], margins[len(sharing) :], strict=True)
    return {"noise": max((float(abs(first - second).max()) for first, second in pairs), default=0.0)}


def scored_methods(study: Study, inputs: Inputs) -> list[ScoredMethod]:
    """The study's methods, each part with those of a job's inputs that are for it or for all."""
    parts = {job.artifact: job.parts for job in jobs_of(study)}
    of_part = {}
    for part in study.all_parts:
        artifacts = [artifact for artifact in inputs.artifacts if part in (parts[artifact] or [part])]
        of_part[part] = Inputs(study.settings, part.setup, artifacts, inputs.models)
    return [
        ScoredMethod(method, [of_part[part] for part in study.parts[method.name]]) for method in study.settings.methods
    ]


def answers(study: Study, inputs: Inputs, seeds: Sequence[int]) -> pa.Table:
    """Each method's answers for these seeds: blended, calibrated, or drawn from the margin."""
    target = study.settings.prediction_target
    texts = {(row["corpus"], row["id"]): row["text"] for row in inputs.rows}
    rows = []
    for scored in scored_methods(study, inputs):
        method = scored.method
        for seed, _, final in scored.scores([seed for seed in seeds if seed < method.seeds]):
            answer = target.answer_for_seed(final, answer_temperature(method), seed, texts[final.query])
            cells = target.cells(final.margin, answer, final.values)
            rows.append(final._asdict() | {"method": method.name, "seed": seed} | cells)
    return pa.Table.from_pylist(rows, predictions_schema(target.score_columns, not target.labels))


def infer(job: Job, inputs: Inputs, output: Any) -> None:
    """The answers for the job's seeds."""
    pq.write_table(answers(job.study, inputs, job.settings["seeds"]), output.predictions)
