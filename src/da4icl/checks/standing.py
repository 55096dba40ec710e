"""Whether a method's own study gives any ground for its answers on new transcripts."""

import math

import pandas as pd

from da4icl.evaluation.metrics import chance_levels
from da4icl.target import Target

NO_SIGNAL = "{} did no better than chance in its own study."
ONE_ANSWER = "{} gave everyone the same answer in its own study. A fitted threshold may help: set `calibrate: true`."


def _gave_one_answer(predictions: pd.DataFrame, target: Target) -> bool:
    """Whether people of several classes all got one answer, going by the commonest over seeds."""
    if not target.labels or predictions["label"].nunique() < 2:
        return False
    answers = predictions.groupby("id")["predicted"].agg(lambda of_seeds: of_seeds.mode().iloc[0])
    return answers.nunique() == 1


def _found_signal(name: str, target: Target, metrics: pd.DataFrame) -> bool | None:
    """Whether a metric's interval lies above chance, as the report asks. It is None if no metric can tell."""
    own = metrics[metrics["method"] == name]
    chance = own["metric"].map(chance_levels(target))
    is_known = chance.notna() & own["mean"].notna()
    errors = metrics[metrics["metric"] == "rmse"].set_index("method")["mean"]
    if errors.get(name, 0) >= errors.get(target.baseline, math.inf):  # estimates may correlate, and still be far off
        return False
    if not is_known.any():
        return None
    # With very few queries, the interval includes chance even if all are ranked rightly.
    return bool(((own["ci_low"] > chance) | (own["mean"] == 1))[is_known].any())


def why_no_answers(name: str, target: Target, metrics: pd.DataFrame, predictions: pd.DataFrame) -> str | None:
    """The reason to withhold a method's answers, if it failed on every corpus that could judge it.

    The tables are those of its study. One corpus on which it worked is enough, since another may be of another task.
    """
    predictions = predictions[predictions["method"] == name]
    reasons = []
    for corpus, of_corpus in metrics.groupby("corpus", sort=False):
        disjoint = of_corpus[of_corpus["subset"] == "disjoint"]
        found_signal = _found_signal(name, target, disjoint if len(disjoint) else of_corpus)
        if _gave_one_answer(predictions[predictions["corpus"] == corpus], target):
            reasons.append(ONE_ANSWER)
        elif found_signal:
            return None
        elif found_signal is not None:
            reasons.append(NO_SIGNAL)
    return reasons[0].format(name) if reasons else None
