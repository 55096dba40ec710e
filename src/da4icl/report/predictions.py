"""The scores and answers themselves: who was missed, confusion matrices, ROC curves and calibration."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.evaluation.covariates import bands
from da4icl.evaluation.intervals import SHARED_TRAINING_OF_ANSWERS, wilson
from da4icl.report.plotting import COLOURS, DOTTED, legend, legend_label, name_rows, panels, short
from da4icl.report.privacy import FEWEST, band_titles
from da4icl.report.results import Results, View
from da4icl.report.table import Table
from da4icl.report.wording import BLANK, column_title, heading, mean_count, number, ranged, with_interval
from da4icl.settings import MAJORITY, UNREADABLE
from da4icl.target import against_the_rest

DOTS_ACROSS = 45  # as many as fit side by side in a panel
MOST_MATRICES = 3
MOST_WRITTEN = 8  # classes whose counts fit in the cells of a matrix
MOST_ROC_CURVES = len(COLOURS) - 1  # the last colour is too like the baselines' grey
MOST_ROC_CLASSES = 6
MOST_CALIBRATED = len(COLOURS)
BINS = 5


# Each transcript under the primary method


def outcomes(results: Results, view: View) -> pd.DataFrame:
    """By id: the `label`, the mean `score`, at whose 0 the answer changes, and whether half the seeds `missed` it."""
    rows = results.labelled(view, results.primary)
    if results.target.is_binary:
        scores = rows["margin"] - rows["threshold"].fillna(0)
    else:
        values = rows[results.target.score_columns].to_numpy(float)
        is_true = rows["label"].to_numpy()[:, None] == np.array(results.target.labels)
        scores = values[is_true] - np.where(is_true, -np.inf, values).max(1)
    rows = rows.assign(score=scores, wrong=rows["predicted"] != rows["label"])
    by_id = rows.groupby("id").agg(label=("label", "first"), score=("score", "mean"), wrong=("wrong", "mean"))
    return by_id.assign(missed=by_id["wrong"] >= 0.5)


def estimates(results: Results, view: View) -> pd.DataFrame:
    """By id: the true value as `label`, and the mean estimate as `predicted`."""
    return results.labelled(view, results.primary).groupby("id")[["label", "predicted"]].mean()


def median_error(results: Results, view: View) -> float:
    """Over each seed's own estimates, since their mean is an ensemble's, and nearer the truth."""
    rows = results.labelled(view, results.primary)
    return float((rows["predicted"] - rows["label"]).abs().median())


def _thirds(results: Results, view: View) -> dict[str, pd.Index]:
    """The ids in each third of the true values that has enough people to be shown, by its title."""
    truth = estimates(results, view)["label"]
    people = results.with_truth(view.corpus).set_index("id")["group"][truth.index]
    band_of = bands(truth, people)
    return {title: truth.index[band_of == band] for band, title in band_titles(truth, people).items()}


def dots(results: Results) -> dict[View, pd.DataFrame]:
    """For each view that can be drawn, each transcript's `score`, and as its `label` the name of its row of dots.

    For a number the rows are thirds of the truth, since a plot against the truth would show each person's own.
    """
    by_view = {}
    for view in results.headline_views:
        if results.target.labels:
            rows = outcomes(results, view)
            if np.isfinite(rows["score"]).all():  # imported answers may come without scores
                by_view[view] = rows
        elif thirds := _thirds(results, view):
            scores = estimates(results, view)["predicted"]
            by_view[view] = pd.concat(pd.DataFrame({"label": row, "score": scores[ids]}) for row, ids in thirds.items())
    return by_view


def dots_part_at_zero(results: Results) -> bool:
    """Whether the missed are those on the wrong side of 0. Answers that were sampled or imported may not be."""
    rows = pd.concat(dots(results).values(), ignore_index=True)
    is_negative = (rows["label"] != results.target.labels[0]) & results.target.is_binary
    towards_truth = rows["score"].mask(is_negative, -rows["score"])
    return bool((towards_truth[rows["missed"]] <= 0).all() and (towards_truth[~rows["missed"]] >= 0).all())


def dots_are_means_over(results: Results) -> str | None:
    """The word for the repeats over which the scores are means, if they are."""
    for view in dots(results):
        scores_vary = results.settings.varies_by_seed(results.primary, view.corpus, scores_only=True)
        if scores_vary and results.repeat_count(view, results.primary) > 1:
            return results.repeats(view)
    return None


def stacked(scores: np.ndarray, width: float) -> np.ndarray:
    """For each score, how many steps above or below its row to draw it, so that those within `width` stand apart."""
    columns = pd.Series(np.floor(scores / width))
    places = columns.groupby(columns).cumcount().to_numpy()
    return np.asarray((places + 1) // 2 * np.where(places % 2, 1, -1))


def _draw_dots(axes: Axes, classes: Sequence[str], rows: pd.DataFrame) -> None:
    names = classes or list(rows["label"].unique())
    width = np.ptp([*rows["score"], 0] if classes else rows["score"]) / DOTS_ACROSS or 1
    # In order of score, so that the order of the dots in a figure's file does not tell whose they are.
    rows = rows.sort_values("score").assign(height=0.0)
    for place, name in enumerate(names):
        is_in_row = rows["label"] == name
        steps = stacked(rows["score"][is_in_row].to_numpy(), width)
        rows.loc[is_in_row, "height"] = place + steps * min(0.13, 0.4 / max(np.abs(steps).max(initial=0), 1))
    name_rows(axes, [short(name, 14) for name in names])
    size = 22 if len(rows) <= 200 else 8
    found = rows[~rows["missed"]] if classes else rows
    axes.scatter(found["score"], found["height"], size, COLOURS[0], linewidths=0, label="found")
    if classes:
        missed = rows[rows["missed"]]
        axes.scatter(missed["score"], missed["height"], size, COLOURS[3], marker="D", linewidths=0, label="missed")
        axes.axvline(0, **DOTTED)


def _dots_figure(results: Results) -> Figure | None:
    by_view = dots(results)
    if not by_view:
        return None
    classes = results.target.labels
    what = "class" if classes else column_title(results.target.column)
    figure, all_axes = panels(list(map(results.name_of, by_view)), f"True {what}", share=False, columns=1)
    most_rows = len(classes) or max(rows["label"].nunique() for rows in by_view.values())
    figure.set_size_inches(4.8, 0.4 + len(by_view) * (0.7 + 0.6 * most_rows))
    for rows, axes in zip(by_view.values(), all_axes, strict=True):
        _draw_dots(axes, classes, rows)
    if results.target.is_binary:
        x_label = f"Score, from more like {classes[1]} to more like {classes[0]}"
    else:
        x_label = "Score: the true class's margin over the best other" if classes else f"Estimated {what}"
    all_axes[-1].set_xlabel(short(x_label, 60))
    if classes:
        legend(figure, all_axes)
    return figure


def scores_figure(results: Results) -> Figure | None:
    return _dots_figure(results) if results.target.labels else None


def estimates_figure(results: Results) -> Figure | None:
    return None if results.target.labels else _dots_figure(results)


# The errors of the first methods


def _confusions(results: Results) -> dict[tuple[View, str], pd.DataFrame]:
    methods = results.featured[:MOST_MATRICES]
    answers = list(results.target.labels)
    if any((results.by_method[method]["predicted"] == UNREADABLE).any() for method in methods):
        answers.append(UNREADABLE)
    return {place: results.confusion(*place)[answers] for place in product(results.views, methods)}


def confusion_tables(results: Results) -> Iterator[Table]:
    if not results.target.labels or not results.views:
        return
    table = Table("confusion", "Answers by true label", [], left=3)
    table.notes.append(
        f"{results.nouns.transcript.title()}s, as a mean over any seeds. errors.csv names every method's errors."
    )
    for (view, method), counts in _confusions(results).items():
        table.header = ["Corpus", "Method", "True label", *(f"Said {answer}" for answer in counts), "Right (%)"]
        shares = np.diag(counts) / counts.sum(axis="columns")
        for label, row in counts.iterrows():
            table.add(str(view), method, label, *map(mean_count, row), number("recall", shares[label]))
    yield table


def confusion_figure(results: Results) -> Figure | None:
    if not results.target.labels or not results.views:
        return None
    confusions = _confusions(results)
    columns = len(confusions) // len(results.views)
    figure, all_axes = panels([""] * len(confusions), "True label", columns=columns)
    for ((view, method), counts), axes in zip(confusions.items(), all_axes, strict=True):
        side = 0.9 + 0.4 * min(len(counts.columns), MOST_WRITTEN)  # of a panel, in inches
        title = results.titled(method) + (f" on {view}" if len(results.views) > 1 else "")
        axes.set_title(short(title, round(11 * side)))
        _draw_matrix(axes, counts)
    figure.set_size_inches(0.7 + side * columns, 0.3 + side * len(results.views))
    return figure


def _draw_matrix(axes: Axes, counts: pd.DataFrame) -> None:
    labels, answers = counts.axes
    shares = counts.div(counts.sum(axis="columns"), axis="index")
    axes.pcolormesh(range(len(answers)), range(len(labels)), shares, cmap="Blues", vmin=0, vmax=1)
    if len(labels) <= MOST_WRITTEN:
        for (row, column), count in np.ndenumerate(counts.to_numpy()):
            colour = "white" if shares.iloc[row, column] > 0.6 else "black"
            axes.text(column, row, mean_count(count), ha="center", va="center", color=colour)
    axes.set(xticks=range(len(answers)), xticklabels=[short(answer, 10) for answer in answers], xlabel="Answer")
    name_rows(axes, [short(label, 14) for label in labels])
    axes.tick_params("x", length=0, labelrotation=90 if max(map(len, answers)) > 7 else 0)
    axes.spines[:].set_visible(False)


def estimates_tables(results: Results) -> Iterator[Table]:
    if results.target.labels:
        return
    what = column_title(results.target.column)
    header = ["Corpus", "Method", f"True {what}", f"{results.nouns.transcript.title()}s", "Mean error", "MAE"]
    table = Table("estimates", f"Errors by the true {what}", header, left=3)
    table.notes.append(
        f"The true values are cut into thirds, each named by its mean; one of fewer than {FEWEST} "
        f"{results.nouns.people} is not shown. An error is the estimate less the truth. "
        "errors.csv has each one, the largest first."
    )
    for view, method in product(results.views, results.featured[:MOST_MATRICES]):
        rows = results.labelled(view, method)
        for title, ids in _thirds(results, view).items():
            errors = (rows["predicted"] - rows["label"])[rows["id"].isin(ids)]
            table.add(str(view), method, title, str(len(ids)), f"{errors.mean():+z.2f}", f"{errors.abs().mean():.2f}")
    yield table


# ROC


def roc_curve(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates. scikit-learn's are the same, but importing it takes as long as all figures."""
    counts = pd.DataFrame({"false": ~truth, "true": truth}).groupby(-scores).sum().cumsum()
    rates = counts / counts.iloc[-1]
    return np.append(0, rates["false"]), np.append(0, rates["true"])


