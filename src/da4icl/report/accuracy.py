"""Diagnostic accuracy of the primary method and the comparators: counts, predictive values, ROC and calibration."""

import math
from collections.abc import Iterator
from itertools import cycle, product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from da4icl.evaluation.accuracy import ENDS
from da4icl.evaluation.intervals import SHARED_TRAINING_OF_ANSWERS, Z, wilson
from da4icl.report.plotting import COLOURS, legend, legend_label, panels
from da4icl.report.results import Results, View
from da4icl.report.table import Table
from da4icl.report.wording import BLANK, Row, heading, number, ranged
from da4icl.settings import UNREADABLE
from da4icl.target import against_the_rest

MOST_ROC_CLASSES = 6
BINS = 5


def tests_in(results: Results, view: View) -> list[str]:
    """The names of the primary method and of the comparators."""
    return [results.primary, *results.comparators_in(view)]


def confusion_tables(results: Results) -> Iterator[Table]:
    for view in results.headline_views if results.target.labels else ():
        by_test = {name: results.confusion(view, name) for name in tests_in(results, view)}
        answers = list(results.target.labels)
        if any(counts[UNREADABLE].any() for counts in by_test.values()):
            answers.append(UNREADABLE)
        size = len(results.target.labels)
        title = f"{size}×{size} table of {results.unit_of(view)}s{results.on(view)}"
        header = ["Test", "Diagnosis"] if results.settings.is_speech else ["Method", "True class"]
        header += [f"Called {answer}" if answer != UNREADABLE else "No answer" for answer in answers]
        table = Table(f"confusion_{results.file_names[view]}", title, header, left=2, merged=1)
        if results.by_repeat_count([view], by_test).keys() != {1}:
            table.title += ", in one typical repeat"
            table.notes.append(
                "That repeat has the median balanced accuracy. The other tables give means over all repeats, so they "
                "do not follow from these counts."
            )
        for name, counts in by_test.items():
            for label, row in counts[counts.any(axis="columns")].iterrows():
                table.add(name, label, *map(str, row[answers]))
        yield table


# Predictive values


def accuracy_rows(results: Results, view: View, method: str) -> list[Row]:
    """The method's rows of accuracy.csv: at the cohort's own prevalence, and then at each of the config's."""
    rows = results.accuracy
    return list(rows[(rows["corpus"] == view.corpus) & (rows["method"] == method)].itertuples())


def share(row: Row, name: str, unit: str = "") -> str:
    """One of the row's shares in percent, with its interval."""
    value, low, high = (getattr(row, name + end) for end in ENDS)
    return ranged("accuracy", value, low, high, unit=unit)


def _plain(row: Row, name: str) -> str:
    """One of the row's ratios or coefficients, with its interval."""
    value, low, high = (getattr(row, name + end) for end in ENDS)
    if math.isnan(value):
        return BLANK
    value, low, high = (f"{end:z.{0 if abs(end) >= 10 else 2}f}".replace("inf", "∞") for end in (value, low, high))
    return f"{value} ({low} to {high})"


def percent(prevalence: float) -> str:
    return f"{100 * prevalence:.3g}%"


def _is_separated(results: Results, view: View) -> bool:
    rows = results.labelled(view, results.primary)
    positive, negative = (rows["probability"][rows["label"] == label] for label in results.target.labels)
    return bool(positive.min() > negative.max())


def accuracy_tables(results: Results) -> Iterator[Table]:
    """Figures down, and tests across."""
    for view in results.headline_views:
        by_test = {name: rows for name in tests_in(results, view) if (rows := accuracy_rows(results, view, name))}
        if not by_test:
            continue
        positive = results.target.labels[0]
        header = ["Statistic", *map(results.titled, by_test)]
        table = Table(f"accuracy_{results.file_names[view]}", f"Diagnostic accuracy{results.on(view)}", header)
        if (repeats := results.repeat_count(view, results.primary)) > 1:
            table.title += f", as a mean over {repeats} repeats"
        firsts = [rows[0] for rows in by_test.values()]
        for name in ("sensitivity", "specificity"):
            table.add(heading(name), *(share(row, name) for row in firsts))
        for name, title in {"lr_positive": "Positive", "lr_negative": "Negative"}.items():
            table.add(f"{title} likelihood ratio", *(_plain(row, name) for row in firsts))
        for rows, name in product(zip(*by_test.values(), strict=True), ("ppv", "npv")):
            title = f"{name.upper()} at {percent(rows[0].prevalence)} prevalence (%)"
            table.add(title, *(share(row, name) for row in rows))
        for name in ("slope", "intercept"):
            table.add(f"Calibration {name}", *(_plain(row, f"calibration_{name}") for row in firsts))
        table.rows = [row for row in table.rows if any(cell.text != BLANK for cell in row[1:])]
        table.notes.append(
            f"With 95% intervals. PPV and NPV are the positive and negative predictive values for {positive}, whose "
            f"prevalence here is {percent(firsts[0].prevalence)}."
        )
        if any(math.isinf(row.lr_positive_high) for row in firsts):
            table.notes.append("With no false positive, the positive likelihood ratio has no upper limit.")
        if not math.isnan(firsts[0].calibration_slope):
            table.notes.append(
                "Ideal calibration has a slope of 1 and an intercept of 0. A slope above 1 means that the "
                "probabilities are too close to 50%."
            )
        elif results.primary in results.with_probabilities:
            reason = ", since the classes are perfectly separated" if _is_separated(results, view) else ""
            table.notes.append(f"The calibration slope and intercept cannot be estimated{reason}.")
        yield table


