"""Which measures a method's score follows.

Any score and any measure that both tell the classes apart go together, so only people of one class are compared.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from da4icl.evaluation.answers import answers_of
from da4icl.evaluation.heard.measure_effects import FEWEST_PEOPLE
from da4icl.evaluation.heard.summaries import classes_of
from da4icl.evaluation.sample import Rows
from da4icl.measures.effects import People, Reals, unit_ranks
from da4icl.retrieval import Transcript
from da4icl.target import Target

COLUMNS = ["method", "class", "measure", "correlation", "n_participants"]


def _scores(
    predictions: pd.DataFrame, transcripts: Sequence[Transcript], people: People, target: Target
) -> Iterator[tuple[str | None, Reals]]:
    """One method's scores, (people, seeds): for each class but the last, or for the number."""
    queries = pd.DataFrame([{"id": t.id, "label": target.truth_of(t)} for t in transcripts])
    scores = np.atleast_3d(answers_of(predictions, queries, target).scores)  # (transcripts, seeds, classes or 1)
    labels: Sequence[str | None] = target.labels[:-1] or [None]
    for number, label in enumerate(labels):
        yield label, people.means(scores[:, :, number])


def _within_classes(scores: Reals, values: Reals, people: People, target: Target) -> dict[str, float] | None:
    """The mean of each class's ρ, weighted by its people. A class in which either number is constant has none.

    Each seed has its own ρ: a score averaged over seeds would be an ensemble's, and could mix draws of the folds.
    """
    correlations = []
    sizes = []
    for is_in_class in classes_of(people, target):
        counts = is_in_class & np.isfinite(scores).all(1) & np.isfinite(values)
        if counts.sum() >= FEWEST_PEOPLE and np.ptp(scores[counts], 0).any() and np.ptp(values[counts]):
            correlations.append(np.mean(unit_ranks(values[counts]) @ unit_ranks(scores[counts])))
            sizes.append(int(counts.sum()))
    if not sizes:
        return None
    return {"correlation": round(float(np.average(correlations, weights=sizes)), 12), "n_participants": sum(sizes)}


def correlations(
    predictions: pd.DataFrame,
    transcripts: Sequence[Transcript],
    by_measure: Mapping[str, Reals],
    people: People,
    target: Target,
) -> Rows:
    """A row for each method, each of its scores and each measure. The predictions are for these transcripts."""
    rows: Rows = []
    for method, of_method in predictions.groupby("method", sort=False):
        for label, scores in _scores(of_method, transcripts, people, target):
            for name, values in by_measure.items():
                if figures := _within_classes(scores, values, people, target):
                    rows.append({"method": method, "class": label, "measure": name} | figures)
    return rows
