"""Methods whose scores put people in the right order, and whose answers are wrong all the same."""

import numpy as np

from da4icl.report.results import Results, View

LOPSIDED = 0.5  # the share found of one class less that of another


def has_misplaced_threshold(results: Results, view: View, method: str) -> bool:
    """Whether the scores rank the classes beyond chance, while the answers favour one class and do not beat chance."""
    if not results.target.labels or results.beats_chance(view, method):
        return False
    if not results.beats_chance(view, method, results.target.ranking_metric):
        return False
    counts = results.confusion(view, method)
    shares_found = np.diag(counts) / counts.sum(axis="columns")
    return bool(shares_found.max() - shares_found.min() >= LOPSIDED)


def threshold_fault(results: Results, view: View, method: str) -> str:
    """What is wrong with such a method's threshold, as a clause."""
    if method not in results.calibrated:
        return "the answers favour one class, with no threshold fitted (`calibrate: true` fits one)"
    if results.folds_of(view):
        return "the fitted threshold between them is misplaced"
    return f"the threshold does not carry over from {results.settings.support}"
