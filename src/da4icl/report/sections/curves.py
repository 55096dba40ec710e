"""How the scores rank the classes, and whether the probabilities can be believed."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from da4icl.evaluation.intervals import wilson
from da4icl.report.render.plotting import COLOURS, Exhibit, Plot, key, legend, panels
from da4icl.report.render.table import BLANK, Table
from da4icl.report.results import Results, View
from da4icl.report.wording import heading, number, ranged, with_interval
from da4icl.settings import MAJORITY
from da4icl.target import against_the_rest

BINS, MOST_CLASSES = 5, 6


def _ranked(results: Results, view: View, method: str, label: str) -> tuple[pd.Series, np.ndarray]:
    """Seed 0's scores for this class, and who is of it."""
    rows, columns = results.labelled(view, method).query("seed == 0"), results.target.score_columns
    scores = (
        against_the_rest(rows[columns])[:, results.settings.label_names.index(label)] if columns else rows["margin"]
    )
    return rows["label"] == label, np.round(scores, 12)


def roc(results: Results) -> Iterator[Exhibit]:
    from sklearn.metrics import roc_auc_score, roc_curve

    if results.settings.quantity:
        return
    is_binary, names = results.target.is_binary, results.featured[: len(COLOURS) - 1]
    shown = {
        view: [
            n
            for n in (*names, *results.yardsticks(view))
            if n != MAJORITY and not math.isnan(results.metric(view, n, "auroc").mean)
        ]
        for view in results.views
    }
    if not (views := [view for view in results.views if shown[view]]):
        return
    labels = results.settings.label_names[: 1 if is_binary else MOST_CLASSES]
    titles = [f"{view}" + f": {label} against the rest" * (not is_binary) for view, label in product(views, labels)]
    figure, all_axes = panels(titles, "Sensitivity")
    dashes = iter(["--", "-.", ":"])
    styles = {name: {"color": colour} for name, colour in zip(names, COLOURS, strict=False)}
    for (view, label), axes in zip(product(views, labels), all_axes, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
        for name in shown[view]:
            style = styles.get(name) or styles.setdefault(name, {"color": "0.5", "linestyle": next(dashes)})
            axes.plot(
                *roc_curve(*_ranked(results, view, name, label))[:2],
                linewidth=1.2,
                label=key(results.titled(name)),
                **style,
            )
        axes.set_xlabel("1 − specificity")
    legend(figure, all_axes)

    metrics = ("auroc", "sensitivity", "specificity")[: 3 if is_binary else 1]
    header = ["Corpus", "Method", *map(heading, metrics), *(f"AUROC, {label}" for label in labels if not is_binary)]
    table = Table("roc", "How well the scores rank the classes", header, left=2)
    table.notes.append(
        f"Sensitivity is the share of {labels[0]} that was found, and specificity that of the others who were cleared."
        if is_binary
        else "AUROC is the mean over the classes, each against the rest. A single class's is of seed 0."
    )
    rows = [(each, name) for each in views for name in shown[each]]
    for view, name in rows:
        each = (
            number("auroc", roc_auc_score(*_ranked(results, view, name, label))) for label in labels if not is_binary
        )
        cells = (with_interval(results.metric(view, name, metric)) for metric in metrics)
        table.add(str(view), name, *cells, *each, style="yardstick" * (name not in results.methods))
    which = f", for {len(names)} of the methods" * (len(names) < len(results.methods))
    caption = f"ROC curves of seed 0{which}: what each threshold on the scores would find, against its false alarms."
    yield Exhibit([table], Plot("roc", caption, figure))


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


def reliability(results: Results) -> Iterator[Exhibit]:
    if not (names := results.calibrated[: len(COLOURS)]) or not results.views:
        return
    is_binary, positive = results.target.is_binary, results.settings.label_names[0]
    what, said = (positive, positive) if is_binary else ("right", "the predicted class")
    header = ["Corpus", "Method", "Transcripts", "Mean probability (%)", f"Share {what} (%)"]
    table = Table("reliability", "Probabilities against outcomes", header, left=2)
    figure, all_axes = panels(results.views, f"Share that is {what}")
    for view, axes in zip(results.views, all_axes, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
        for name, colour in zip(names, COLOURS, strict=False):
            rows, points = results.labelled(view, name).query("seed == 0"), []
            for _, own in rows.groupby((rows["probability"] * BINS).clip(upper=BINS - 1).astype(int)):
                share = (own["label"] == (positive if is_binary else own["predicted"])).mean()
                points.append((own["probability"].mean(), share, *wilson(share, len(own))))
                table.add(
                    str(view),
                    name,
                    str(len(own)),
                    number("accuracy", points[-1][0]),
                    ranged("accuracy", *points[-1][1:]),
                )
            stated, share, low, high = np.transpose(points)
            axes.plot(stated, share, "o-", color=colour, linewidth=1.2, markersize=4, label=key(results.titled(name)))
            axes.vlines(stated, low, high, color=colour, linewidth=0.8, alpha=0.4)
        axes.set(xlabel=f"Probability of {said}", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    legend(figure, all_axes)
    which = f", for the first {len(names)} calibrated methods" * (len(names) < len(results.calibrated))
    caption = (
        f"Calibration of seed 0{which}: the queries in {BINS} equal bins of probability, with Wilson's 95% intervals "
        "over transcripts. Honest probabilities lie on the diagonal."
    )
    yield Exhibit([table, *([_brier_table(results)] if is_binary else [])], Plot("reliability", caption, figure))
