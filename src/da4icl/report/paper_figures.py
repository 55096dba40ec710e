"""The paper's data figures, and a view of what anchoring does at each layer. Each needs its methods in the study."""

from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from da4icl.methods.in_context import fits_readout
from da4icl.report.about_methods import Controls, controls, settings_except
from da4icl.report.paper_layouts import RETRIEVALS
from da4icl.report.paper_tables import ERROR_ROWS, has_paper_tables
from da4icl.report.plotting import COLOURS, DOTTED, legend, legend_label, panels, short
from da4icl.report.results import Results
from da4icl.report.sweeps import majority_line

RETRIEVAL_NAMES = dict(zip(RETRIEVALS, ("random", "semantic", "DCR"), strict=True))
FAMILY_NAMES = {"icl": "ICL", "icl-ensemble": "Ensemble", "tv-add": "TV add", "tv-replace": "TV replace"}
# By a column of layers.csv, its panel's title and the value that stands for no effect.
LAYER_PANELS = {
    "cosine": ("Cosine of v and h", 0),
    "rescale": ("Factor on the size of h", 1),
    "anchor_attention": ("Attention to the anchors", 0),
    "lens_auroc": ("AUROC of the label logits", 0.5),
    "readout_auroc": ("AUROC of hidden states", 0.5),
}

Bars = dict[str, str]  # the bars at one tick: by the name of its retrieval, the name of each one's method


def _bars_of(results: Results, row: str) -> Bars:
    """The bars that the study has. `row` has {} where the retrieval stands."""
    rows = {name: row.format(retrieval) for retrieval, name in RETRIEVAL_NAMES.items()}
    return {name: results.paper_rows[row] for name, row in rows.items() if row in results.paper_rows}


def _bar_chart(results: Results, groups: dict[str, Bars], legend_title: str, x_label: str = "") -> Figure:
    """Accuracy, with a group of bars at each tick. Only those that the study has take room, so that it is centred."""
    figure, all_axes = panels(list(map(results.name_of, results.views)), "Accuracy (%)")
    colours = dict(zip(RETRIEVAL_NAMES.values(), COLOURS, strict=False))
    width = 0.8 / len(RETRIEVALS)
    for view, axes in zip(results.views, all_axes, strict=True):
        for tick, bars in enumerate(groups.values()):
            for place, (name, method) in enumerate(bars.items()):
                row = results.metric(view, method, "accuracy")
                x = tick + (place - (len(bars) - 1) / 2) * width
                error = None if np.isnan(row.sd) else 100 * row.sd
                axes.bar(x, 100 * row.mean, width, yerr=error, color=colours[name], label=name, capsize=2)
        majority_line(results, view, axes)
        ticks = [title.replace(" ", "\n") for title in groups]
        axes.set(xticks=range(len(ticks)), xticklabels=ticks, ylim=(0, 102), xlabel=x_label)
    legend(figure, all_axes, legend_title)
    return figure


def figure_4(results: Results) -> Figure | None:
    """DCR against the other retrievals, in each family of baselines that has both."""
    groups = {title: _bars_of(results, family + "/{}/4") for family, title in FAMILY_NAMES.items()}
    groups = {title: bars for title, bars in groups.items() if "DCR" in bars and len(bars) > 1}
    return _bar_chart(results, groups, "Demos") if groups and results.views else None


def figure_5(results: Results) -> Figure | None:
    """DA4ICL under each retrieval of main demos and of sub-demos."""
    groups = {
        name: bars for main, name in RETRIEVAL_NAMES.items() if (bars := _bars_of(results, f"da4icl/{main}/{{}}"))
    }
    has_a_pair = sum(map(len, groups.values())) > 1
    return _bar_chart(results, groups, "Sub-demos", "Main demos") if has_a_pair and results.views else None


def figure_7(results: Results) -> Figure | None:
    """The task vectors' first two principal components, at six depths."""
    states = results.states
    if states is None or len(states.ids) < 3:
        return None
    support = results.transcripts[results.transcripts["corpus"] == results.settings.support].set_index("id")
    labels = support["label"][states.ids].to_numpy()
    _, depth, _ = states.vectors.shape
    layers = np.unique(np.linspace(0, depth - 1, 6).round().astype(int))
    figure, all_axes = panels([f"Layer {layer}" for layer in layers], "PC 2", share=False)
    for layer, axes in zip(layers, all_axes, strict=True):
        vectors = states.vectors[:, layer]
        left, sizes, _ = np.linalg.svd(vectors.astype(np.float64) - vectors.mean(0), full_matrices=False)
        points = (left * sizes)[:, :2]
        for label, colour, marker in zip(results.settings.label_names, cycle(COLOURS), cycle("o^sDv"), strict=False):
            x, y = np.array(sorted(points[labels == label].tolist())).reshape(-1, 2).T  # not in the order of the ids
            axes.scatter(x, y, s=14, color=colour, marker=marker, label=legend_label(label))
        axes.set(xticks=[], yticks=[], xlabel="PC 1")
    legend(figure, all_axes)
    return figure


