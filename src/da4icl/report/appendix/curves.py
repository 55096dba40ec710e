"""ROC and calibration: how the scores rank the classes, and whether the probabilities can be believed."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import singledispatch
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from da4icl.evaluation.bounds import SHARED_TRAINING_OF_ANSWERS
from da4icl.evaluation.intervals import wilson
from da4icl.evaluation.weighted import Flags, Reals
from da4icl.report.render.exhibit import Exhibit, Plot, Section
from da4icl.report.render.plotting import COLOURS, legend, legend_label, panels
from da4icl.report.render.table import BLANK, Table
from da4icl.report.results import Results, View
from da4icl.report.wording import heading, number, ranged, with_interval
from da4icl.settings import MAJORITY
from da4icl.target import ManyClasses, Target, TwoClasses, against_the_rest

BINS = 5
MOST_CLASSES = 6


class _Ranking(NamedTuple):
    """What the ROC exhibit shows for a kind of target."""

    panels: dict[str, str]  # by the label of each class that gets a panel, what its title says besides the corpus
    scores: Callable[[pd.DataFrame, str], Any]  # the scores that some predictions give a label
    metrics: Sequence[str]
    single_classes: Sequence[str]  # the labels that have a column for their own AUROC
    note: str


class _Event(NamedTuple):
    """What a calibrated method gives the probability of."""

    subject: str  # Probability of …
    outcome: str  # Share that is …
    happened: Callable[[pd.DataFrame], pd.Series]  # for each of some predictions


def section(results: Results) -> Section:
    return Section("curves", "ROC curves and calibration", _exhibits(results.target, results))


@singledispatch
def _exhibits(target: Target, results: Results) -> list[Exhibit]:
    """Only classes have these curves."""
    return []


@_exhibits.register
def _of_two_classes(target: TwoClasses, results: Results) -> list[Exhibit]:
    positive, _ = target.labels
    ranking = _Ranking(
        panels={positive: ""},
        scores=lambda rows, label: rows["margin"],
        metrics=("auroc", "sensitivity", "specificity"),
        single_classes=(),
        note=f"Sensitivity is the share of {positive} that was found, and specificity that of the others who were "
        "cleared.",
    )
    event = _Event(positive, positive, lambda rows: rows["label"] == positive)
    return [*_roc(results, ranking), *_reliability(results, event, [_brier_table])]


@_exhibits.register
def _of_many_classes(target: ManyClasses, results: Results) -> list[Exhibit]:
    labels = target.labels[:MOST_CLASSES]
    ranking = _Ranking(
        panels={label: f"{label} against the rest" for label in labels},
        scores=lambda rows, label: against_the_rest(rows[target.score_columns])[:, labels.index(label)],
        metrics=("auroc",),
        single_classes=labels,
        note="AUROC is the mean over the classes, each against the rest. A single class's is of seed 0.",
    )
    event = _Event("the predicted class", "right", lambda rows: rows["label"] == rows["predicted"])
    return [*_roc(results, ranking), *_reliability(results, event)]


# ROC


class RocCurve(NamedTuple):
    """The two rates at each threshold, from the highest down."""

    false_alarms: Reals
    sensitivity: Reals

    @property
    def area(self) -> float:
        return float((np.diff(self.false_alarms) * (self.sensitivity[1:] + self.sensitivity[:-1]) / 2).sum())


def roc_curve(truth: Flags, scores: Reals) -> RocCurve:
    """The curve that scikit-learn gives, which takes longer to import than all figures take to draw."""
    order = np.argsort(-scores, kind="stable")
    truth, scores = truth[order], scores[order]
    ends_a_tie = np.append(scores[1:] != scores[:-1], True)
    false_alarms = np.cumsum(~truth)[ends_a_tie]
    hits = np.cumsum(truth)[ends_a_tie]
    is_corner = np.ones(len(hits), bool)
    is_corner[1:-1] = (np.diff(false_alarms, 2) != 0) | (np.diff(hits, 2) != 0)
    return RocCurve(np.append(0, false_alarms[is_corner]) / false_alarms[-1], np.append(0, hits[is_corner]) / hits[-1])


def _curve_of(results: Results, ranking: _Ranking, view: View, method: str, label: str) -> RocCurve:
    """Seed 0's curve for this class against all else."""
    rows = results.labelled(view, method, seed=0)
    return roc_curve((rows["label"] == label).to_numpy(bool), np.asarray(ranking.scores(rows, label), float).round(12))


def _roc(results: Results, ranking: _Ranking) -> Iterator[Exhibit]:
    methods = results.featured[: len(COLOURS) - 1]  # the last colour is too like the yardsticks' grey
    shown: dict[View, list[str]] = {}  # the names of the methods and yardsticks that have a curve
    for view in results.views:
        for name in (*methods, *results.yardsticks(view)):
            if name != MAJORITY and not math.isnan(results.metric(view, name, "auroc").mean):
                shown.setdefault(view, []).append(name)
    if shown:
        yield Exhibit([_roc_table(results, ranking, shown)], _roc_plot(results, ranking, shown, methods))


