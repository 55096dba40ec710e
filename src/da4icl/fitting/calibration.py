"""A probability and a threshold, from a method's margins on support transcripts that it had not seen."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.methods.blend import CONSTANT
from da4icl.methods.task import Score, Task, by_seed
from da4icl.target import NEGATIVE, POSITIVE, best_answer


class Calibration(NamedTuple):
    """Platt's sigmoid, for two classes.

    At the threshold the probability is the positive class's share, which gives the best balanced accuracy.
    """

    threshold: float
    slope: float
    share: float

    def applied(self, score: Score) -> Score:
        from scipy.special import expit, logit

        above = score.margin - self.threshold
        probability = float(expit(self.slope * above + logit(self.share)))
        answer = POSITIVE if above > 0 else NEGATIVE
        return score._replace(answer=answer, probability=probability, threshold=self.threshold)


def fit_calibration(task: Task, held_out: Sequence[Score]) -> Calibration:
    """Platt's sigmoid, for one seed. His softened targets keep the slope finite where the classes part cleanly."""
    from scipy.special import logit
    from sklearn.linear_model import LogisticRegression

    margins = np.array([score.margin for score in held_out])
    positive = task.truth(score.id for score in held_out) == POSITIVE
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


def fit_calibrations(task: Task, held_out: Sequence[Score]) -> Fits:
    """A fit for each seed, of the kind that suits the task's classes."""
    fit = fit_calibration if task.target.width == 1 else fit_tempering
    return {seed: fit(task, scores) for seed, scores in sorted(by_seed(held_out).items())}