def limits_of_agreement(results: Results, view: View) -> tuple[float, float, float]:
    """For a number: the mean error, and the limits between which 95% of single errors lie (Bland and Altman)."""
    rows = results.labelled(view, results.primary)
    errors = rows["predicted"] - rows["label"]
    mean, sd = errors.mean(), errors.groupby(rows["seed"]).var().mean() ** 0.5
    return mean, mean - Z * sd, mean + Z * sd


# ROC


def roc_curve(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates. scikit-learn's are the same, but importing it takes as long as all figures."""
    counts = pd.DataFrame({"false": ~truth, "true": truth}).groupby(-scores).sum().cumsum()
    rates = counts / counts.iloc[-1]
    return np.append(0, rates["false"]), np.append(0, rates["true"])


def roc_figure(results: Results) -> Figure | None:
    """The ROC curves of the primary method and the comparators, in the typical repeat."""
    target = results.target
    views = [view for view in results.headline_views if "auroc" in results.main_metrics(view)]
    places = list(product(views, target.labels[: 1 if target.is_binary else MOST_ROC_CLASSES]))
    if not places:
        return None
    titles = [
        [results.name_of(view), "" if target.is_binary else f"{label} against the rest"] for view, label in places
    ]
    figure, all_axes = panels([": ".join(filter(None, parts)) for parts in titles], "Sensitivity")
    colours = dict(zip([results.primary, *results.settings.cutoffs], cycle(COLOURS), strict=False))
    for (view, label), axes in zip(places, all_axes, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
        for name in tests_in(results, view):
            if math.isnan(results.metric(view, name, "auroc").mean):
                continue
            rows = results.counted(view, name)
            if target.is_binary:
                scores = (rows["margin"] - rows["threshold"].fillna(0)).to_numpy(float)
            else:
                scores = against_the_rest(rows[target.score_columns])[:, target.labels.index(label)]
            truth, is_called = (rows["label"] == label).to_numpy(bool), rows["predicted"] == label
            curve = roc_curve(truth, scores.round(12))
            axes.plot(*curve, linewidth=1.4, color=colours[name], label=legend_label(results.titled(name)))
            axes.plot(is_called[~truth].mean(), is_called[truth].mean(), "o", color=colours[name], clip_on=False)
        axes.set_xlabel("1 − specificity")
    legend(figure, all_axes)
    return figure


# Calibration


def _outcome(results: Results) -> str:
    """What a probability is of: the positive class, or among more classes that the answer is right."""
    return results.target.labels[0] if results.target.is_binary else "right"


def _bins(results: Results, view: View, method: str) -> Iterator[tuple[int, float, float, float, float]]:
    """Each bin's size and mean probability, and the share of it that had the outcome, with that share's interval."""
    rows = results.counted(view, method)
    had_outcome = rows["label"] == (_outcome(results) if results.target.is_binary else rows["predicted"])
    for _, in_bin in rows.groupby((rows["probability"] * BINS).clip(upper=BINS - 1).astype(int)):
        observed = had_outcome[in_bin.index].mean()
        trials = in_bin["participant"].nunique() / (SHARED_TRAINING_OF_ANSWERS if rows["fold"].notna().any() else 1)
        yield len(in_bin), in_bin["probability"].mean(), observed, *wilson(observed, trials)


def calibration_tables(results: Results) -> Iterator[Table]:
    methods = results.with_probabilities
    header = ["Corpus", "Method", f"{results.nouns.transcript.title()}s", "Mean probability (%)"]
    table = Table("reliability", "Probabilities against outcomes", header, left=2)
    for view, name in product(results.views, methods[: len(COLOURS)]):
        table.header = [*header, f"Share {_outcome(results)} (%)"]
        for size, probability, seen, low, high in _bins(results, view, name):
            table.add(str(view), name, str(size), number("accuracy", probability), ranged("accuracy", seen, low, high))
    yield table
    table = Table("brier", "Brier scores", ["Corpus", "Method", "Brier score", "95% interval"], left=2)
    table.notes.append("The mean squared error of the probability; lower is better. Always saying 50% gives 0.25.")
    for view, name in product(results.views if results.target.is_binary else (), methods):
        row = results.metric(view, name, "brier")
        table.add(str(view), name, f"{row.mean:.3f}", f"{row.ci_low:.3f} to {row.ci_high:.3f}")
    yield table


def calibration_figure(results: Results) -> Figure | None:
    """Each calibrated method's probabilities against the outcomes."""
    if not results.with_probabilities or not results.views:
        return None
    subject = _outcome(results) if results.target.is_binary else "the predicted class"
    figure, all_axes = panels(list(map(results.name_of, results.views)), f"Share that is {_outcome(results)}")
    for view, axes in zip(results.views, all_axes, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=0.6)
        for name, colour in zip(results.with_probabilities, COLOURS, strict=False):
            _, probabilities, shares, lows, highs = np.transpose(list(_bins(results, view, name)))
            label = legend_label(results.titled(name))
            axes.plot(probabilities, shares, "o-", color=colour, linewidth=1.2, markersize=4, label=label)
            axes.vlines(probabilities, lows, highs, color=colour, linewidth=0.8, alpha=0.4)
        axes.set(xlabel=f"Probability of {subject}", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    legend(figure, all_axes)
    return figure
