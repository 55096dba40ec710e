"""The pictures of what was heard: each measure's effect beside the lead method's score, and the strongest words."""

from collections.abc import Iterator, Sequence
from functools import singledispatch
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.evaluation.significance import ALPHA
from da4icl.report.render.exhibit import Plot
from da4icl.report.render.plotting import COLOURS, DOTTED, legend, legend_label, short
from da4icl.report.results import Results
from da4icl.report.wording import capitalised, column_title
from da4icl.target import Quantity, Target

MOST_WORDS = 10
MOST_CORPORA = 3
ROW_INCHES = 0.22
CLEAR = "* marks those beyond chance, after correcting for how many were tried."


def plots(results: Results) -> Iterator[Plot]:
    """The figures that there is something to draw in."""
    words = {corpus: strongest_words(results, corpus) for corpus in results.heard_corpora[:MOST_CORPORA]}
    if words := {corpus: rows for corpus, rows in words.items() if len(rows)}:
        yield _words_plot(results, words)
    effects = dict(iter(results.measure_effects.groupby("corpus")))
    if effects := {corpus: effects[corpus] for corpus in results.heard_corpora[:MOST_CORPORA] if corpus in effects}:
        yield _measures_plot(results, effects)


def strongest_words(results: Results, corpus: str) -> pd.DataFrame:
    """The rows of the words to draw. Where none is beyond chance, a reader would find a story in noise, so none."""
    rows = results.word_effects[results.word_effects["corpus"] == corpus].drop_duplicates("word")
    is_shown = results.settings.report.details and (rows["p_corrected"] < ALPHA).any()
    return rows.head(MOST_WORDS if is_shown else 0)


def followed(results: Results, corpus: str) -> pd.DataFrame:
    """The correlations of the lead method's score with the measures."""
    return results.heard[(results.heard["corpus"] == corpus) & (results.heard["method"] == results.lead)]


def _grid(results: Results, sizes: dict[str, int], width: float, widths: Sequence[float]) -> tuple[Figure, np.ndarray]:
    """A row of axes for each corpus, which has `sizes` rows of marks."""
    heights = [0.3 + ROW_INCHES * size for size in sizes.values()]
    figure = Figure(figsize=(width, sum(heights) + 0.2 * len(sizes) + 0.7), layout="constrained")
    grid = figure.subplots(
        len(sizes), len(widths), sharex="col", sharey="row", squeeze=False, height_ratios=heights, width_ratios=widths
    )
    for corpus, axes in zip(sizes, grid[:, 0], strict=True):
        axes.set_title(short(results.name_of(corpus), 40), loc="left")
    for axes in grid.flat:
        axes.tick_params("y", length=0)
        axes.locator_params("x", nbins=4)
    return figure, grid


def _name_rows(axes: Axes, names: Sequence[str], are_clear: Sequence[bool]) -> None:
    labels = [f"{name[:32]} *" if is_clear else name[:32] for name, is_clear in zip(names, are_clear, strict=True)]
    axes.set(yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.5, -0.5))


def _offset(number: int, count: int) -> float:
    """How far from the middle of a row one of its marks lies."""
    return (number - (count - 1) / 2) * 0.8 / count


# Words


@singledispatch
def _draw_words(target: Target, axes: Axes, rows: pd.DataFrame) -> None:
    count = len(target.labels)
    for number, (label, colour) in enumerate(zip(target.labels, cycle(COLOURS), strict=False)):
        places = np.arange(len(rows)) + _offset(number, count)
        axes.barh(places, rows[f"rate_{label}"], 0.8 / count, color=colour, label=legend_label(label))
    axes.set_xlabel("Times said in 100 words")


@_draw_words.register
def _draw_words_for_a_number(target: Quantity, axes: Axes, rows: pd.DataFrame) -> None:
    axes.barh(range(len(rows)), rows["effect"], 0.6, color=COLOURS[0])
    axes.axvline(0, **DOTTED)
    axes.set_xlabel(short(f"Correlation of its rate with {column_title(target.column)}", 40))


def _words_plot(results: Results, words: dict[str, pd.DataFrame]) -> Plot:
    figure, grid = _grid(results, {corpus: len(rows) for corpus, rows in words.items()}, 4.2, [1])
    for rows, axes in zip(words.values(), grid[:, 0], strict=True):
        _draw_words(results.target, axes, rows)
        _name_rows(axes, list(rows["word"]), list(rows["p_corrected"] < ALPHA))
    if results.target.labels:
        legend(figure, list(grid[:, 0]))
    return Plot("words", f"The most telling words, of those that five or more people said. {CLEAR}", figure)


# Measures


def _draw_measures(results: Results, corpus: str, effects: pd.DataFrame, of_effects: Axes, of_scores: Axes) -> None:
    """Draws a row for each measure, with a mark for each class that is set against the last."""
    is_clear = (effects["p_holm"] < ALPHA).groupby(effects["measure"], sort=False).any()
    places = {name: place for place, name in enumerate(is_clear.index)}
    correlations = followed(results, corpus)
    correlations = correlations[correlations["measure"].isin(places)]
    classes = results.target.labels[:-1] or ("",)
    for number, (label, colour) in enumerate(zip(classes, cycle(COLOURS), strict=False)):
        offset = _offset(number, len(classes))
        rows = effects[effects["class"].fillna("") == label]
        heights = [places[name] + offset for name in rows["measure"]]
        of_effects.hlines(heights, rows["ci_low"], rows["ci_high"], colour, linewidth=1.2)
        of_effects.scatter(rows["effect"], heights, 18, colour, clip_on=False, label=legend_label(label))
        rows = correlations[correlations["class"].fillna("") == label]
        heights = [places[name] + offset for name in rows["measure"]]
        of_scores.barh(heights, rows["correlation"], 0.6 / len(classes), color=colour)
    metric = results.target.ranking_metric
    of_effects.axvline(chance_levels(results.target)[metric], **DOTTED)
    of_effects.set_xlim(metric_named(metric).range)
    of_scores.axvline(0, **DOTTED)
    of_scores.set_xlim(-1, 1)
    _name_rows(of_effects, [results.measure_table[name].title for name in places], list(is_clear))


def _measures_plot(results: Results, effects: dict[str, pd.DataFrame]) -> Plot:
    sizes = {corpus: rows["measure"].nunique() for corpus, rows in effects.items()}
    figure, grid = _grid(results, sizes, 6.8, [3, 2])
    for (corpus, rows), (of_effects, of_scores) in zip(effects.items(), grid, strict=True):
        _draw_measures(results, corpus, rows, of_effects, of_scores)
    grid[-1, 0].set_xlabel(short(capitalised(results.words.effect_axis), 36))
    grid[-1, 1].set_xlabel(short(f"Correlation (ρ) with the score of {results.titled(results.lead)}", 28))
    has_scores = any(len(followed(results, corpus)) for corpus in effects)
    for axes in grid[:, 1]:
        axes.set_visible(has_scores)
    if len(results.target.labels) > 2:
        legend(figure, list(grid[:, 0]))
    caption = f"Each measure alone, with its 95% interval. {CLEAR}"
    return Plot("measures", f"{caption} {results.words.following}" if has_scores else caption, figure)
