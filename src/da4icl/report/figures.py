"""The paper's data figures, ROC curves, and accuracy against γ. Each appears when the study has its methods."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from da4icl.method_settings import MAJORITY, Anchored
from da4icl.report.paper import OURS, RETRIEVALS
from da4icl.report.paper_tables import ERROR_ROLES
from da4icl.report.results import Results, View

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
# Okabe and Ito's, which people with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
RETRIEVAL_NAMES = {"random": "random", "semantic": "semantic", "dcr": "DCR"}
BARS = "Bars show the mean ± SD over seeds, and the dashed line the majority class."


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


def _panels(titles: Sequence[object], y_label: str, share: bool = True) -> tuple[Figure, list[Any]]:
    columns = len(titles) if len(titles) <= 3 else 2 if len(titles) == 4 else 3
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(max(3.7 * columns, 5.5), 3.1 * rows + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=share, squeeze=False)
    for axes, title in zip(grid.flat, titles, strict=False):
        axes.set_title(str(title))
    for axes in grid.flat[len(titles) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(y_label)
    return figure, list(grid.flat[: len(titles)])


def _legend(figure: Figure, axes: Sequence[Any], title: str | None = None) -> None:
    entries = {label: h for each in axes for h, label in zip(*each.get_legend_handles_labels(), strict=True)}
    columns = max(1, int(figure.get_figwidth() // (0.7 + 0.07 * max(map(len, entries)))))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=min(len(entries), columns), title=title)


def _majority(results: Results, view: View, axes: Any) -> None:
    axes.axhline(100 * results.metric(view, MAJORITY, "accuracy").mean, color="0.3", linestyle="--", linewidth=0.8)


def _bars(results: Results, groups: dict[str, dict[str, str]], legend: str, x_label: str = "") -> Figure:
    """`groups` gives, for each tick, the role behind each series' bar."""
    figure, panels = _panels(results.views, "Accuracy (%)")
    series = list(dict.fromkeys(name for bars in groups.values() for name in bars))
    width = 0.8 / len(series)
    for view, axes in zip(results.views, panels, strict=True):
        for tick, bars in enumerate(groups.values()):
            for place, name in enumerate(series):
                if bars[name] in results.roles:
                    row = results.metric(view, results.roles[bars[name]], "accuracy")
                    x, error = tick + (place + 0.5) * width - 0.4, np.nan_to_num(100 * row.sd)
                    axes.bar(x, 100 * row.mean, width, yerr=error, color=COLOURS[place], label=name, capsize=2)
        _majority(results, view, axes)
        axes.set(xticks=range(len(groups)), xticklabels=list(groups), ylim=(0, 102), xlabel=x_label)
    _legend(figure, panels, legend)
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
        yield Plot(
            "figure_4", f"Figure 4: DCR in the baselines, at four pairs. {BARS}", _bars(results, groups, "Demos")
        )


def _figure_5(results: Results) -> Iterator[Plot]:
    groups = {
        RETRIEVAL_NAMES[main]: {RETRIEVAL_NAMES[sub]: f"da4icl/{main}/{sub}" for sub in RETRIEVALS}
        for main in RETRIEVALS
    }
    if sum(role in results.roles for bars in groups.values() for role in bars.values()) > 1:
        caption = f"Figure 5: retrieval of main demos and of sub-demos. {BARS}"
        yield Plot("figure_5", caption, _bars(results, groups, "Sub-demos", "Main demos"))


def _figure_7(results: Results) -> Iterator[Plot]:
    if results.states is None or len(results.states.ids) < 3:
        return
    support = results.transcripts[results.transcripts["corpus"] == results.settings.support].set_index("id")
    labels, vectors = support["label"][results.states.ids].to_numpy(), results.states.vectors
    blocks = np.unique(np.linspace(0, vectors.shape[1] - 1, 6).round().astype(int))
    figure, panels = _panels([f"Block {block}" for block in blocks], "PC 2", share=False)
    for block, axes in zip(blocks, panels, strict=True):
        centred = vectors[:, block].astype(np.float64) - vectors[:, block].mean(0)
        left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
        for label, colour, marker in zip(results.settings.label_names, COLOURS, "o^", strict=False):
            axes.scatter(*(left * sizes)[labels == label, :2].T, s=14, color=colour, marker=marker, label=label)
        axes.set(xticks=[], yticks=[], xlabel="PC 1")
    _legend(figure, panels)
    caption = f"Figure 7: PCA of the state at each demo's arrow, by block: the task vectors of {results.states.method}."
    yield Plot("figure_7", caption, figure)


