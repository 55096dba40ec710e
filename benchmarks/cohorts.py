"""Made-up cohorts, and ridge models fitted to them, whose true scores are known: for coverage.py.

A transcript is a row of Gaussian features, of which the first few carry the signal. The truth that an interval should
hold is what the fitted models score on a large population of further people.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from da4icl.evaluation.metrics import Answers, metric_values, metrics_by_seed
from da4icl.evaluation.sample import Sample
from da4icl.target import Classes, ManyClasses, Quantity, Target, TwoClasses, against_the_rest

POPULATION = 6000
SLOPE = 3  # from a margin to the log-odds of its probability
OF_THE_PERSON = 0.7  # the share of a feature's noise that a person's visits have in common
# How well the first model does in five folds: its balanced accuracy, or for a number its r.
STRENGTHS = {"chance": None, "75%": 0.75, "95%": 0.95}


@dataclass(frozen=True)
class Shape:
    """How many people each class has. With one size, a skewed number is predicted, such as the MMSE."""

    sizes: tuple[int, ...]

    @property
    def target(self) -> Target:
        return Classes("ABC"[: len(self.sizes)]) if len(self.sizes) > 1 else Quantity("score")

    def allows(self, design: "Design") -> bool:
        """Whether a cohort can be scored so: to be cross-validated, each class needs two people."""
        return not design.folds or min(self.sizes) > 1

    def truth(self, random: np.random.Generator, scale: float = 1) -> np.ndarray:
        """Each person's class, as its place among the labels, or their number."""
        sizes = [round(scale * size) for size in self.sizes]
        if self.target.labels:
            return np.repeat(range(len(sizes)), sizes)
        return 30 - random.gamma(1.2, 3, sizes[0])

    def wanted(self, truth: np.ndarray) -> np.ndarray:
        """What a model is fitted to, (transcripts, outputs)."""
        return np.eye(len(self.sizes))[truth] if self.target.labels else truth[:, None]

    def signal(self, truth: np.ndarray) -> np.ndarray:
        """What the first features hold besides noise, (transcripts, any number)."""
        return self.wanted(truth) if self.target.labels else (truth[:, None] - 26) / 3


SHAPES = {
    "20+20": Shape((20, 20)),
    "12+82": Shape((12, 82)),
    "20+20+20": Shape((20, 20, 20)),
    "54+54": Shape((54, 54)),
    "number": Shape((60,)),
    "1+30": Shape((1, 30)),
    "3+30": Shape((3, 30)),
}


class Design(NamedTuple):
    """How a cohort is scored. With no folds, the models are fitted to another cohort of its size."""

    folds: int = 0
    repeats: int = 1


DESIGNS = {
    "held out": Design(),
    "2 folds": Design(2),
    "5 folds": Design(5),
    "10 folds": Design(10),
    "5 folds, redrawn": Design(5, repeats=5),
}


class Model(NamedTuple):
    """A ridge model that reads this many features of one view of the transcripts. Views share no noise."""

    view: int
    width: int
    penalty: float
    is_useless: bool = False  # its view has no signal


class Cohort(NamedTuple):
    """Transcripts, with each one's person and truth."""

    person: np.ndarray
    truth: np.ndarray
    views: dict[int, np.ndarray]  # each (transcripts, features)

    def rows(self, model: Model) -> np.ndarray:
        """What the model reads, with a last column of ones."""
        return np.column_stack([self.views[model.view][:, : model.width], np.ones(len(self.truth))])

    def sample(self, answers: dict[str, Answers]) -> Sample:
        return Sample(pd.DataFrame({"participant": self.person.astype(str)}), answers)


def draw_cohort(
    random: np.random.Generator, shape: Shape, signal: float, models: Sequence[Model], visits: int = 1, scale: float = 1
) -> Cohort:
    """A cohort in which each person has from one to `visits` transcripts."""
    of_people = shape.truth(random, scale)
    person = np.repeat(np.arange(len(of_people)), random.integers(1, visits + 1, len(of_people)))
    truth = of_people[person]
    means = signal * shape.signal(truth)
    width = max(model.width for model in models)
    views = {}
    for view, is_useless in {model.view: model.is_useless for model in models}.items():
        features = OF_THE_PERSON**0.5 * random.normal(size=(len(of_people), width))[person]
        features += (1 - OF_THE_PERSON) ** 0.5 * random.normal(size=features.shape)
        if not is_useless:
            features[:, : means.shape[1]] += means
        views[view] = features
    return Cohort(person, truth, views)


