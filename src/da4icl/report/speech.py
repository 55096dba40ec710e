"""The words and speech measures that differ, and the measures that the primary method's score follows."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.evaluation.differences import ALPHA
from da4icl.evaluation.effects import class_columns
from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.report.plotting import COLOURS, DOTTED, legend, legend_label, name_rows, short
from da4icl.report.results import Results, View
from da4icl.report.table import Cell, Table
from da4icl.report.wording import BLANK, Row, capitalised, column_title, p_value, ranged, uncapitalised, with_spread
from da4icl.settings.defaults import FEW_WORDS, TIMING
from da4icl.target import Target

MOST_WORDS = 10
MOST_CORPORA = 3
ROW_INCHES = 0.22


def word_effects(results: Results, corpus: str) -> pd.DataFrame:
    """Each word's largest effect, the strongest word first."""
    return results.word_effects[results.word_effects["corpus"] == corpus].drop_duplicates("word")


def measure_effects(results: Results, corpus: str) -> pd.DataFrame:
    return results.measure_effects[results.measure_effects["corpus"] == corpus]


def strongest_words(results: Results, corpus: str) -> pd.DataFrame:
    """The rows of the words to show. Where none is beyond chance, a reader would find a story in noise, so none."""
    rows = word_effects(results, corpus)
    is_shown = results.settings.report.details and (rows["p_corrected"] < ALPHA).any()
    return rows.head(MOST_WORDS if is_shown else 0)


def _with_direction(target: Target, rows: pd.DataFrame, names: Sequence[str]) -> list[tuple[str, str]]:
    """Each row's name, and who has more of it, as in "in AD" or "with a lower MMSE"."""
    directions = []
    for _, row in rows.iterrows():
        if target.labels:
            higher, lower = (row["class"], row["against"]) if row["effect"] > 0.5 else (row["against"], row["class"])
            directions.append(f"in {higher}" if target.is_binary else f"in {higher} than {lower}")
        else:
            directions.append(f"with a {'higher' if row['effect'] > 0 else 'lower'} {column_title(target.column)}")
    return list(zip(names, directions, strict=True))


def significant_words(results: Results, corpus: str) -> list[tuple[str, str]]:
    """The words that differ beyond chance, the strongest first, each with who says it more."""
    rows = results.word_effects[results.word_effects["corpus"] == corpus]
    rows = rows[rows["p_corrected"] < ALPHA].drop_duplicates("word")
    return _with_direction(results.target, rows, [f"“{word}”" for word in rows["word"]])


def significant_measures(results: Results, corpus: str, only_times: bool = False) -> list[tuple[str, str]]:
    """The measures that differ beyond chance, the strongest first, each with for whom it is higher."""
    measures = results.measure_table
    wanted = [name for name, measure in measures.items() if not (only_times and measure.needs_words)]
    rows = measure_effects(results, corpus)
    rows = rows[(rows["p_holm"] < ALPHA) & rows["measure"].isin(wanted)]
    rows = rows.sort_values("p", kind="stable").drop_duplicates("measure")
    return _with_direction(results.target, rows, [uncapitalised(measures[name].title) for name in rows["measure"]])


def correlations(results: Results, corpus: str) -> pd.DataFrame:
    """The correlations of the primary method's score with the measures."""
    return results.heard[(results.heard["corpus"] == corpus) & (results.heard["method"] == results.primary)]


def shortcuts(results: Results, view: View) -> dict[str, Row]:
    """The rows of `confounds` where five words, or the times, beat chance and the best method is not clearly better.

    Words and times are part of the speech, so these are no confounds.
    """
    rows = view.rows_in(results.confounds).itertuples()
    return {row.baseline: row for row in rows if row.as_good and row.baseline in (FEW_WORDS, TIMING)}


def has_telling_words(results: Results, view: View) -> bool:
    """Whether five words beat chance and some can be named, though the best method is clearly better."""
    if FEW_WORDS not in results.baselines_in(view) or FEW_WORDS in shortcuts(results, view):
        return False
    beats_chance = results.beats_chance(view, FEW_WORDS, results.target.ranking_metric)
    return beats_chance and bool(significant_words(results, view.corpus))


def _effect_title(target: Target) -> str:
    if target.is_binary:
        return f"AUROC of the measure alone; above 0.5 is higher in {target.labels[0]}"
    if target.labels:
        return f"AUROC against {target.labels[-1]}; above 0.5 is higher than in {target.labels[-1]}"
    return f"correlation (ρ) with {column_title(target.column)}"