def best_runs(results: Results) -> int:
    """How many of each method's runs Figure 10 counts."""
    return min(2, *(results.methods[results.paper_rows[row]].seeds for row in ERROR_ROWS))


def figure_10(results: Results) -> Figure | None:
    """The errors of Table 11, by kind."""
    if not has_paper_tables(results) or not results.paper_rows.keys() >= set(ERROR_ROWS):
        return None
    methods = [results.paper_rows[row] for row in ERROR_ROWS]
    ticks = [short(results.titled(name), 18) for name in methods]
    count = best_runs(results)
    y_label = "Errors in the best two runs" if count == 2 else "Errors in the best run"
    figure, all_axes = panels(list(map(results.name_of, results.views)), y_label, share=False)
    for view, axes in zip(results.views, all_axes, strict=True):
        fn, fp = np.array([results.best_seeds(view, name, count)[["fn", "fp"]].sum() for name in methods]).T
        axes.bar(ticks, fn, 0.6, color=COLOURS[0], label="False negatives")
        axes.bar(ticks, fp, 0.6, bottom=fn, color=COLOURS[1], label="False positives")
        axes.set_ylim(0, max(1, 1.05 * (fn + fp).max()))
        axes.locator_params("y", integer=True)
    legend(figure, all_axes, "Runs chosen on the test data")
    return figure


# What anchoring does


def _margins(results: Results, names: Controls) -> list[pd.Series]:
    """Each method's margins, by query and seed. Among more classes it is that of the plain method's best one."""
    frames = [results.by_method[name].set_index(["corpus", "id", "seed"]) for name in names]
    if results.target.is_binary:
        return [frame["margin"] for frame in frames]
    scores = [frame[results.target.score_columns] for frame in frames]
    _, plain, _ = scores
    is_best = pd.get_dummies(plain.idxmax(axis=1)).reindex(columns=plain.columns, fill_value=False)
    margins = []
    for of_method in scores:
        shared, is_chosen = of_method.align(is_best, join="inner")
        margins.append(shared.where(is_chosen).max(axis=1) - shared.mask(is_chosen).max(axis=1))
    return margins


def anchoring_effect(results: Results) -> tuple[Controls, float, float] | None:
    """An anchored method with its controls, and the mean absolute change of its margin from each, if there is one."""
    # Calibration rescales the scores of several classes.
    methods = [method for method in results.settings.methods if results.target.is_binary or not method.calibrate]
    found = list(controls(methods, results.settings))
    if not found:
        return None
    names = min(
        found, key=lambda each: (fits_readout(results.methods[each.anchored]), each.anchored != results.primary)
    )
    if not results.by_method.keys() >= set(names):
        return None
    anchored, plain, without_vectors = _margins(results, names)
    return names, (anchored - plain).abs().mean(), (anchored - without_vectors).abs().mean()


def same_passes(results: Results, layers: pd.DataFrame) -> list[list[str]]:
    """The names of the table's methods, the featured first. Those that run the same passes stand together."""
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys([*results.featured, *results.methods]):
        if (layers["method"] == name).any():
            passes = settings_except(results.methods[name], "readout", "calibrate", "temperature", "decode")
            groups.setdefault(passes, []).append(name)
    return list(groups.values())


def _draw_layers(results: Results, axes: Axes, rows: pd.DataFrame, column: str, groups: Sequence[list[str]]) -> None:
    """Draws a line for each group of methods. It is dashed where nothing is edited."""
    for names, colour in zip(groups, COLOURS, strict=False):
        of_group = rows[rows["method"].isin(names)].dropna(subset=column).drop_duplicates("block")
        if len(of_group):
            is_edited = of_group["rescale"].notna().any()
            # The lines often coincide, so the first is wide and the dashed ones lie on top.
            style: dict[str, Any] = {"linestyle": "-" if is_edited else "--", "zorder": 2 if is_edited else 3}
            width = 3 if names is groups[0] else 1.2
            label = legend_label(results.titled(names[0]))
            axes.plot(of_group["block"], of_group[column], color=colour, linewidth=width, label=label, **style)


def layers_figure(results: Results) -> Figure | None:
    """What anchoring does at each layer, with `report.layers`."""
    table = results.layers
    if table is None or not (columns := [column for column in LAYER_PANELS if table[column].notna().any()]):
        return None
    places = list(product(table["corpus"].unique(), columns))
    figure, all_axes = panels(
        [""] * len(places), "", share=False, columns=min(len(columns), 3 if len(columns) != 4 else 2)
    )
    for (corpus, column), axes in zip(places, all_axes, strict=True):
        title, neutral = LAYER_PANELS[column]
        _draw_layers(results, axes, table[table["corpus"] == corpus], column, same_passes(results, table))
        axes.axhline(neutral, **DOTTED)
        axes.locator_params("x", integer=True, nbins=6)
        axes.set(title=short(title + results.on(corpus), 36), xlabel="Layer")
        if column.endswith("auroc"):
            axes.set_ylim(-0.02, 1.02)
    legend(figure, all_axes)
    return figure