def draw_folds(random: np.random.Generator, cohort: Cohort, design: Design) -> np.ndarray | None:
    """Each transcript's fold in each repeat, (transcripts, repeats). People are dealt out in order of their truth."""
    if not design.folds:
        return None
    _, first_visits = np.unique(cohort.person, return_index=True)
    strata = np.floor(cohort.truth[first_visits])
    places = [np.lexsort((random.random(len(strata)), strata)).argsort() for _ in range(design.repeats)]
    return np.transpose(places)[cohort.person] % design.folds


def _fit(shape: Shape, model: Model, rows: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The weights, (features, outputs). Classes count equally, and the intercept has no penalty."""
    counts = np.bincount(truth)[truth] * len(shape.sizes) / len(truth) if shape.target.labels else np.ones(len(truth))
    weighted = rows.T / counts
    penalties = np.diag([model.penalty] * model.width + [0])
    return np.linalg.solve(weighted @ rows + penalties, weighted @ shape.wanted(truth))


def _answers(shape: Shape, truth: np.ndarray, outputs: np.ndarray, folds: np.ndarray | None) -> Answers:
    """The product's form of a model's outputs, which are (transcripts, repeats, outputs)."""
    if folds is not None and folds.shape[1] == 1:
        folds = folds[:, 0]
    if len(shape.sizes) == 1:
        return Answers(Quantity, truth, outputs[..., 0], outputs[..., 0], folds=folds)
    if len(shape.sizes) == 2:
        margins = outputs[..., 0] - outputs[..., 1]
        return Answers(TwoClasses, truth == 0, margins > 0, margins, expit(SLOPE * margins), folds)
    return Answers(ManyClasses, truth, outputs.argmax(-1), against_the_rest(outputs), folds=folds)


class Fitted(NamedTuple):
    """A model's answers for a cohort, and the weights of each fit that gave some of them."""

    answers: Answers
    weights: list[np.ndarray]


def fit(shape: Shape, model: Model, cohort: Cohort, folds: np.ndarray | None, support: Cohort) -> Fitted:
    """Scores the cohort in these folds, or with none by one fit to the `support` cohort."""
    rows = cohort.rows(model)
    if folds is None:
        weights = _fit(shape, model, support.rows(model), support.truth)
        return Fitted(_answers(shape, cohort.truth, (rows @ weights)[:, None], None), [weights])
    outputs = np.empty((*folds.shape, len(shape.sizes)))
    every_fit = []
    for repeat, numbers in enumerate(folds.T):
        for fold in np.unique(numbers):
            is_out = numbers == fold
            every_fit.append(_fit(shape, model, rows[~is_out], cohort.truth[~is_out]))
            outputs[is_out, repeat] = rows[is_out] @ every_fit[-1]
    return Fitted(_answers(shape, cohort.truth, outputs, folds), every_fit)


def true_scores(shape: Shape, model: Model, fitted: Fitted, population: Cohort) -> dict[str, float]:
    """Each metric in the population, whose people go to the fits by turns. AUROC within folds is taken to be AUROC."""
    rows = population.rows(model)
    outputs = np.empty((len(rows), 1, len(shape.sizes)))
    for turn, weights in enumerate(fitted.weights):
        outputs[turn :: len(fitted.weights), 0] = rows[turn :: len(fitted.weights)] @ weights
    answers = _answers(shape, population.truth, outputs, None)
    scores = {name: values.item() for name, values in metric_values(answers).items()}
    if shape.target.is_binary:
        line = LogisticRegression(C=np.inf, solver="newton-cholesky").fit(SLOPE * answers.scores, answers.truth)
        scores |= {"calibration_slope": line.coef_.item(), "calibration_intercept": line.intercept_.item()}
    return scores | {"auroc_within_folds": scores.get("auroc", np.nan)}


def draw_population(random: np.random.Generator, shape: Shape, signal: float, models: Sequence[Model]) -> Cohort:
    return draw_cohort(random, shape, signal, models, scale=POPULATION / sum(shape.sizes))


@cache
def signal_for(shape: Shape, model: Model, strength: float | None) -> float:
    """The signal at which the model is this good in five folds, or held out if it cannot be cross-validated."""
    if strength is None:
        return 0.0
    metric = "balanced_accuracy" if shape.target.labels else "r"
    design = Design(5) if shape.allows(Design(5)) else Design()

    def excess(signal: float) -> float:
        random = np.random.default_rng(0)
        cohorts = [draw_cohort(random, shape, signal, [model]) for _ in range(40)]
        pairs = zip(cohorts, cohorts[::-1], strict=True)
        fits = [fit(shape, model, cohort, draw_folds(random, cohort, design), support) for cohort, support in pairs]
        return np.mean([metrics_by_seed(fitted.answers)[metric] for fitted in fits]) - strength

    return brentq(excess, 0, 12, xtol=0.02)