def measures_tables(results: Results) -> Iterator[Table]:
    """Each measure's definition, its median in each class, and its effect."""
    target = results.target
    medians = [f"Median, {label}" for label in target.labels] or ["Median"]
    header = ["Measure", "Classes", *medians, "Effect", "p, corrected"]
    note = (
        f"Over participants. The effect, with its 95% interval, is the {_effect_title(target)}. Each p has Holm's "
        "correction over this table. measures.csv has each transcript's values, and words.csv each word's effect."
    )
    for corpus, effects in results.measure_effects.groupby("corpus", sort=False):
        title = f"The measures{results.on(corpus)}"
        table = Table(f"measures_{results.file_names[corpus]}", title, header, left=2, notes=[note])
        for row in effects.to_dict("records"):
            measure = results.measure_table[row["measure"]]
            table.add(
                Cell(measure.title, hint=measure.definition),
                f"{row['class']} against {row['against']}" if len(target.labels) > 2 else BLANK,
                *(with_spread(row[column], digits=measure.decimals) for column in class_columns("median", target)),
                ranged(target.ranking_metric, row["effect"], row["ci_low"], row["ci_high"]),
                p_value(row["p_holm"]),
            )
        yield table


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


def _starred(names: Sequence[str], are_significant: Sequence[bool]) -> list[str]:
    return [name[:32] + (" *" if has_star else "") for name, has_star in zip(names, are_significant, strict=True)]


def _offset(number: int, count: int) -> float:
    """How far from the middle of a row one of its marks lies."""
    return (number - (count - 1) / 2) * 0.8 / count


def words_figure(results: Results) -> Figure | None:
    """The words that differ most, if any differs significantly."""
    words = {corpus: strongest_words(results, corpus) for corpus in results.described_corpora[:MOST_CORPORA]}
    words = {corpus: rows for corpus, rows in words.items() if len(rows)}
    if not words:
        return None
    labels = results.target.labels
    figure, grid = _grid(results, {corpus: len(rows) for corpus, rows in words.items()}, 4.2, [1])
    for rows, (axes,) in zip(words.values(), grid, strict=True):
        for number, (label, colour) in enumerate(zip(labels, cycle(COLOURS), strict=False)):
            places = np.arange(len(rows)) + _offset(number, len(labels))
            axes.barh(places, rows[f"rate_{label}"], 0.8 / len(labels), color=colour, label=legend_label(label))
            axes.set_xlabel("Times said in 100 words" if results.settings.is_speech else "Times in 100 words")
        if not labels:
            axes.barh(range(len(rows)), rows["effect"], 0.6, color=COLOURS[0])
            axes.axvline(0, **DOTTED)
            axes.set_xlabel(short(f"Correlation of its rate with {column_title(results.target.column)}", 40))
        name_rows(axes, _starred(rows["word"], rows["p_corrected"] < ALPHA))
    if labels:
        legend(figure, list(grid[:, 0]))
    return figure


def _draw_measures(results: Results, corpus: str, of_effects: Axes, of_scores: Axes) -> None:
    """Draws a row for each measure, with a mark for each class that is set against the last."""
    effects = measure_effects(results, corpus)
    is_significant = (effects["p_holm"] < ALPHA).groupby(effects["measure"], sort=False).any()
    places = {name: place for place, name in enumerate(is_significant.index)}
    followed = correlations(results, corpus)
    followed = followed[followed["measure"].isin(places)]
    classes = results.target.labels[:-1] or ("",)
    for number, (label, colour) in enumerate(zip(classes, cycle(COLOURS), strict=False)):
        offset = _offset(number, len(classes))
        rows = effects[effects["class"].fillna("") == label]
        heights = [places[name] + offset for name in rows["measure"]]
        of_effects.hlines(heights, rows["ci_low"], rows["ci_high"], colour, linewidth=1.2)
        of_effects.scatter(rows["effect"], heights, 18, colour, clip_on=False, label=legend_label(label))
        rows = followed[followed["class"].fillna("") == label]
        heights = [places[name] + offset for name in rows["measure"]]
        of_scores.barh(heights, rows["correlation"], 0.6 / len(classes), color=colour)
    metric = results.target.ranking_metric
    of_effects.axvline(chance_levels(results.target)[metric], **DOTTED)
    of_effects.set_xlim(metric_named(metric).range)
    of_scores.axvline(0, **DOTTED)
    of_scores.set_xlim(-1, 1)
    name_rows(of_effects, _starred([results.measure_table[name].title for name in places], is_significant))


def _measure_counts(results: Results) -> dict[str, int]:
    """For each corpus that the figure shows, its number of measures."""
    corpora = results.described_corpora[:MOST_CORPORA]
    return {corpus: size for corpus in corpora if (size := measure_effects(results, corpus)["measure"].nunique())}


def draws_correlations(results: Results) -> bool:
    return any(len(correlations(results, corpus)) for corpus in _measure_counts(results))


def measures_figure(results: Results) -> Figure | None:
    """How the primary method's score correlates with each speech measure."""
    sizes = _measure_counts(results)
    if not sizes:
        return None
    figure, grid = _grid(results, sizes, 6.8, [3, 2])
    for corpus, (of_effects, of_scores) in zip(sizes, grid, strict=True):
        _draw_measures(results, corpus, of_effects, of_scores)
        of_scores.set_visible(draws_correlations(results))
    grid[-1, 0].set_xlabel(short(capitalised(_effect_title(results.target)), 36))
    grid[-1, 1].set_xlabel(short(f"Correlation (ρ) with the score of {results.titled(results.primary)}", 28))
    if len(results.target.labels) > 2:
        legend(figure, list(grid[:, 0]))
    return figure
