"""Follow-up: how the scores of participants with several visits agree, and how they change."""

import math

import numpy as np
import pandas as pd

from da4icl.evaluation.accuracy import Bounded
from da4icl.evaluation.intervals import Z, as_students
from da4icl.evaluation.metrics import Reals
from da4icl.evaluation.sample import KEYS

COLUMNS = ["corpus", "method", "participant", "visit", "id", "label", "score", "change"]
FEWEST_RETESTED = 3


def visit_table(scores: pd.DataFrame, transcripts: pd.DataFrame) -> pd.DataFrame:
    """visits.csv: each transcript of those with several visits, in order of time.

    A visit may have several transcripts, as of several pictures. The change is then from the first visit's mean.
    """
    person = ["corpus", "method", "participant"]
    rows = scores.merge(transcripts[[*KEYS, "visit_order"]].dropna())
    rows = rows[rows.groupby(person)["visit_order"].transform("nunique") > 1]
    rows = rows.assign(place=rows.groupby(person[:2], sort=False).ngroup())
    rows = rows.sort_values(["place", "participant", "visit_order", "id"])
    is_first = rows["visit_order"] == rows.groupby(person)["visit_order"].transform("min")
    first_scores = rows.assign(score=rows["score"].where(is_first.astype(bool))).groupby(person)["score"]
    return rows.assign(change=rows["score"] - first_scores.transform("mean"))[COLUMNS]


def agreement(pairs: Reals) -> Bounded:
    """ICC(2,1) of (people, 2) scores, with McGraw and Wong's interval (Psychological Methods 1, 1996)."""
    from scipy.stats import f

    people = len(pairs)
    if people < FEWEST_RETESTED or not np.ptp(pairs):
        return Bounded()
    changes = pairs[:, 1] - pairs[:, 0]
    # The mean squares of a two-way analysis of variance, for two visits.
    of_people = 2 * pairs.mean(1).var(ddof=1)
    of_visits = people * changes.mean() ** 2 / 2
    of_error = changes.var(ddof=1) / 2
    icc = (of_people - of_error) / (of_people + of_error + 2 * (of_visits - of_error) / people)
    if not of_error or not of_people:
        return Bounded(icc)
    visits_part = 2 * icc * of_visits
    error_part = (people * (1 + icc) - 2 * icc) * of_error
    freedom = (visits_part + error_part) ** 2 / (visits_part**2 + error_part**2 / (people - 1))

    def end(between: float) -> float:
        return people * (between - of_error) / (2 * of_visits + (people - 2) * of_error + people * between)

    low, high = end(of_people / f.ppf(0.975, people - 1, freedom)), end(of_people * f.ppf(0.975, freedom, people - 1))
    return Bounded(icc, max(low, -1), high)


def mean_change(changes: Reals) -> Bounded:
    """The mean of one change for each participant, with Student's interval."""
    mean = float(changes.mean())
    if len(changes) < 2:
        return Bounded(mean)
    reach = as_students(Z, len(changes) - 1) * float(changes.std(ddof=1)) / math.sqrt(len(changes))
    return Bounded(mean, mean - reach, mean + reach)