def _figure_10(results: Results) -> Iterator[Plot]:
    if not all(role in results.roles for role in ERROR_ROLES):
        return
    names = [results.roles[role] for role in ERROR_ROLES]
    figure, panels = _panels(results.views, "Errors in the best two runs", share=False)
    for view, axes in zip(results.views, panels, strict=True):
        fn, fp = np.array([results.best_seeds(view, name, 2)[["fn", "fp"]].sum() for name in names]).T
        axes.bar(names, fn, 0.6, color=COLOURS[0], label="False negatives")
        axes.bar(names, fp, 0.6, bottom=fn, color=COLOURS[1], label="False positives")
        axes.set_ylim(0, max(1, 1.05 * (fn + fp).max()))
        axes.yaxis.get_major_locator().set_params(integer=True)
    _legend(figure, panels, "Runs chosen on the test data")
    yield Plot(
        "figure_10", "Figure 10: errors by kind, summed over two runs that were chosen on the test data.", figure
    )


def _gamma(results: Results) -> Iterator[Plot]:
    sweeps: dict[str, dict[float, str]] = defaultdict(dict)
    for method in results.settings.methods:
        if isinstance(method, Anchored) and len(set(method.bands)) == 1:
            sweeps[method.model_dump_json(exclude={"name", "gamma"})][method.bands[0]] = method.name
    curves = [dict(sorted(sweep.items())) for sweep in sweeps.values() if len(sweep) > 1]
    if not curves:
        return
    figure, panels = _panels(results.views, "Accuracy (%)")
    for view, axes in zip(results.views, panels, strict=True):
        for number, curve in enumerate(curves):
            rows = [results.metric(view, name, "accuracy") for name in curve.values()]
            mean, low, high = 100 * np.array([[row.mean, row.ci_low, row.ci_high] for row in rows]).T
            names, colour = list(curve.values()), COLOURS[number % len(COLOURS)]
            axes.plot(list(curve), mean, "o-", color=colour, label=f"{names[0]} to {names[-1]}")
            axes.fill_between(list(curve), low, high, color=colour, alpha=0.15, linewidth=0)
        _majority(results, view, axes)
        axes.set_xlabel("γ at every block")
    _legend(figure, panels)
    caption = (
        "Accuracy against γ, with 95% intervals over participants and the majority class dashed. "
        "A γ picked from this curve is picked on the test data."
    )
    yield Plot("gamma", caption, figure)


def _roc(results: Results) -> Iterator[Plot]:
    from sklearn.metrics import roc_curve

    names = results.methods
    if len(names) > len(COLOURS):
        leading = (OURS, "icl/dcr/4", "icl/semantic/4", "icl/random/4", "icl/random/0", "bert-cls", "lora-cls", "tfidf")
        chosen = [results.settings.reference_method, *(results.roles[r] for r in leading if r in results.roles), *names]
        names = list(dict.fromkeys(chosen))[: len(COLOURS)]
    ranked = {v: [n for n in names if not math.isnan(results.metric(v, n, "auroc").mean)] for v in results.views}
    if not (views := [view for view in results.views if ranked[view]]):
        return
    figure, panels = _panels(views, "Sensitivity")
    for view, axes in zip(views, panels, strict=True):
        axes.plot([0, 1], [0, 1], color="0.7", linestyle=":", linewidth=0.8)
        for name in ranked[view]:
            rows = results.labelled(view, name).query("seed == 0")
            false_alarms, hits, _ = roc_curve(rows["label"] == results.settings.label_names[0], rows["margin"])
            axes.plot(false_alarms, hits, color=COLOURS[names.index(name)], linewidth=1.2, label=name)
        axes.set_xlabel("1 − specificity")
    _legend(figure, panels)
    which = f", for {len(names)} of the methods" * (len(names) < len(results.methods))
    yield Plot("roc", f"ROC curves of the margins of seed 0{which}.", figure)


def figures(results: Results) -> Iterator[Plot]:
    """Call it, and save what it yields, under `matplotlib.rc_context(STYLE)`."""
    for make in (_figure_4, _figure_5, _figure_7, _figure_10, _gamma, _roc) if results.views else (_figure_7,):
        for plot in make(results):
            if results.note:
                plot.figure.supxlabel(textwrap.fill(results.note, 80), fontsize=7, color="0.35")
            yield plot
