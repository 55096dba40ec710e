"""The paper's data figures. Each appears when the study has its methods."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from da4icl.report.paper.published import RETRIEVALS
from da4icl.report.paper.tables import ERROR_ROLES
from da4icl.report.render.plotting import COLOURS, Plot, key, legend, majority_line, panels, short
from da4icl.report.results import Results

RETRIEVAL_NAMES = {"random": "random", "semantic": "semantic", "dcr": "DCR"}
BARS = "Bars show the mean ± SD over seeds, and the dashed line the majority class."


def _bars(results: Results, groups: dict[str, dict[str, str]], series_title: str, x_label: str = "") -> Figure:
    """`groups` gives, for each tick, the role behind each series' bar."""
    figure, all_axes = panels(results.views, "Accuracy (%)")
    series = list(dict.fromkeys(name for bars in groups.values() for name in bars))
    width = 0.8 / len(series)
    # Only the bars that the study has take room, so that each group is centred on its tick.
    present = (
        (tick, {name: role for name, role in bars.items() if role in results.roles}) for tick, bars in groups.items()
    )
    groups = {tick: bars for tick, bars in present if bars}
    for view, axes in zip(results.views, all_axes, strict=True):
        for tick, bars in enumerate(groups.values()):
            for place, name in enumerate(bars):
                row = results.metric(view, results.roles[bars[name]], "accuracy")
                x, error = tick + (place - (len(bars) - 1) / 2) * width, np.nan_to_num(100 * row.sd)
                axes.bar(x, 100 * row.mean, width, yerr=error, color=COLOURS[series.index(name)], label=name, capsize=2)
        majority_line(results, view, axes)
        axes.set(
            xticks=range(len(groups)),
            xticklabels=[tick.replace(" ", "\n") for tick in groups],
            ylim=(0, 102),
            xlabel=x_label,
        )
    legend(figure, all_axes, series_title)
    return figure


def _figure_4(results: Results) -> Iterator[Plot]:
    groups = {
        title: {RETRIEVAL_NAMES[retrieval]: f"{family}/{retrieval}/4" for retrieval in RETRIEVALS}
        for family, title in {
            "icl": "ICL",
            "icl-ensemble": "Ensemble",
            "tv-add": "TV add",
            "tv-replace": "TV replace",
        }.items()
    }
    present = {title: [role in results.roles for role in bars.values()] for title, bars in groups.items()}
    if groups := {title: bars for title, bars in groups.items() if present[title][-1] and sum(present[title]) > 1}:
        yield Plot("figure_4", f"DCR in the baselines, at four pairs. {BARS}", _bars(results, groups, "Demos"))


def _figure_5(results: Results) -> Iterator[Plot]:
    groups = {
        RETRIEVAL_NAMES[main]: {RETRIEVAL_NAMES[sub]: f"da4icl/{main}/{sub}" for sub in RETRIEVALS}
        for main in RETRIEVALS
    }
    if sum(role in results.roles for bars in groups.values() for role in bars.values()) > 1:
        caption = f"Retrieval of main demos and of sub-demos. {BARS}"
        yield Plot("figure_5", caption, _bars(results, groups, "Sub-demos", "Main demos"))


def _figure_7(results: Results) -> Iterator[Plot]:
    if results.states is None or len(results.states.ids) < 3:
        return
    support = results.transcripts[results.transcripts["corpus"] == results.settings.support].set_index("id")
    labels, vectors = support["label"][results.states.ids].to_numpy(), results.states.vectors
    blocks = np.unique(np.linspace(0, vectors.shape[1] - 1, 6).round().astype(int))
    figure, all_axes = panels([f"Block {block}" for block in blocks], "PC 2", share=False)
    for block, axes in zip(blocks, all_axes, strict=True):
        centred = vectors[:, block].astype(np.float64) - vectors[:, block].mean(0)
        left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
        for label, colour, marker in zip(results.settings.label_names, cycle(COLOURS), cycle("o^sDv"), strict=False):
            axes.scatter(*(left * sizes)[labels == label, :2].T, s=14, color=colour, marker=marker, label=key(label))
        axes.set(xticks=[], yticks=[], xlabel="PC 1")
    legend(figure, all_axes)
    caption = f"PCA of the state at each demo's arrow, by block: the task vectors of {results.states.method}."
    yield Plot("figure_7", caption, figure)


def _figure_10(results: Results) -> Iterator[Plot]:
    if not results.target.is_binary or not all(role in results.roles for role in ERROR_ROLES):
        return
    names = [results.roles[role] for role in ERROR_ROLES]
    figure, all_axes = panels(results.views, "Errors in the best two runs", share=False)
    for view, axes in zip(results.views, all_axes, strict=True):
        fn, fp = np.array([results.best_seeds(view, name, 2)[["fn", "fp"]].sum() for name in names]).T
        ticks = [short(results.titled(name), 18) for name in names]
        axes.bar(ticks, fn, 0.6, color=COLOURS[0], label="False negatives")
        axes.bar(ticks, fp, 0.6, bottom=fn, color=COLOURS[1], label="False positives")
        axes.set_ylim(0, max(1, 1.05 * (fn + fp).max()))
        axes.yaxis.get_major_locator().set_params(integer=True)
    legend(figure, all_axes, "Runs chosen on the test data")
    yield Plot("figure_10", "Errors by kind, summed over two runs that were chosen on the test data.", figure)


def paper_figures(results: Results) -> dict[str, Plot]:
    """By name. They carry the paper's numbers only where its figures stand beside ours."""
    makers = (_figure_4, _figure_5, _figure_7, _figure_10) if results.views else (_figure_7,)
    return {
        plot.name: plot._replace(
            caption=f"{plot.name.replace('_', ' ').capitalize()} of the paper. " * results.settings.report.published
            + plot.caption
        )
        for make in makers
        for plot in make(results)
    }
