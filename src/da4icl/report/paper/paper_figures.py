"""The paper's data figures. Each appears when the study has its methods."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from da4icl.report.lines import majority_line
from da4icl.report.paper.paper_tables import ERROR_ROLES, has_paper_tables
from da4icl.report.render.exhibit import Plot
from da4icl.report.render.plotting import COLOURS, legend, legend_label, panels, short
from da4icl.report.results import Results
from da4icl.report.roles import RETRIEVALS

RETRIEVAL_NAMES = {"random": "random", "semantic": "semantic", "dcr": "DCR"}
FAMILY_NAMES = {"icl": "ICL", "icl-ensemble": "Ensemble", "tv-add": "TV add", "tv-replace": "TV replace"}
BARS = "Bars show the mean, whiskers the SD over any seeds, and the dashed line the majority class."

Bars = dict[str, str]  # the bars at one tick: by the name of its retrieval, the name of each one's method


def paper_figures(results: Results) -> list[Plot]:
    """The figures that the study has the methods for. They carry the paper's numbers with `report.published`."""
    plots = [*_figure_4(results), *_figure_5(results), *_figure_7(results), *_figure_10(results)]
    if not results.settings.report.published:
        return plots
    return [
        plot._replace(caption=f"Figure {plot.name.removeprefix('figure_')} of the paper. {plot.caption}")
        for plot in plots
    ]


def _bars_of(results: Results, role: str) -> Bars:
    """The bars that the study has. `role` has {} where the retrieval stands."""
    roles = {RETRIEVAL_NAMES[retrieval]: role.format(retrieval) for retrieval in RETRIEVALS}
    return {name: results.roles[role] for name, role in roles.items() if role in results.roles}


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


def _figure_4(results: Results) -> Iterator[Plot]:
    """DCR against the other retrievals, in each family of baselines that has both."""
    groups = {}
    for family, title in FAMILY_NAMES.items():
        bars = _bars_of(results, family + "/{}/4")
        if "DCR" in bars and len(bars) > 1:
            groups[title] = bars
    if groups and results.views:
        yield Plot("figure_4", f"DCR in the baselines, at four pairs. {BARS}", _bar_chart(results, groups, "Demos"))


def _figure_5(results: Results) -> Iterator[Plot]:
    """DA4ICL under each retrieval of main demos and of sub-demos."""
    groups = {}
    for main in RETRIEVALS:
        if bars := _bars_of(results, f"da4icl/{main}/{{}}"):
            groups[RETRIEVAL_NAMES[main]] = bars
    if sum(map(len, groups.values())) > 1 and results.views:
        caption = f"Retrieval of main demos and of sub-demos. {BARS}"
        yield Plot("figure_5", caption, _bar_chart(results, groups, "Sub-demos", "Main demos"))


def _first_two_components(vectors: np.ndarray) -> np.ndarray:
    left, sizes, _ = np.linalg.svd(vectors.astype(np.float64) - vectors.mean(0), full_matrices=False)
    return np.asarray(left * sizes)[:, :2]


def _figure_7(results: Results) -> Iterator[Plot]:
    """The task vectors in two dimensions, at six depths."""
    states = results.states
    if states is None or len(states.ids) < 3:
        return
    support = results.transcripts[results.transcripts["corpus"] == results.settings.support].set_index("id")
    labels = support["label"][states.ids].to_numpy()
    _, depth, _ = states.vectors.shape
    blocks = np.unique(np.linspace(0, depth - 1, 6).round().astype(int))
    figure, all_axes = panels([f"Block {block}" for block in blocks], "PC 2", share=False)
    for block, axes in zip(blocks, all_axes, strict=True):
        points = _first_two_components(states.vectors[:, block])
        for label, colour, marker in zip(results.settings.label_names, cycle(COLOURS), cycle("o^sDv"), strict=False):
            x, y = np.array(sorted(points[labels == label].tolist())).reshape(-1, 2).T  # not in the order of the ids
            axes.scatter(x, y, s=14, color=colour, marker=marker, label=legend_label(label))
        axes.set(xticks=[], yticks=[], xlabel="PC 1")
    legend(figure, all_axes)
    caption = f"PCA of the state at each demo's arrow, by block: the task vectors of {states.method}."
    yield Plot("figure_7", caption, figure)


def _figure_10(results: Results) -> Iterator[Plot]:
    """The errors of Table 11, by kind."""
    if not has_paper_tables(results) or not all(role in results.roles for role in ERROR_ROLES):
        return
    methods = [results.roles[role] for role in ERROR_ROLES]
    ticks = [short(results.titled(name), 18) for name in methods]
    count = min(2, *(results.method_named(name).seeds for name in methods))
    runs = "two runs" if count == 2 else "run"
    figure, all_axes = panels(list(map(results.name_of, results.views)), f"Errors in the best {runs}", share=False)
    for view, axes in zip(results.views, all_axes, strict=True):
        fn, fp = np.array([results.best_seeds(view, name, count)[["fn", "fp"]].sum() for name in methods]).T
        axes.bar(ticks, fn, 0.6, color=COLOURS[0], label="False negatives")
        axes.bar(ticks, fp, 0.6, bottom=fn, color=COLOURS[1], label="False positives")
        axes.set_ylim(0, max(1, 1.05 * (fn + fp).max()))
        axes.locator_params("y", integer=True)
    legend(figure, all_axes, "Runs chosen on the test data")
    yield Plot("figure_10", f"Errors by kind, in each method's best {runs}, chosen on the test data.", figure)
