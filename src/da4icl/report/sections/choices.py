"""What was chosen or calibrated on the support set."""

from collections.abc import Iterator

from da4icl.report.render.plotting import COLOURS, Exhibit, Plot, legend, panels
from da4icl.report.render.table import BLANK, Cell, Table, with_spread
from da4icl.report.results import GammaCurve, Results
from da4icl.settings import INNER_FOLDS

HELD_OUT = f"Held-out shares are percent, over {INNER_FOLDS} inner folds of the support set; no query is among them."


def _support(fold: int | None) -> str:
    return "whole" if fold is None else f"without fold {fold}"


def _choices_table(results: Results) -> Table:
    columns = {
        "Method": [choice.method for choice in results.choices],
        "Support set": [_support(choice.fold) for choice in results.choices],
        "γ": [choice.gamma or BLANK for choice in results.choices],
        "Block": [choice.layer or BLANK for choice in results.choices],
        "Threshold": [with_spread(choice.threshold, digits=3) for choice in results.choices],
        "Held-out balanced accuracy": [with_spread(100 * c.balanced_accuracy, digits=1) for c in results.choices],
        "Held-out AUROC": [with_spread(100 * choice.auroc, digits=1) for choice in results.choices],
        "Held-out RMSE": [with_spread(choice.rmse) for choice in results.choices],
    }
    columns = {title: cells for title, cells in columns.items() if set(cells) != {BLANK}}
    table = Table("choices", "What was chosen on the support set", list(columns), left=2)
    table.notes.append(
        f"{HELD_OUT} They flatter whatever was fitted to them, so report the results above instead. "
        "Where seeds differ, the threshold is seed 0's."
    )
    for row in zip(*columns.values(), strict=True):
        table.add(*row)
    return table


def _gamma_table(results: Results) -> Table:
    header = ["Method", "Support set", "γ", "Held-out balanced accuracy", "Held-out AUROC", "Chosen"]
    table = Table("gamma_auto", "The candidates for γ", header, left=3, notes=[HELD_OUT])
    for curve in results.gamma_curves:
        for gamma, point in curve.points.items():
            chosen, figures = gamma == curve.chosen, (f"{100 * value:.1f}" for value in point)
            table.add(curve.method, _support(curve.fold), gamma, *figures, Cell("yes" * chosen), style="best" * chosen)
    return table


def exhibits(results: Results) -> Iterator[Exhibit]:
    if results.choices:
        yield Exhibit([_choices_table(results)])
    if results.gamma_curves:
        yield Exhibit([_gamma_table(results)], _gamma_choice(results))


def _gamma_choice(results: Results) -> Plot:
    curves: dict[str, list[GammaCurve]] = {}
    for curve in results.gamma_curves:
        curves.setdefault(curve.method, []).append(curve)
    figure, all_axes = panels(list(map(results.titled, curves)), "Held-out balanced accuracy (%)")
    for own, axes in zip(curves.values(), all_axes, strict=True):
        for curve in reversed(own):
            heights = {gamma: 100 * point[0] for gamma, point in curve.points.items()}
            colour, label = (COLOURS[0], "whole support set") if curve.fold is None else ("0.7", "without one fold")
            axes.plot(list(heights.values()), "o-", color=colour, markersize=4, label=label)
            at = list(heights).index(curve.chosen)
            axes.plot(at, heights[curve.chosen], "o", markersize=11, mfc="none", mec=COLOURS[3], label="chosen")
        axes.axhline(100 / len(results.settings.labels), color="0.3", linestyle="--", linewidth=0.8)
        ticks = [gamma if len(gamma) <= 16 else gamma[:15] + "…" for gamma in heights]
        axes.set(xticks=range(len(ticks)), xticklabels=ticks, xlabel="γ")
        axes.tick_params("x", labelrotation=45 * (sum(map(len, ticks)) > 36))
        axes.margins(0.12)
    legend(figure, all_axes)
    caption = "The choice of γ, on held-out support transcripts alone. Chance is dashed; AUROC breaks ties."
    return Plot("gamma_auto", caption, figure)