def _roc_table(results: Results, ranking: _Ranking, shown: dict[View, list[str]]) -> Table:
    header = ["Corpus", "Method", *map(heading, ranking.metrics)]
    header += [f"AUROC, {label}" for label in ranking.single_classes]
    table = Table("roc", "How well the scores rank the classes", header, left=2, notes=[ranking.note])
    for view, names in shown.items():
        for name in names:
            cells = [with_interval(results.metric(view, name, metric)) for metric in ranking.metrics]
            for label in ranking.single_classes:
                cells.append(number("auroc", _curve_of(results, ranking, view, name, label).area))
            table.add(str(view), name, *cells, style=results.style_of(name))
    return table


def _roc_plot(results: Results, ranking: _Ranking, shown: dict[View, list[str]], methods: Sequence[str]) -> Plot:
    places = list(product(shown, ranking.panels))
    titles = [": ".join(filter(None, [results.name_of(view), ranking.panels[label]])) for view, label in places]
    figure, all_axes = panels(titles, "Sensitivity")
    styles: dict[str, dict[str, Any]] = {
        name: {"color": colour} for name, colour in zip(methods, COLOURS, strict=False)
    }
    dashes = cycle(["--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 4))])
    for (view, label), axes in zip(places, all_axes, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
        for name in shown[view]:
            if name not in styles:  # a yardstick
                styles[name] = {"color": "0.5", "linestyle": next(dashes)}
            curve = _curve_of(results, ranking, view, name, label)
            axes.plot(*curve, linewidth=1.2, label=legend_label(results.titled(name)), **styles[name])
        axes.set_xlabel("1 − specificity")
    legend(figure, all_axes)
    which = f", for {len(methods)} of the methods" if len(methods) < len(results.methods) else ""
    caption = f"ROC curves of seed 0{which}: what each threshold on the scores would find, against its false alarms."
    return Plot("roc", caption, figure)


# Calibration


class _Bin(NamedTuple):
    """The queries with a like probability, and the share of them for which the event happened, with its interval."""

    size: int
    probability: float
    share: float
    low: float
    high: float


def _bins(rows: pd.DataFrame, event: _Event, is_cross_validated: bool) -> list[_Bin]:
    """`rows` has each prediction's `participant` too."""
    numbers = (rows["probability"] * BINS).clip(upper=BINS - 1).astype(int)
    bins = []
    for _, in_bin in rows.groupby(numbers):
        share = event.happened(in_bin).mean()
        trials = in_bin["participant"].nunique() / (SHARED_TRAINING_OF_ANSWERS if is_cross_validated else 1)
        bins.append(_Bin(len(in_bin), in_bin["probability"].mean(), share, *wilson(share, trials)))
    return bins


def _reliability(
    results: Results, event: _Event, further_tables: Sequence[Callable[[Results], Table]] = ()
) -> Iterator[Exhibit]:
    methods = results.calibrated[: len(COLOURS)]
    if not methods or not results.views:
        return
    header = ["Corpus", "Method", "Transcripts", "Mean probability (%)", f"Share {event.outcome} (%)"]
    table = Table("reliability", "Probabilities against outcomes", header, left=2)
    figure, all_axes = panels(list(map(results.name_of, results.views)), f"Share that is {event.outcome}")
    for view, axes in zip(results.views, all_axes, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
        for name, colour in zip(methods, COLOURS, strict=False):
            rows = results.labelled(view, name, seed=0).merge(results.transcripts[["corpus", "id", "participant"]])
            bins = _bins(rows, event, bool(results.folds_of(view)))
            for size, probability, share, low, high in bins:
                table.add(
                    str(view), name, str(size), number("accuracy", probability), ranged("accuracy", share, low, high)
                )
            _, probabilities, shares, lows, highs = np.transpose(bins)
            label = legend_label(results.titled(name))
            axes.plot(probabilities, shares, "o-", color=colour, linewidth=1.2, markersize=4, label=label)
            axes.vlines(probabilities, lows, highs, color=colour, linewidth=0.8, alpha=0.4)
        axes.set(xlabel=f"Probability of {event.subject}", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    legend(figure, all_axes)
    which = f", for the first {len(methods)} calibrated methods" if len(methods) < len(results.calibrated) else ""
    caption = (
        f"Calibration of seed 0{which}: the queries in {BINS} equal bins of probability, with 95% intervals "
        "over participants. Honest probabilities lie on the diagonal."
    )
    yield Exhibit([table, *(make(results) for make in further_tables)], Plot("reliability", caption, figure))


def _brier_table(results: Results) -> Table:
    table = Table("brier", "Brier scores", ["Corpus", "Method", "Brier score", "95% interval"], left=2)
    table.notes.append(
        "The mean squared error of the probability; lower is better. The majority class always gives the positive "
        "class's share of the queries, which takes no skill."
    )
    for view in results.views:
        for name in (*results.calibrated, MAJORITY):
            row = results.metric(view, name, "brier")
            interval = BLANK if name == MAJORITY else f"{row.ci_low:.3f} to {row.ci_high:.3f}"
            table.add(str(view), name, f"{row.mean:.3f}", interval)
    return table