def _curve_of(results: Results, view: View, method: str, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Seed 0's curve for this class against all else."""
    target = results.target
    rows = results.labelled(view, method, seed=0)
    if target.is_binary:
        scores = rows["margin"].to_numpy(float)
    else:
        scores = against_the_rest(rows[target.score_columns])[:, target.labels.index(label)]
    return roc_curve((rows["label"] == label).to_numpy(bool), scores.round(12))


def _with_curves(results: Results) -> dict[View, list[str]]:
    """The names of the methods and baselines that get a curve."""
    shown: dict[View, list[str]] = {}
    for view in results.views if results.target.labels else ():
        for name in (*results.featured[:MOST_ROC_CURVES], *results.baselines_in(view)):
            if name != MAJORITY and not math.isnan(results.metric(view, name, "auroc").mean):
                shown.setdefault(view, []).append(name)
    return shown


def roc_tables(results: Results) -> Iterator[Table]:
    labels = results.target.labels
    if results.target.is_binary:
        metrics = ["auroc", "sensitivity", "specificity"]
        classes: Sequence[str] = ()
        note = f"Sensitivity is the share of right answers for {labels[0]}, and specificity that for {labels[1]}."
    else:
        metrics = ["auroc"]
        classes = labels[:MOST_ROC_CLASSES]
        note = "AUROC is the mean over the classes, each against the rest. A single class's is of seed 0."
    header = ["Corpus", "Method", *map(heading, metrics), *(f"AUROC, {label}" for label in classes)]
    table = Table("roc", "How well the scores rank the classes", header, left=2, notes=[note])
    for view, names in _with_curves(results).items():
        for name in names:
            cells = [with_interval(results.metric(view, name, metric)) for metric in metrics]
            for label in classes:
                false_alarms, sensitivity = _curve_of(results, view, name, label)
                cells.append(number("auroc", np.trapezoid(sensitivity, false_alarms)))
            table.add(str(view), name, *cells, style=results.style_of(name))
    yield table


def roc_figure(results: Results) -> Figure | None:
    shown = _with_curves(results)
    if not shown:
        return None
    is_binary = results.target.is_binary
    places = list(product(shown, results.target.labels[: 1 if is_binary else MOST_ROC_CLASSES]))
    titles = [[results.name_of(view), "" if is_binary else f"{label} against the rest"] for view, label in places]
    figure, all_axes = panels([": ".join(filter(None, parts)) for parts in titles], "Sensitivity")
    colours = zip(results.featured[:MOST_ROC_CURVES], COLOURS, strict=False)
    styles: dict[str, dict[str, Any]] = {name: {"color": colour} for name, colour in colours}
    dashes = cycle(["--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 4))])
    for (view, label), axes in zip(places, all_axes, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
        for name in shown[view]:
            if name not in styles:  # a baseline
                styles[name] = {"color": "0.5", "linestyle": next(dashes)}
            curve = _curve_of(results, view, name, label)
            axes.plot(*curve, linewidth=1.2, label=legend_label(results.titled(name)), **styles[name])
        axes.set_xlabel("1 − specificity")
    legend(figure, all_axes)
    return figure


# Calibration


def _outcome(results: Results) -> str:
    """What a probability is of: the positive class, or among more classes that the answer is right."""
    return results.target.labels[0] if results.target.is_binary else "right"


def _bins(results: Results, view: View, method: str) -> Iterator[tuple[int, float, float, float, float]]:
    """Each bin's size and mean probability, and the share of it that had the outcome, with that share's interval."""
    rows = results.labelled(view, method, seed=0).merge(results.transcripts[["corpus", "id", "participant"]])
    had_outcome = rows["label"] == (_outcome(results) if results.target.is_binary else rows["predicted"])
    for _, in_bin in rows.groupby((rows["probability"] * BINS).clip(upper=BINS - 1).astype(int)):
        share = had_outcome[in_bin.index].mean()
        trials = in_bin["participant"].nunique() / (SHARED_TRAINING_OF_ANSWERS if results.folds_of(view) else 1)
        yield len(in_bin), in_bin["probability"].mean(), share, *wilson(share, trials)


def calibration_tables(results: Results) -> Iterator[Table]:
    if not results.calibrated or not results.views:
        return
    header = [
        "Corpus",
        "Method",
        f"{results.nouns.transcript.title()}s",
        "Mean probability (%)",
        f"Share {_outcome(results)} (%)",
    ]
    table = Table("reliability", "Probabilities against outcomes", header, left=2)
    for view, name in product(results.views, results.calibrated[:MOST_CALIBRATED]):
        for size, probability, share, low, high in _bins(results, view, name):
            table.add(str(view), name, str(size), number("accuracy", probability), ranged("accuracy", share, low, high))
    yield table
    if not results.target.is_binary:
        return
    table = Table("brier", "Brier scores", ["Corpus", "Method", "Brier score", "95% interval"], left=2)
    table.notes.append(
        "The mean squared error of the probability; lower is better. The majority class always gives the positive "
        "class's share of the queries, which takes no skill."
    )
    for view, name in product(results.views, [*results.calibrated, MAJORITY]):
        row = results.metric(view, name, "brier")
        interval = BLANK if name == MAJORITY else f"{row.ci_low:.3f} to {row.ci_high:.3f}"
        table.add(str(view), name, f"{row.mean:.3f}", interval)
    yield table


def calibration_figure(results: Results) -> Figure | None:
    if not results.calibrated or not results.views:
        return None
    subject = _outcome(results) if results.target.is_binary else "the predicted class"
    figure, all_axes = panels(list(map(results.name_of, results.views)), f"Share that is {_outcome(results)}")
    for view, axes in zip(results.views, all_axes, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
        for name, colour in zip(results.calibrated, COLOURS, strict=False):
            _, probabilities, shares, lows, highs = np.transpose(list(_bins(results, view, name)))
            label = legend_label(results.titled(name))
            axes.plot(probabilities, shares, "o-", color=colour, linewidth=1.2, markersize=4, label=label)
            axes.vlines(probabilities, lows, highs, color=colour, linewidth=0.8, alpha=0.4)
        axes.set(xlabel=f"Probability of {subject}", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    legend(figure, all_axes)
    return figure
