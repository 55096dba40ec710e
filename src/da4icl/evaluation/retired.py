"""What earlier releases offered and only their programs still use. Nothing in the package imports this file."""

from types import SimpleNamespace
from typing import cast

import numpy as np

from da4icl.evaluation import metrics
from da4icl.evaluation.weighted import Counts, Outcomes, Reals, Weighted, auroc, counts

RANGES = {metric.name: metric.range for metric in metrics.METRIC_TABLE if not metric.is_between_0_and_1}
ERRORS = ("rmse", "mae")
WHERE = ["corpus", "subset", "method"]


def from_counts(tp: Reals, fp: Reals, fn: Reals, tn: Reals) -> dict[str, Reals]:
    """The metrics of two classes that the four counts decide. One is NaN where a class that it needs is absent."""
    answers = cast(Weighted, SimpleNamespace(counts=Counts(tp, fp, fn, tn)))
    return {
        "accuracy": metrics.accuracy(answers),
        "precision": metrics.precision(answers),
        "recall": metrics.recall(answers),
        "f1": metrics.f1(answers),
        "balanced_accuracy": metrics.balanced_accuracy(answers),
        "macro_f1": metrics.macro_f1(answers),
        "sensitivity": metrics.recall(answers),
        "specificity": metrics.specificity(answers),
    }


def by_seed(outcomes: Outcomes) -> dict[str, Reals]:
    """Each metric and count, with a value for each seed."""
    once = np.ones((1, len(outcomes.truth)))
    cells = Counts(*(cell.ravel() for cell in counts(outcomes, once)))
    areas = [auroc(outcomes.truth, margins[:, None], once).item() for margins in outcomes.margins.T]
    return from_counts(*cells) | {"auroc": np.array(areas)} | cells._asdict()
