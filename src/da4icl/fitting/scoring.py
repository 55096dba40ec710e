"""Scores a task with several methods at once, so that their prompts share prefixes; and does so in inner folds.

Those give each method's scores on support transcripts that it has not seen, and the γ that they favour.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from da4icl.engine.passes import Pass
from da4icl.fitting.calibration import Fits, fit_calibrations
from da4icl.methods.anchored import chooses_gamma
from da4icl.methods.base import Method
from da4icl.methods.in_context import InContext
from da4icl.methods.preparing import fit, prepare, with_embeddings
from da4icl.methods.task import Prepared, Score, Scored, Task, by_seed, favoured_answers, inner_tasks
from da4icl.methods.task_vector import TaskVector
from da4icl.methods.trained import Trained
from da4icl.settings.defaults import as_gamma
from da4icl.target import Classes, against_the_rest

# Queries are scored in batches, so that memory does not grow with their number. Prefixes are shared within a batch.
BATCH_TOKENS = 2**22  # in a batch's prompts, unless that leaves it too few queries
BATCH_QUERIES = 256

Ready = tuple[Method, Prepared]


def _passes(task: Task, methods: Sequence[Ready]) -> Iterator[Pass]:
    for method, prepared in methods:
        if isinstance(method, InContext):
            yield from method.passes(task, prepared)


def _later_passes(task: Task, methods: Sequence[Ready]) -> Iterator[Pass]:
    """The passes that are made from what the first ones read."""
    for method, prepared in methods:
        if isinstance(method, TaskVector):
            with task.counting(method.name):
                passes = method.later_passes(task, prepared)
            yield from passes


def batches(task: Task, methods: Sequence[Ready]) -> Iterator[Task]:
    """The task, cut into batches of queries. A user's class gets all at once, since it may compare them."""
    if any(method.own_definition for method, _ in methods):
        yield task
        return
    first_query = replace(task, queries=task.queries[:1])
    lengths = {pass_.key: len(pass_.tokens) for pass_ in _passes(first_query, methods)}
    tokens_a_query = sum(lengths.values())
    size = max(BATCH_QUERIES, BATCH_TOKENS // tokens_a_query if tokens_a_query else len(task.queries))
    # With no query there is still one batch, in which methods tell what they chose.
    for start in range(0, len(task.queries) or 1, size):
        yield replace(task, queries=task.queries[start : start + size])


def _with_chosen_layer(task: Task, method: Method) -> Method:
    with task.counting(method.name):
        return method.with_chosen_layer(task) if isinstance(method, TaskVector) else method


def score_together(task: Task, methods: Sequence[Ready]) -> list[Scored]:
    """Each method's scores. The passes of all run first, and each method then picks up its values."""
    methods = [(_with_chosen_layer(task, method), prepared) for method, prepared in methods]
    results = [Scored([]) for _ in methods]
    for batch in batches(task, methods):
        with ExitStack() as held:
            if task.frozen:
                held.enter_context(task.frozen.engine.holding(_passes(batch, methods)))
                held.enter_context(task.frozen.engine.holding(_later_passes(batch, methods)))
            for number, (method, prepared) in enumerate(methods):
                with task.counting(method.name):
                    scores, facts = method.score(batch, prepared)
                results[number] = Scored([*results[number].scores, *scores], facts)
    return results


Quality = dict[str, float]  # by metric, the one that decides first


class Trial(NamedTuple):
    """One candidate of a method, with its out-of-fold scores on the support set."""

    method: Method
    held_out: list[Score]
    quality: Quality


def _quality_of_seed(task: Task, scores: Sequence[Score]) -> Quality:
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score, root_mean_squared_error

    target = task.target
    truth = task.truth(score.id for score in scores)
    if not isinstance(target, Classes):
        return {"rmse": root_mean_squared_error(truth, [score.estimate for score in scores])}
    if target.is_binary:
        auroc = roc_auc_score(truth, [score.margin for score in scores])
    else:
        odds = against_the_rest([score.values[::-1] for score in scores])  # a column for each answer
        auroc = roc_auc_score(np.eye(target.width)[truth], odds)
    return {"balanced_accuracy": balanced_accuracy_score(truth, favoured_answers(target, scores)), "auroc": auroc}


def quality(task: Task, held_out: Sequence[Score], fits: Fits) -> Quality:
    """The mean over seeds. The answers are those of each seed's calibration, or else those with the best score."""
    seeds = []
    for seed, scores in by_seed(held_out).items():
        seeds.append(_quality_of_seed(task, list(map(fits[seed].applied, scores)) if fits else scores))
    return {metric: round(fmean(figures[metric] for figures in seeds), 12) for metric in seeds[0]}


def _fold_scores(task: Task, methods: Sequence[Method], scratch: Path) -> dict[Method, list[Score]]:
    """Every candidate's scores on one inner fold, which is a whole task with its own sub-demos, μ and Δ."""
    scores: dict[Method, list[Score]] = {}
    ready: list[Ready] = []
    for number, method in enumerate(methods):
        if isinstance(method, Trained) and task.cache:
            scores[method] = method.inner_scores(task, task.cache)
            continue
        with task.counting(method.name):
            prepared = prepare(task, method, fit(task, method, scratch / str(number)))
        ready += [(candidate, prepared) for candidate in method.candidates]
    for (candidate, _), scored in zip(ready, score_together(task, ready), strict=True):
        scores[candidate] = scored.scores
    return scores


def trials(task: Task, methods: Sequence[Method]) -> list[list[Trial]]:
    """For each method, a trial for each of its candidates. The methods' names must differ."""
    task = replace(task, queries=[])
    for method in methods:
        task = with_embeddings(task, method.needs)
    held_out: dict[Method, list[Score]] = defaultdict(list)
    for inner in inner_tasks(task):
        with TemporaryDirectory() as scratch:
            for candidate, scores in _fold_scores(inner, methods, Path(scratch)).items():
                held_out[candidate] += scores

    def trial(candidate: Method) -> Trial:
        scores = held_out[candidate]
        fits = fit_calibrations(task, scores) if candidate.calibrate else {}
        return Trial(candidate, scores, quality(task, scores, fits))

    return [list(map(trial, method.candidates)) for method in methods]


def best(tried: Sequence[Trial]) -> Trial:
    """The trial of the highest quality. Of equals it is the first, so that γ = 0 stands unless another does better."""
    return max(tried, key=lambda trial: tuple(trial.quality.values()))


def choice_of(method: Method, candidate: Method) -> dict[str, Any]:
    """What a candidate has chosen for its method, as JSON has it: its γ, or nothing."""
    return candidate.model_dump(mode="json", include={"gamma"}) if chooses_gamma(method) else {}


def with_choice(method: Method, chosen: Mapping[str, Any]) -> Method:
    """The inverse of `choice_of`."""
    return method.model_copy(update={"gamma": as_gamma(chosen["gamma"])}) if chosen else method
