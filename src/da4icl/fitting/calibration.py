"""A probability and a threshold, from a method's margins on support transcripts that it had not seen."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from da4icl.methods.blend import CONSTANT
from da4icl.methods.task import Score, Task, by_seed
from da4icl.target import NEGATIVE, POSITIVE, best_answer


class Calibration(NamedTuple):
    """Platt's sigmoid, for two classes."""

    threshold: float
    slope: float
    share: float  # the probability at the threshold. The positive class's share gives the best balanced accuracy.

    def probability(self, margin: float) -> float:
        from scipy.special import expit, logit

        return float(expit(self.slope * (margin - self.threshold) + logit(self.share)))

    def applied(self, score: Score) -> Score:
        answer = POSITIVE if score.margin > self.threshold else NEGATIVE
        return score._replace(answer=answer, probability=self.probability(score.margin), threshold=self.threshold)

    def for_sensitivity(self, sensitivity: float, positive_margins: Sequence[float]) -> Self:
        """The same sigmoid, with the highest threshold that lies below this share of the margins."""
        found = math.ceil(round(sensitivity * len(positive_margins), 9))
        threshold = math.nextafter(sorted(positive_margins)[-found], -math.inf)
        return self._replace(threshold=threshold, share=self.probability(threshold))


def _fit_sigmoid(margins: NDArray[np.float64], positive: NDArray[np.bool_]) -> Calibration:
    """Platt's softened targets keep the slope finite where the classes are perfectly separated."""
    from scipy.special import logit
    from sklearn.linear_model import LogisticRegression

    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    mean, sd = float(margins.mean()), float(margins.std())
    share = float(targets.mean())
    # A method that ranks the classes the wrong way round is not turned over: that would hide a swapped label.
    if sd < CONSTANT or (margins - mean) @ (targets - share) / sd < CONSTANT:
        return Calibration(mean, 0.0, share)
    # Each transcript counts once as positive and once as negative, weighted by its target.
    rows = np.tile((margins - mean) / sd, 2)[:, None]
    weights = np.append(targets, 1 - targets)
    fitted = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(rows, np.repeat([1, 0], len(margins)), weights)
    slope = float(fitted.coef_[0, 0]) / sd
    if slope <= 0:  # too near 0 for the solver to move
        return Calibration(mean, 0.0, share)
    return Calibration(mean + float(logit(share) - fitted.intercept_[0]) / slope, slope, share)


def fit_calibration(task: Task, held_out: Sequence[Score], min_sensitivity: float | None = None) -> Calibration:
    """The sigmoid and the threshold for one seed."""
    margins = np.array([score.margin for score in held_out])
    positive = task.truth(score.id for score in held_out) == POSITIVE
    sigmoid = _fit_sigmoid(margins, positive)
    return sigmoid.for_sensitivity(min_sensitivity, margins[positive].tolist()) if min_sensitivity else sigmoid


class Tempering(NamedTuple):
    """A temperature and an offset for each class, for more than two.

    Under the offsets, the best score is the answer that would be best if all classes were equally common.
    """

    slope: float  # one over the temperature; 0 where the scores did not rise with the right class
    offsets: tuple[float, ...]
    shares: tuple[float, ...]

    def probabilities(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each class's probability, from calibrated values along the last axis."""
        from scipy.special import softmax

        informative = values if self.slope > 0 else np.zeros_like(values)
        return np.asarray(softmax(informative + np.log(self.shares), axis=-1))

    def applied(self, score: Score) -> Score:
        values = (self.slope or 1) * np.array(score.values) + self.offsets
        second, best = np.sort(values)[-2:]
        answer = best_answer(values)
        probability = float(self.probabilities(values)[::-1][answer])  # answers count from the last label
        return score._replace(
            margin=float(best - second), answer=answer, probability=probability, values=tuple(values.tolist())
        )


def fit_tempering(task: Task, held_out: Sequence[Score]) -> Tempering:
    """The likeliest temperature and offsets for one seed, under targets that are softened as Platt's are."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    size = len(task.labels)
    values = np.array([score.values for score in held_out])
    is_right = np.eye(size)[[task.labels.index(str(task.by_id[score.id].label)) for score in held_out]]
    targets = (is_right * is_right.sum(0) + 1) / (is_right @ is_right.sum(0) + size)[:, None]
    values -= values.mean(1, keepdims=True)
    means = values.mean(0)
    shares = targets.mean(0)
    sd = float((values - means).std())
    if sd < CONSTANT or ((values - means) * targets).sum() / sd < CONSTANT:
        return Tempering(0.0, tuple((-means).tolist()), tuple(shares.tolist()))
    scaled = (values - means) / sd

    def loss(fit: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """The loss and its gradient, for a slope followed by the offsets."""
        logs = log_softmax(fit[0] * scaled + fit[1:], axis=1)
        excess = np.exp(logs) - targets
        return float(-(targets * logs).sum()), np.append((excess * scaled).sum(), excess.sum(0))

    fit = minimize(loss, np.append(0, np.log(shares)), jac=True, tol=1e-8).x
    offsets = fit[1:] - np.log(shares) - fit[0] / sd * means
    return Tempering(float(fit[0] / sd), tuple(offsets.tolist()), tuple(shares.tolist()))


Fit = Calibration | Tempering
Fits = Mapping[int, Fit]  # by seed


def stored_fit(fields: Mapping[str, Any]) -> Fit:
    """A fit from its fields, as an export or a method's facts have them."""
    kind = Calibration if "threshold" in fields else Tempering
    return kind(**{name: fields[name] for name in kind._fields})


def fit_calibrations(task: Task, held_out: Sequence[Score], min_sensitivity: float | None = None) -> Fits:
    """A fit for each seed, of the kind that suits the task's classes."""
    fit = partial(fit_calibration, min_sensitivity=min_sensitivity) if task.target.width == 1 else fit_tempering
    return {seed: fit(task, scores) for seed, scores in sorted(by_seed(held_out).items())}
