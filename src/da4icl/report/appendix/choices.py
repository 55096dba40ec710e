"""Choices and sweeps: what was chosen or calibrated on the support set, and methods that differ in one setting."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from da4icl.evaluation.metrics import chance_levels
from da4icl.report.appendix import gamma_sweeps, model_sizes
from da4icl.report.render.exhibit import Exhibit, Plot, Section
from da4icl.report.render.plotting import COLOURS, DASHED, legend, panels
from da4icl.report.render.table import BLANK, Cell, Table, with_spread
from da4icl.report.results import Choice, GammaCurve, Results
from da4icl.report.wording import number
from da4icl.settings import INNER_FOLDS

HELD_OUT = (
    f"Held-out figures are over {INNER_FOLDS} inner folds of the support set, with accuracy in percent. No query is "
    "among them."
)


def section(results: Results) -> Section:
    exhibits = []
    if results.choices:
        exhibits.append(Exhibit([_choices_table(results)]))
    if results.gamma_curves:
        exhibits.append(Exhibit([_gamma_table(results)], _gamma_plot(results)))
    exhibits += gamma_sweeps.exhibits(results)
    exhibits += model_sizes.exhibits(results)
    return Section("settings", "Choices by fold, and sweeps", exhibits)


def _draw(choice: Choice | GammaCurve) -> int:
    """The draw of the folds. Only the first stands on the page, with the whole support set."""
    return choice.draw or 0


def _support_set(choice: Choice | GammaCurve) -> str:
    if choice.fold is None:
        return "whole"
    return f"without fold {choice.fold}" if choice.draw is None else f"draw {choice.draw}, without fold {choice.fold}"


def _choices_table(results: Results) -> Table:
    choices = sorted(results.choices, key=_draw)
    columns = {
        "Method": [choice.method for choice in choices],
        "Support set": [_support_set(choice) for choice in choices],
        "γ": [choice.gamma or BLANK for choice in choices],
        "Block": [choice.layer or BLANK for choice in choices],
        "Threshold": [with_spread(choice.threshold, digits=3) for choice in choices],
        "Held-out balanced accuracy": [with_spread(100 * choice.balanced_accuracy, digits=1) for choice in choices],
        "Held-out AUROC": [number("auroc", choice.auroc) for choice in choices],
        "Held-out RMSE": [with_spread(choice.rmse) for choice in choices],
    }
    columns = {title: cells for title, cells in columns.items() if set(cells) != {BLANK}}
    table = Table("choices", "What was chosen on the support set", list(columns), left=2, is_rest_filed=True)
    table.notes.append(
        f"{HELD_OUT} They flatter whatever was fitted to them, so report the results above instead. "
        "Where seeds share a support set, the threshold is the first seed's."
    )
    table.most_shown = sum(_draw(choice) == 0 for choice in choices)
    for row in zip(*columns.values(), strict=True):
        table.add(*row)
    return table


def _gamma_table(results: Results) -> Table:
    header = ["Method", "Support set", "γ", "Held-out balanced accuracy", "Held-out AUROC", "Chosen"]
    table = Table("gamma_auto", "The candidates for γ", header, left=3, notes=[HELD_OUT], is_rest_filed=True)
    table.most_shown = sum(len(curve.points) for curve in results.gamma_curves if _draw(curve) == 0)
    for curve in sorted(results.gamma_curves, key=_draw):
        for gamma, (balanced_accuracy, auroc) in curve.points.items():
            cells = [
                curve.method,
                _support_set(curve),
                gamma,
                f"{100 * balanced_accuracy:.1f}",
                number("auroc", auroc),
            ]
            if gamma == curve.chosen:
                table.add(*cells, Cell("yes"), style="best")
            else:
                table.add(*cells, "")
    return table


def _draw_gamma_curves(axes: Axes, curves: Sequence[GammaCurve], chance: float) -> None:
    """Draws one method's curves. The first is the whole support set's, and lies on top."""
    for curve in reversed(curves):
        heights = [100 * balanced_accuracy for balanced_accuracy, _ in curve.points.values()]
        colour, label = (COLOURS[0], "whole support set") if curve.fold is None else ("0.7", "without one fold")
        axes.plot(heights, "o-", color=colour, markersize=4, label=label)
        chosen = list(curve.points).index(curve.chosen)
        axes.plot(chosen, heights[chosen], "o", markersize=11, mfc="none", mec=COLOURS[3], label="chosen")
    axes.axhline(100 * chance, **DASHED)
    ticks = [gamma if len(gamma) <= 16 else gamma[:15] + "…" for gamma in curves[0].points]
    axes.set(xticks=range(len(ticks)), xticklabels=ticks, xlabel="γ")
    axes.tick_params("x", labelrotation=45 if sum(map(len, ticks)) > 36 else 0)
    axes.margins(0.12)


def _gamma_plot(results: Results) -> Plot:
    by_method: dict[str, list[GammaCurve]] = {}
    for curve in results.gamma_curves:
        by_method.setdefault(curve.method, []).append(curve)
    figure, all_axes = panels(list(map(results.titled, by_method)), "Held-out balanced accuracy (%)")
    for curves, axes in zip(by_method.values(), all_axes, strict=True):
        _draw_gamma_curves(axes, curves, chance_levels(results.target)["balanced_accuracy"])
    legend(figure, all_axes)
    caption = "The choice of γ, on held-out support transcripts alone. Chance is dashed; AUROC breaks ties."
    return Plot("gamma_auto", caption, figure)
