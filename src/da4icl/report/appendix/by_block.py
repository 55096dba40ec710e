"""The figure of layers.csv: what anchoring does at each block, and how well the classes can be told there."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from da4icl.report.render.exhibit import Exhibit, Paragraph, Plot, Section
from da4icl.report.render.plotting import COLOURS, DOTTED, legend, legend_label, panels
from da4icl.report.results import Results
from da4icl.report.sections import anchoring_effect

# The settings in which methods may differ and still put the model in the same states.
AFTER_THE_PASS = {"name", "readout", "calibrate", "temperature", "decode"}


class _Panel(NamedTuple):
    column: str
    title: str
    neutral: float  # the value that stands for no effect


PANELS = (
    _Panel("cosine", "Cosine of v and h", 0),
    _Panel("rescale", "Factor on the size of h", 1),
    _Panel("lens_auroc", "AUROC of the label logits", 0.5),
    _Panel("readout_auroc", "AUROC of the states", 0.5),
)


def section(results: Results) -> Section:
    table = results.layers
    shown = [] if table is None else [panel for panel in PANELS if table[panel.column].notna().any()]
    exhibits = [Exhibit(plot=_plot(results, table, shown))] if table is not None and shown else []
    effect = anchoring_effect.sentence(results)
    return Section("layers", "Inside the model", exhibits, opening=[Paragraph(effect)] if effect else [])


def _twins(results: Results, table: pd.DataFrame) -> list[list[str]]:
    """The names of the table's methods, the featured first. Those that run the same passes stand together."""
    in_table = set(table["method"])
    twins: dict[str, list[str]] = {}
    for name in dict.fromkeys([*results.featured, *results.methods]):
        if name in in_table:
            twins.setdefault(results.method_named(name).model_dump_json(exclude=AFTER_THE_PASS), []).append(name)
    return list(twins.values())


def _draw(results: Results, axes: Axes, rows: pd.DataFrame, panel: _Panel, twins: Sequence[Sequence[str]]) -> None:
    """Draws a line for each set of twins. It is dashed where nothing is edited."""
    rows = rows.dropna(subset=panel.column)
    for names, colour in zip(twins, COLOURS, strict=False):
        of_twins = rows[rows["method"].isin(names)].drop_duplicates("block")
        if not of_twins.empty:
            is_edited = of_twins["rescale"].notna().any()
            # The lines often coincide, so the first is wide and the dashed ones lie on top.
            style: dict[str, Any] = {"linestyle": "-" if is_edited else "--", "zorder": 2 if is_edited else 3}
            width = 3 if names is twins[0] else 1.2
            label = legend_label(results.titled(names[0]))
            axes.plot(of_twins["block"], of_twins[panel.column], color=colour, linewidth=width, label=label, **style)
    axes.axhline(panel.neutral, **DOTTED)
    axes.locator_params("x", integer=True, nbins=6)
    axes.set_xlabel("Block")
    if panel.column.endswith("auroc"):
        axes.set_ylim(-0.02, 1.02)


def _caption(table: pd.DataFrame, twins: Sequence[Sequence[str]]) -> Iterator[str]:
    yield "Each block of the model, over the queries."
    if table["cosine"].notna().any():
        yield "At the edited tokens: the cosine of the task vector v and the state h, and the factor by which h grew."
        yield "Dashed lines have no edit." if table["cosine"].isna().any() else "To compare with no edit, add icl-dcr."
    yield "The label logits are those that the model would give if it ended at that block."
    if table["readout_auroc"].notna().any():
        yield "The states are read by that block's regression, in the colour of the method with the same prompts."
    if len(twins) > len(COLOURS):
        yield "layers.csv has the other methods."
    yield "A block picked from these is picked on the test data."


def _plot(results: Results, table: pd.DataFrame, shown: Sequence[_Panel]) -> Plot:
    twins = _twins(results, table)
    places = list(product(table["corpus"].unique(), shown))
    titles = [panel.title + results.on(corpus) for corpus, panel in places]
    figure, all_axes = panels(titles, "", share=False, columns=2 if len(shown) == 4 else len(shown))
    for (corpus, panel), axes in zip(places, all_axes, strict=True):
        _draw(results, axes, table[table["corpus"] == corpus], panel, twins)
    legend(figure, all_axes)
    return Plot("layers", " ".join(_caption(table, twins)), figure)
