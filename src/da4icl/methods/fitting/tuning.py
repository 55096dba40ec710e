"""What wraps any method: its scores on support transcripts that it has not seen, and all that is chosen by those."""

from collections.abc import Sequence
from functools import singledispatch
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from da4icl.engine.progress import between, shares
from da4icl.methods.abilities import Combines, Part, Trains, candidates_of
from da4icl.methods.base import Method
from da4icl.methods.fitting.calibration import Fits, fit_calibrations
from da4icl.methods.fitting.folds import inner_tasks
from da4icl.methods.fitting.steps import charging, embedded_for, fit, prepare, preparing_share, score_together
from da4icl.methods.task import Prepared, Score, Scored, Task, by_seed
from da4icl.target import Classes, ManyClasses, Quantity, Target, TwoClasses, against_the_rest, in_answer_order


class Quality(NamedTuple):
    """How well held-out scores tell the classes. The better of two is the greater."""

    balanced_accuracy: float
    auroc: float


class Closeness(NamedTuple):
    """How near held-out estimates come. No method that makes them has candidates to choose from."""

    rmse: float


class Trial(NamedTuple):
    """One candidate of a method, with its out-of-fold scores on the support set."""

    method: Method
    held_out: list[Score]
    quality: Quality | Closeness


class _Variant(NamedTuple):
    method: Method
    candidate: Method


def favoured_answers(target: Classes, scores: Sequence[Score]) -> list[int]:
    """The answers with the best scores, or those of the calibrated threshold. Nothing is drawn."""
    return [target.favoured(score.margin - np.nan_to_num(score.threshold), score.values) for score in scores]


@singledispatch
def _seed_quality(target: Target, truth: Any, scores: Sequence[Score]) -> Quality | Closeness:
    """The quality of one seed's scores, by the measures that suit the target."""
    raise NotImplementedError


@_seed_quality.register
def _of_two_classes(target: TwoClasses, truth: Any, scores: Sequence[Score]) -> Quality:
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score

    auroc = roc_auc_score(truth, [score.margin for score in scores])
    return Quality(balanced_accuracy_score(truth, favoured_answers(target, scores)), auroc)


@_seed_quality.register
def _of_many_classes(target: ManyClasses, truth: Any, scores: Sequence[Score]) -> Quality:
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score

    odds = against_the_rest([in_answer_order(score.values) for score in scores])
    auroc = roc_auc_score(np.eye(target.width)[truth], odds)
    return Quality(balanced_accuracy_score(truth, favoured_answers(target, scores)), auroc)


@_seed_quality.register
def _of_estimates(target: Quantity, truth: Any, scores: Sequence[Score]) -> Closeness:
    from sklearn.metrics import root_mean_squared_error

    return Closeness(root_mean_squared_error(truth, [score.estimate for score in scores]))


def quality(task: Task, held_out: Sequence[Score], fits: Fits) -> Quality | Closeness:
    """The mean over seeds. The answers are those of each seed's calibration, or else those with the best score."""
    runs = []
    for seed, scores in by_seed(held_out).items():
        judged = list(map(fits[seed].applied, scores)) if fits else scores
        runs.append(_seed_quality(task.target, task.truth(score.id for score in scores), judged))
    return type(runs[0])._make(round(fmean(figures), 12) for figures in zip(*runs, strict=True))


def _fold_scores(task: Task, methods: Sequence[Method], scratch: Path) -> dict[_Variant, list[Score]]:
    """Every candidate's scores on one inner fold, which is a whole task with its own sub-demos, μ and Δ."""
    scores: dict[_Variant, list[Score]] = {}
    waiting: dict[_Variant, Prepared] = {}
    share = preparing_share(methods)
    for (number, method), span in shares(list(enumerate(methods))):
        with between(0, share), between(*span), charging(task, method):
            kept = method.inner_scores(task) if isinstance(method, Trains) else None
            if kept is not None:
                scores[_Variant(method, method)] = kept
                continue
            prepared = prepare(task, method, fit(task, method, scratch / str(number)))
            waiting |= {_Variant(method, candidate): prepared for candidate in candidates_of(method)}
    candidates = [(variant.candidate, prepared) for variant, prepared in waiting.items()]
    with between(share, 1):
        results = score_together(task, candidates, payers=[variant.method for variant in waiting])
    return scores | {variant: result.scores for variant, result in zip(waiting, results, strict=True)}


def trials(task: Task, methods: Sequence[Method]) -> list[list[Trial]]:
    """For each method, a trial for each of its candidates."""
    for method in methods:
        task = embedded_for(task, method)
    held_out: dict[_Variant, list[Score]] = {}
    for inner, span in shares(inner_tasks(task)):
        with between(*span), TemporaryDirectory() as scratch:
            for variant, scores in _fold_scores(inner, methods, Path(scratch)).items():
                held_out.setdefault(variant, []).extend(scores)

    def trial(method: Method, candidate: Method) -> Trial:
        scores = held_out[_Variant(method, candidate)]
        fits = fit_calibrations(task, scores) if method.calibrate else {}
        return Trial(candidate, scores, quality(task, scores, fits))

    return [[trial(method, candidate) for candidate in candidates_of(method)] for method in methods]


def best(tried: Sequence[Trial]) -> Trial:
    """The trial of the highest quality. Of equals it is the first, so that γ = 0 stands unless another does better."""
    return max(tried, key=lambda trial: trial.quality)


def choice_of(method: Method, candidate: Method) -> dict[str, Any]:
    """The settings in which a candidate differs from its method, such as its γ."""
    before = method.model_dump(mode="json")
    return {key: value for key, value in candidate.model_dump(mode="json").items() if value != before[key]}


def blended(task: Task, method: Method, parts: Sequence[Part]) -> Part:
    """A method's scores from its parts', before any calibration."""
    return method.combine(task, parts) if isinstance(method, Combines) else parts[0]


def calibrated(scores: Sequence[Score], fits: Fits) -> Scored:
    """The scores under each seed's fit, with the fits as facts. With no fits they stay as they are."""
    if not fits:
        return Scored(list(scores), {})
    facts = {"calibration": [{"seed": seed} | fit._asdict() for seed, fit in fits.items()]}
    return Scored([fits[score.seed].applied(score) for score in scores], facts)


def combined(task: Task, method: Method, parts: Sequence[Part]) -> Scored:
    """A method's final scores from its parts': blended, calibrated, or both."""
    scores, held_out = blended(task, method, parts)
    fits = fit_calibrations(task, held_out) if method.calibrate else {}
    final, facts = calibrated(scores, fits)
    return Scored(final, {"held_out": quality(task, held_out, fits)._asdict()} | (facts or {}))
